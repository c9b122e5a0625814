//! Each `format` has spellings of one value, and tells other values apart.

use serde_json::{Value, json};
use tower_harness::Code;

use super::world::*;

#[tokio::test(start_paused = true)]
async fn a_value_is_alike_to_its_other_spellings_and_to_nothing_else() {
    let texts = [
        ("time", "05:06:07Z", "06:06:07+01:00", "06:06:07Z"),
        ("duration", "PT90M", "PT1H30M", "PT1H"),
        (
            "uri",
            "https://example.com/a",
            "https://example.com:443/%61/",
            "https://example.com/b",
        ),
        ("ipv6", "::1", "0:0:0:0:0:0:0:1", "::2"),
        (
            "idn-hostname",
            "xn--caf-dma.example",
            "café.example",
            "cafe.example",
        ),
    ];
    let formats = texts.map(|(format, a, b, c)| (json!({ "format": format }), json!([a, b, c])));
    let plain = [
        json!(["a", "A", "#a"]),
        json!([true, "true", false]),
        json!([-0.0, "0", 1]),
    ];
    for (schema, values) in formats.into_iter().chain(plain.map(|it| (json!({}), it))) {
        let mut world = World::default();
        world.define("pay", object(json!({ "target": schema })));
        let harness = world.harness(&write("pay", "auto", &[BY_ALL])).await;
        let mut told = Vec::new();
        for target in values.as_array().unwrap() {
            told.push(send(&harness, call("pay", json!({ "target": target }))).await);
        }
        assert_eq!(
            told,
            [Told::Ran, Told::Failed(Code::Conflict), Told::Ran],
            "{values}"
        );
        assert_eq!(world.count("pay"), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_goes_by_its_default_and_by_an_id_in_either_type() {
    let policy = write("book", "auto", &[BY_ALL, "reopened_by = ['cancel']"])
        + &write("cancel", "auto", &[BY_ALL]);
    let mut world = World::default();
    for tool in ["book", "cancel"] {
        let mut schema = object(json!({ "order": {}, "class": { "default": "economy" } }));
        schema["required"] = json!(["order"]);
        world.define(tool, schema);
    }
    let harness = world.harness(&policy).await;
    let book = |class: Value| call("book", json!({ "order": 7, "class": class }));
    for class in ["economy", "first"] {
        assert_eq!(send(&harness, book(class.into())).await, Told::Ran);
    }
    assert_eq!(
        send(&harness, call("cancel", json!({ "order": "7" }))).await,
        Told::Ran
    );
    assert_eq!(send(&harness, book("first".into())).await, Told::Replayed);
    assert_eq!(send(&harness, book("economy".into())).await, Told::Ran);
}

#[tokio::test(start_paused = true)]
async fn a_default_that_never_ends_is_compared_in_time() {
    let mut schema =
        object(json!({ "next": { "$ref": "#", "default": { "next": { "next": {} } } } }));
    schema["properties"]["order"] = json!({});
    let mut world = World::default();
    world.define("pay", schema);
    let harness = world.harness(&write("pay", "auto", &[BY_ALL])).await;
    let pay = || {
        call(
            "pay",
            json!({ "order": 7, "next": { "next": { "order": 1 } } }),
        )
    };
    assert_eq!(send(&harness, pay()).await, Told::Ran);
    assert_eq!(send(&harness, pay()).await, Told::Replayed);
}

#[tokio::test(start_paused = true)]
async fn a_booking_with_no_seat_is_not_replayed_after_a_cancellation_that_must_name_one() {
    let book = write("book", "auto", &[BY_ALL, "reopened_by = ['cancel']"]);
    let mut world = World::default();
    world.define("book", object(json!({ "order": {}, "seat": {} })));
    world.define("cancel", object(json!({ "order": {}, "seat": {} })));
    let harness = world
        .harness(&(book + &write("cancel", "auto", &["identity = ['order', 'seat']"])))
        .await;
    assert_eq!(send(&harness, order("book", 7)).await, Told::Ran);
    assert_eq!(
        send(&harness, call("cancel", json!({ "order": 7, "seat": 4 }))).await,
        Told::Ran
    );
    assert_eq!(
        send(&harness, order("book", 7)).await,
        Told::Failed(Code::Conflict)
    );
}
