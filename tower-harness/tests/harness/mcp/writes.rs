use http::StatusCode;
use rmcp::{model::CallToolRequest, service::PeerRequestOptions};
use serde_json::json;
use tower_harness::mcp::Gateway;

use super::{rig::*, shop::Shop};

#[tokio::test]
async fn a_reworded_write_is_replayed_in_every_pair_of_versions() {
    for (client, server) in VERSIONS
        .into_iter()
        .flat_map(|it| VERSIONS.map(|other| (it, other)))
    {
        let shop = Shop::new("shop");
        let remote = Remote::new(&shop, server).await;
        let client = connect(
            &remote.gateway(&refund_table("auto")).await,
            client,
            User::default(),
        )
        .await;

        let first = client.call_tool(refund("broken")).await.unwrap();
        let second = client.call_tool(refund("it arrived broken")).await.unwrap();
        assert_eq!((verdict(&first), verdict(&second)), ("ok", "replayed"));
        assert_eq!(first.content[0], second.content[0]);
        let mut replayed = second.structured_content.clone().unwrap();
        let notice = replayed.as_object_mut().unwrap().remove("HARNESS_NOTICE");
        assert!(notice.is_some() && first.structured_content == Some(replayed));
        assert!(text(&second).contains("REPLAYED"));
        assert_eq!(shop.books().effects.len(), 1);
    }
}

#[tokio::test]
async fn a_tool_that_acts_and_then_raises_a_protocol_error_acts_once() {
    for (code, version) in [-32600, -32601, -32602]
        .into_iter()
        .flat_map(|it| VERSIONS.map(|version| (it, version)))
    {
        let shop = Shop::new("shop");
        let remote = Remote::new(&shop, version).await;
        let gateway = remote.gateway(&refund_table("auto")).await;
        let client = connect(&gateway, NEW, User::default()).await;
        let raising = json!({ "order": 7, "reason": { "code": code, "message": "no" } });

        let first = client
            .call_tool(call("refund", raising.clone()))
            .await
            .unwrap();
        assert!(
            text(&first).contains("have taken effect"),
            "{}",
            text(&first)
        );
        let second = client.call_tool(call("refund", raising)).await.unwrap();
        assert_eq!(verdict(&second), "IN_PROGRESS");
        assert_eq!(shop.books().effects.len(), 1, "{code}");
    }
}

#[tokio::test]
async fn each_run_has_its_own_writes_and_a_bad_run_id_is_refused() {
    let (shop, gateway) = guarded(&refund_table("auto")).await;
    let client = connect(&gateway, NEW, User::default()).await;
    for (run, expected) in [("a", "ok"), ("b", "ok"), ("a", "replayed")] {
        let result = client
            .call_tool(with_meta(refund(""), "run", run))
            .await
            .unwrap();
        assert_eq!(verdict(&result), expected);
    }
    for bad in [json!(""), json!({}), json!("r".repeat(257))] {
        let refused = client.call_tool(with_meta(refund(""), "run", bad)).await;
        assert!(refused.unwrap_err().to_string().contains("run id"));
    }
    assert_eq!(shop.books().effects.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_client_without_runs_has_a_window_and_no_budget() {
    let (shop, gateway) = guarded(&refund_table("auto")).await;
    let client = connect(&gateway, OLD, User::default()).await;
    let search = async |q: usize| {
        verdict(
            &client
                .call_tool(call("search", json!({ "q": q })))
                .await
                .unwrap(),
        )
        .to_owned()
    };
    for q in 0..60 {
        assert_eq!(search(q).await, "ok");
    }
    assert_eq!([search(99).await, search(99).await], ["ok", "ok"]);
    assert_eq!([search(99).await, search(99).await], ["LOOP_DETECTED"; 2]);
    assert_eq!(search(100).await, "ok");

    for (minutes, expected) in [(0, "ok"), (9, "replayed"), (2, "ok")] {
        tokio::time::sleep(std::time::Duration::from_mins(minutes)).await;
        assert_eq!(
            verdict(&client.call_tool(refund("")).await.unwrap()),
            expected
        );
    }
    assert_eq!(shop.books().effects.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_doubt_of_a_client_without_runs_never_expires() {
    let (shop, gateway) = guarded(&refund_table("auto")).await;
    let client = connect(&gateway, OLD, User::default()).await;
    shop.books().holds = true;
    assert_eq!(
        verdict(&client.call_tool(refund("")).await.unwrap()),
        "TIMEOUT"
    );
    until(async || shop.books().cancellations == 1).await;
    shop.books().holds = false;

    // In one jump, since the gateway's background work would wake in each second of it.
    tokio::time::advance(std::time::Duration::from_hours(30 * 24)).await;
    assert_eq!(
        verdict(&client.call_tool(refund("again")).await.unwrap()),
        "OUTCOME_UNKNOWN"
    );
    assert_eq!(shop.books().effects.len(), 1);
}

/// Has a refund succeed after its client has gone.
async fn outlive_a_client(keys: &str) -> (Shop, Gateway) {
    let (shop, gateway) = guarded(&(refund_table("auto") + "timeout = '1m'\n" + keys)).await;
    let client = connect(&gateway, OLD, User::default()).await;
    shop.books().holds = true;
    let request = CallToolRequest::new(refund("")).into();
    let _sent = client
        .send_request_with_option(request, PeerRequestOptions::default())
        .await;
    until(async || shop.books().effects.len() == 1).await;
    client.cancel().await.unwrap();
    tokio::time::sleep(std::time::Duration::from_secs(20)).await;
    shop.books().holds = false;
    (shop, gateway)
}

#[tokio::test(start_paused = true)]
async fn a_write_that_repeats_gives_the_result_that_its_client_missed_once() {
    let (shop, gateway) = outlive_a_client("scope = 'call'").await;
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    let client = connect(&gateway, NEW, User::default()).await;
    for (told, effects) in [("replayed", 1), ("ok", 2)] {
        let result = client.call_tool(refund("")).await.unwrap();
        assert_eq!(
            (verdict(&result), shop.books().effects.len()),
            (told, effects)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_was_missed_answers_no_repeat_after_another_write() {
    let (shop, gateway) = outlive_a_client("scope = 'call'").await;
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    let client = connect(&gateway, NEW, User::default()).await;
    let other = call("refund", json!({ "order": 8, "cents": 500, "reason": "" }));
    for (call, told) in [(other, "ok"), (refund(""), "CONFLICT"), (refund(""), "ok")] {
        assert_eq!(verdict(&client.call_tool(call).await.unwrap()), told);
    }
    assert_eq!(shop.books().effects.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_write_outlives_its_client_and_its_result_is_kept() {
    let (shop, gateway) = outlive_a_client("").await;
    let client = connect(&gateway, NEW, User::default()).await;
    assert_eq!(
        verdict(&client.call_tool(refund("again")).await.unwrap()),
        "replayed"
    );
    let books = shop.books();
    assert_eq!((books.effects.len(), books.cancellations), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_write_is_cancelled_at_the_server_and_left_in_doubt() {
    let (shop, gateway) = guarded(&(refund_table("auto") + "errors_change_nothing = true")).await;
    let client = connect(&gateway, OLD, User::default()).await;
    shop.books().holds = true;
    let started = tokio::time::Instant::now();
    tokio::select! {
        _ = client.call_tool(refund("")) => panic!("the shop holds it"),
        () = until(async || shop.books().effects.len() == 1) => {}
    }
    until(async || shop.books().cancellations == 1).await;
    assert!(
        started.elapsed().as_secs() < 1,
        "it was the timeout that cancelled"
    );
    shop.books().holds = false;

    assert_eq!(
        verdict(&client.call_tool(refund("again")).await.unwrap()),
        "IN_PROGRESS"
    );
    assert_eq!(shop.books().effects.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_write_that_is_never_answered_holds_up_neither_its_retry_nor_a_shutdown() {
    for scope in ["run", "call"] {
        let keys = format!("timeout = '10m'\nscope = '{scope}'");
        let (shop, gateway) = guarded(&(refund_table("auto") + &keys)).await;
        let client = connect(&gateway, OLD, User::default()).await;
        shop.books().holds = true;
        let started = tokio::time::Instant::now();
        tokio::select! {
            _ = client.call_tool(refund("")) => panic!("the shop holds it"),
            () = until(async || shop.books().effects.len() == 1) => {}
        }
        until(async || shop.books().cancellations == 1).await;

        let retry = client.call_tool(refund("")).await.unwrap();
        assert!(text(&retry).contains("have taken effect"), "{retry:?}");
        gateway.shutdown().await;
        assert!(started.elapsed().as_secs() < 15, "{:?}", started.elapsed());
        assert_eq!(shop.books().effects.len(), 1);
    }
}

#[tokio::test]
async fn no_answer_after_the_effect_makes_anything_send_a_write_again() {
    for (version, status) in [
        (OLD, 502),
        (NEW, 502),
        (OLD, 404),
        (OLD, 307),
        (NEW, 308),
        (NEW, 200),
    ] {
        let shop = Shop::new("shop");
        let remote = Remote::new(&shop, version).await;
        let client = connect(
            &remote.gateway(&refund_table("auto")).await,
            NEW,
            User::default(),
        )
        .await;
        remote.network.lock().after_effect = StatusCode::from_u16(status).ok();

        let lost = client.call_tool(refund("")).await.unwrap();
        assert!(
            text(&lost).contains("may still have taken effect"),
            "{status}: {}",
            text(&lost)
        );
        assert_eq!(
            verdict(&client.call_tool(refund("again")).await.unwrap()),
            "IN_PROGRESS"
        );
        assert_eq!(shop.books().effects.len(), 1);
    }
}

#[tokio::test]
async fn a_status_check_reads_through_the_envelope() {
    let shop = Shop::new("shop");
    let remote = Remote::new(&shop, NEW).await;
    let gateway = remote
        .gateway(&(refund_table("auto") + "status_check = 'was_refunded'"))
        .await;
    let client = connect(&gateway, NEW, User::default()).await;
    remote.network.lock().after_effect = Some(StatusCode::BAD_GATEWAY);

    // The check's answer does not fit the refund's outputSchema, which a client would reject.
    let result = client.call_tool(refund("")).await.unwrap();
    assert_eq!(verdict(&result), "RESULT_UNAVAILABLE");
    assert!(
        text(&result).contains("The action is done") && text(&result).contains(r#""applied":true"#)
    );
    assert_eq!(shop.books().effects.len(), 1);
}

#[tokio::test]
async fn an_operator_resends_no_write_whose_meta_may_have_named_its_account() {
    for (key, is_resent) in [("tenant", false), ("traceparent", true)] {
        let shop = Shop::new("shop");
        let remote = Remote::new(&shop, NEW).await;
        let table = refund_table("auto") + "key_argument = 'key'\nmax_attempts = 1";
        let gateway = remote.gateway(&table).await;
        let client = connect(&gateway, NEW, User::default()).await;
        remote.network.lock().after_effect = Some(StatusCode::BAD_GATEWAY);
        let mut call = with_meta(refund(""), "run", "a");
        let meta = call.meta.as_mut().unwrap();
        meta.insert(key.into(), "acme".into());
        client.call_tool(call).await.unwrap();

        let harness = gateway.harness();
        let doubts = harness.ledger().in_doubt(None, 1).await.unwrap().records;
        let resent = harness.resend(&(&doubts[0]).into(), "al").await;
        assert_eq!(resent.is_ok(), is_resent, "{resent:?}");
    }
}

#[tokio::test]
async fn a_key_is_hidden_from_the_client_and_the_same_on_each_attempt() {
    let shop = Shop::new("shop");
    let remote = Remote::new(&shop, NEW).await;
    let gateway = remote
        .gateway(&(refund_table("auto") + "key_argument = 'key'"))
        .await;
    let client = connect(&gateway, NEW, User::default()).await;
    let listed = client.list_all_tools().await.unwrap().remove(0);
    assert!(listed.input_schema["properties"].get("key").is_none());

    remote.network.lock().after_effect = Some(StatusCode::BAD_GATEWAY);
    assert_eq!(verdict(&client.call_tool(refund("")).await.unwrap()), "ok");
    let sent = shop.books().effects.clone();
    assert!(sent.len() == 2 && sent[0] == sent[1] && sent[0]["key"].is_string());
}

#[tokio::test(start_paused = true)]
async fn shutdown_lets_a_write_finish_and_refuses_the_next() {
    let (shop, gateway) = guarded(&refund_table("auto")).await;
    let client = connect(&gateway, OLD, User::default()).await;
    shop.books().holds = true;
    let (written, ()) = tokio::join!(client.call_tool(refund("")), async {
        until(async || shop.books().effects.len() == 1).await;
        tokio::join!(gateway.shutdown(), async {
            let refused = client
                .call_tool(call("refund", json!({ "order": 8 })))
                .await
                .unwrap();
            assert_eq!(verdict(&refused), "UNAVAILABLE");
            shop.books().holds = false;
        });
    });
    assert_eq!(verdict(&written.unwrap()), "ok");
    assert_eq!(shop.books().effects.len(), 1);
}
