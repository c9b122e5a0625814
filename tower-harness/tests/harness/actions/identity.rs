//! Which two calls are the same, which are alike, and which are different.

use serde_json::{Value, json};
use tower_harness::{Code, ToolCall, ToolResult};

use super::{downstream::Act, world::*};

const CONFLICT: Told = Told::Failed(Code::Conflict);

/// Both ways of making `target` a part of the identity.
const IDENTITIES: [&str; 2] = [BY_ALL, "identity = ['target']"];

/// The schema of `target`, and two values of it as a model would write them.
type Pair = (Value, &'static str, &'static str);

fn pay(arguments: &str) -> ToolCall {
    ToolCall::from_text("pay", arguments).in_run("run")
}

fn target(value: &str) -> String {
    format!(r#"{{"target": {value}}}"#)
}

fn world_with(properties: Value) -> World {
    let mut schema = object(properties);
    schema["$defs"] = json!({ "wrapping": wrapping() });
    let mut world = World::default();
    world.define("pay", schema);
    world
}

fn wrapping() -> Value {
    object(json!({ "id": { "type": "integer" }, "gift": { "type": "boolean", "default": false } }))
}

/// The second call's result, and how many requests the two have made.
async fn after(properties: Value, keys: &[&str], first: &str, second: &str) -> (ToolResult, usize) {
    let world = world_with(properties);
    let harness = world.harness(&write("pay", "auto", keys)).await;
    assert_eq!(send(&harness, pay(first)).await, Told::Ran, "{first}");
    let result = harness.answer(pay(second)).await;
    (result, world.downstream.requests("pay"))
}

/// Tries each pair in both orders and under both identities, and reports all that go wrong.
async fn assert_pairs(pairs: Vec<Pair>, more: &str, expected: (Told, usize)) {
    let mut wrong = Vec::new();
    for (schema, a, b) in pairs {
        for identity in IDENTITIES {
            for (first, second) in [(a, b), (b, a)] {
                let (properties, keys) = (json!({ "target": schema }), [identity, more]);
                let (result, sent) =
                    after(properties, &keys, &target(first), &target(second)).await;
                let told = Told::of(&result);
                if (told, sent) != expected || told == CONFLICT && !result.text().contains("target")
                {
                    wrong.push(format!(
                        "{identity}: {first}, then {second}: {}",
                        result.text()
                    ));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Pydantic's schema of a `Decimal`.
fn amount() -> Value {
    json!({ "anyOf": [{ "type": "number" }, { "type": "string" }] })
}

fn spellings() -> Vec<Pair> {
    let text = || json!({ "type": "string" });
    let id = || json!({ "type": ["integer", "string"] });
    let format = |name| json!({ "type": "string", "format": name });
    vec![
        (amount(), r#""10.5""#, r#""10.50""#),
        (amount(), "0.05", r#""+.0500""#),
        (amount(), "-1000", r#""-1E+3""#),
        (amount(), "0", r#""-0.00""#),
        (format("decimal"), r#""0.012""#, r#""12e-3""#),
        (text(), r#""Sam@Example.com""#, r#""sam@example.com""#),
        (text(), r#""sam""#, r#"" sam ""#),
        (text(), r#""caf\u00e9""#, r#""cafe\u0301""#),
        (id(), "7", r#""7""#),
        (id(), "7", r##""#7""##),
        (id(), r#""7""#, r##""#7""##),
        (
            format("date-time"),
            r#""2026-03-04T05:06:07Z""#,
            r#""2026-03-04T05:06:07+00:00""#,
        ),
        (
            format("date-time"),
            r#""2026-03-04T05:06:07Z""#,
            r#""2026-03-04T06:06:07.000+01:00""#,
        ),
        (
            format("uuid"),
            r#""67e55044-10b1-426f-9247-bb680e5fe0c8""#,
            r#""67E55044-10B1-426F-9247-BB680E5FE0C8""#,
        ),
    ]
}

#[tokio::test(start_paused = true)]
async fn what_json_or_the_schema_calls_equal_is_a_replay() {
    let (spelled, bare) = (r#"{"id": 1, "gift": false}"#, r#"{"id": 1}"#);
    let pairs = vec![
        (
            wrapping(),
            r#"{"id": 1, "gift": true}"#,
            r#"{"gift": true, "id": 1}"#,
        ),
        (json!({ "type": "number" }), "7", "7.0"),
        (json!({ "type": "number" }), "700", "7e2"),
        (wrapping(), spelled, bare),
        (json!({ "$ref": "#/$defs/wrapping" }), spelled, bare),
        (json!({ "allOf": [wrapping()] }), spelled, bare),
        (
            json!({ "anyOf": [wrapping(), { "type": "null" }] }),
            spelled,
            bare,
        ),
        (
            json!({ "type": "array", "items": wrapping() }),
            r#"[{"id": 1, "gift": false}]"#,
            r#"[{"id": 1}]"#,
        ),
    ];
    assert_pairs(pairs, "", (Told::Replayed, 1)).await;
}

#[tokio::test(start_paused = true)]
async fn a_default_is_the_same_however_its_number_is_written() {
    let properties = json!({ "tip": { "type": "number", "default": 0.0 } });
    let (result, sent) = after(properties, &[BY_ALL], r#"{"tip": 0}"#, "{}").await;
    assert_eq!((Told::of(&result), sent), (Told::Replayed, 1));
}

#[tokio::test(start_paused = true)]
async fn another_spelling_is_a_conflict_that_names_the_field() {
    assert_pairs(spellings(), "", (CONFLICT, 1)).await;
}

#[tokio::test(start_paused = true)]
async fn a_shape_that_may_or_may_not_matter_is_a_conflict_that_names_the_field() {
    let nested = || object(json!({ "id": {}, "phone": {}, "options": wrapping() }));
    let pairs = vec![
        (
            json!({ "type": "array", "uniqueItems": true }),
            "[1, 2]",
            "[2, 1]",
        ),
        (nested(), r#"{"id": 1, "phone": null}"#, r#"{"id": 1}"#),
        (nested(), r#"{"id": 1, "options": {}}"#, r#"{"id": 1}"#),
        (nested(), r#"{"id": 1, "invented": true}"#, r#"{"id": 1}"#),
    ];
    assert_pairs(pairs, "", (CONFLICT, 1)).await;
}

#[tokio::test(start_paused = true)]
async fn an_argument_that_is_null_empty_or_invented_is_a_conflict_that_names_it() {
    for (name, value) in [("invented", "true"), ("phone", "null"), ("options", "{}")] {
        for identity in IDENTITIES {
            let properties = json!({ "target": {}, "phone": {}, "options": { "type": "object" } });
            let second = format!(r#"{{"target": 1, "{name}": {value}}}"#);
            let (result, sent) = after(properties, &[identity], &target("1"), &second).await;
            assert_eq!(
                (Told::of(&result), sent),
                (CONFLICT, 1),
                "{identity}: {second}"
            );
            assert!(result.text().contains(name), "{}", result.text());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn anything_else_is_another_action() {
    let map =
        || json!({ "type": "object", "additionalProperties": { "type": ["integer", "null"] } });
    let pairs = vec![
        (json!({ "type": "integer" }), "-7", "7"),
        (json!({ "type": "string" }), r#""-7""#, r#""7""#),
        (json!({ "type": "string" }), r#""1.5""#, r#""15""#),
        (json!({ "type": "string" }), r#""1.1""#, r#""1.10""#),
        (amount(), r#""10""#, r#""100""#),
        (amount(), r#""0.1""#, r#""-0.1""#),
        (amount(), r#""0.1""#, r#""0.10000000000000000001""#),
        (amount(), r#""1e999999""#, r#""1e-400""#),
        (json!({ "type": "array" }), "[1, 2]", "[2, 1]"),
        (map(), r#"{"a": 1}"#, r#"{"b": 1}"#),
        (map(), r#"{"a": null}"#, r#"{"b": null}"#),
        (json!({ "type": "object" }), r#"{"a": 1}"#, r#"{"b": 1}"#),
        (
            json!({ "type": "object" }),
            r#"{"a": null}"#,
            r#"{"b": null}"#,
        ),
    ];
    assert_pairs(pairs, "", (Told::Ran, 2)).await;
}

#[tokio::test(start_paused = true)]
async fn the_spellings_of_an_exact_field_are_different() {
    assert_pairs(spellings(), "exact = ['target']", (Told::Ran, 2)).await;
}

#[tokio::test(start_paused = true)]
async fn an_exact_field_still_has_replays_and_leaves_other_fields_loose() {
    let first = r#"{"target": 7, "city": "Oslo"}"#;
    for (second, expected) in [
        (r#"{"target": 7.0, "city": "Oslo"}"#, Told::Replayed),
        (r#"{"target": 7, "city": "oslo"}"#, CONFLICT),
    ] {
        let (properties, keys) = (
            json!({ "target": {}, "city": {} }),
            [BY_ALL, "exact = ['target']"],
        );
        let (result, sent) = after(properties, &keys, first, second).await;
        assert_eq!((Told::of(&result), sent), (expected, 1), "{second}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_conflict_of_spellings_points_to_exact() {
    let (first, second) = (target(r#""README""#), target(r#""readme""#));
    let (result, _) = after(json!({ "target": {} }), &[BY_ALL], &first, &second).await;
    let failure = result.outcome.unwrap_err();
    assert!(failure.to_string().contains("exact"), "{failure}");
}

#[tokio::test(start_paused = true)]
async fn another_spelling_of_a_write_in_doubt_is_not_sent() {
    for (first, second) in [("Sam@Example.com", "sam@example.com"), ("7", "#7")] {
        let world = world_with(json!({ "target": { "type": "string" } }));
        let harness = world.harness(&write("pay", "auto", &[IDENTITIES[1]])).await;
        let pay = |value| call("pay", json!({ "target": value }));
        world.leave_in_doubt(&harness, pay(first), Act::Lose).await;
        let told = send(&harness, pay(second)).await;
        assert_eq!((told, world.count("pay")), (CONFLICT, 1), "{second}");
    }
}

#[tokio::test(start_paused = true)]
async fn clearing_one_field_is_no_replay_of_clearing_another() {
    for identity in [BY_ALL, "identity = ['user']"] {
        let properties = json!({ "user": {}, "phone": {}, "email": {} });
        let (first, second) = (
            r#"{"user": 1, "phone": null}"#,
            r#"{"user": 1, "email": null}"#,
        );
        let (result, sent) = after(properties, &[identity], first, second).await;
        let outcome = (Told::of(&result), sent);
        assert!(
            [(CONFLICT, 1), (Told::Ran, 2)].contains(&outcome),
            "{identity}: {outcome:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn integers_of_twenty_digits_reach_the_reviewer_and_the_tool_exactly() {
    let world = world_with(json!({ "target": { "type": "integer" } }));
    let harness = world.harness(&write("pay", "review", &[BY_ALL])).await;
    let numbers = [u64::MAX - 1, u64::MAX];
    for number in numbers {
        let call = pay(&target(&number.to_string()));
        assert_eq!(send(&harness, call.clone()).await, PENDING);
        assert_eq!(only_request(&harness).await.arguments["target"], number);
        approve(&harness).await;
        assert_eq!(send(&harness, call).await, Told::Ran);
    }
    assert_eq!(
        world.downstream.effects("pay"),
        numbers.map(|it| json!({ "target": it }))
    );
}

#[tokio::test(start_paused = true)]
async fn an_integer_above_64_bits_is_refused_and_never_rounded() {
    let world = world_with(json!({ "target": {} }));
    let harness = world.harness(&write("pay", "auto", &[BY_ALL])).await;
    for number in [
        "99999999999999999998",
        "99999999999999999999",
        "-9223372036854775809",
        "[18446744073709551617]",
    ] {
        let told = send(&harness, pay(&target(number))).await;
        assert_eq!(told, Told::Failed(Code::InvalidArguments), "{number}");
    }
    assert_eq!(world.downstream.requests("pay"), 0);
}

#[tokio::test(start_paused = true)]
async fn an_integer_that_the_callers_parser_has_rounded_is_refused() {
    let world = world_with(json!({ "target": { "type": "integer" } }));
    let harness = world.harness(&write("pay", "auto", &[BY_ALL])).await;
    for number in ["99999999999999999998", "99999999999999999999"] {
        let arguments = serde_json::from_str(&target(number)).unwrap();
        let told = send(&harness, call("pay", arguments)).await;
        assert_eq!(told, Told::Failed(Code::InvalidArguments), "{number}");
    }
    assert_eq!(world.downstream.requests("pay"), 0);
}
