use rmcp::model::{CallToolRequestParams, CallToolResponse, InputRequiredResult};
use serde_json::json;
use tower_harness::mcp::Gateway;

use super::rig::*;

async fn asked(client: &Client, call: CallToolRequestParams) -> InputRequiredResult {
    match client.call_tool_once(call).await.unwrap() {
        CallToolResponse::InputRequired(asked) => asked,
        other => panic!("it was not asked about: {other:?}"),
    }
}

fn accepted(mut call: CallToolRequestParams, state: Option<String>) -> CallToolRequestParams {
    call.request_state = state;
    call.with_input_responses([("confirm".into(), json!({ "action": "accept" }))].into())
}

#[tokio::test]
async fn confirm_asks_through_the_client_once() {
    for version in VERSIONS {
        for (action, verdicts, questions, effects) in [
            ("accept", ["ok", "replayed"], 1, 1),
            ("decline", ["DENIED"; 2], 1, 0),
            ("cancel", ["APPROVAL_UNAVAILABLE"; 2], 2, 0),
        ] {
            let (shop, gateway) = guarded(&refund_table("confirm")).await;
            let client = connect(&gateway, version, User::saying(action)).await;
            for expected in verdicts {
                assert_eq!(
                    verdict(&client.call_tool(refund("")).await.unwrap()),
                    expected
                );
            }
            let asked = client.service().questions.lock().clone();
            assert!(
                asked.len() == questions && asked[0].contains("500"),
                "{asked:?}"
            );
            assert_eq!(shop.books().effects.len(), effects);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn review_and_a_client_that_cannot_ask_go_to_the_queue() {
    for version in [OLD, NEW] {
        for (risk, user) in [
            ("review", User::saying("accept")),
            ("confirm", User::default()),
        ] {
            let (shop, gateway) = guarded(&refund_table(risk)).await;
            let client = connect(&gateway, version, user).await;
            let pending = client.call_tool(accepted(refund(""), None)).await.unwrap();
            assert_eq!(verdict(&pending), "APPROVAL_PENDING");
            assert!(
                client.service().questions.lock().is_empty() && shop.books().effects.is_empty()
            );

            let approvals = gateway.harness().approvals();
            let id = approvals.pending().await.unwrap()[0].id;
            let named = pending
                .meta
                .as_ref()
                .unwrap()
                .get("tower-harness/request-id");
            assert_eq!(named, Some(&json!(id)));
            approvals.approve(id, "reviewer").await.unwrap();
            assert_eq!(verdict(&client.call_tool(refund("")).await.unwrap()), "ok");
        }
    }
}

#[tokio::test]
async fn an_answer_counts_only_for_the_call_that_was_asked_about() {
    let (shop, gateway) = guarded(&refund_table("confirm")).await;
    let client = connect(&gateway, NEW, User::saying("accept")).await;
    let state = asked(&client, accepted(refund(""), None))
        .await
        .request_state;

    let id = gateway.harness().approvals().pending().await.unwrap()[0].id;
    asked(
        &client,
        accepted(refund(""), Some(format!("tower-harness/confirm/{id}"))),
    )
    .await;
    let larger = call("refund", json!({ "order": 7, "cents": 90_000 }));
    asked(&client, accepted(larger, state.clone())).await;
    asked(
        &client,
        accepted(with_meta(refund(""), "run", "other"), state.clone()),
    )
    .await;
    assert!(shop.books().effects.is_empty());

    assert_eq!(
        verdict(&client.call_tool(accepted(refund(""), state)).await.unwrap()),
        "ok"
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_its_client_gave_up_does_not_run_when_it_is_approved() {
    let (shop, gateway) = guarded(&refund_table("review")).await;
    let (client, approvals) = (
        connect(&gateway, OLD, User::default()).await,
        gateway.harness().approvals(),
    );
    tokio::select! {
        _ = client.call_tool(refund("")) => panic!("it waits"),
        () = until(async || !approvals.pending().await.unwrap().is_empty()) => {}
    }
    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    approvals
        .approve(&approvals.pending().await.unwrap()[0], "reviewer")
        .await
        .unwrap();
    tokio::time::sleep(std::time::Duration::from_mins(1)).await;
    assert!(shop.books().effects.is_empty());

    assert_eq!(verdict(&client.call_tool(refund("")).await.unwrap()), "ok");
}

#[tokio::test(start_paused = true)]
async fn shutdown_does_not_wait_for_a_reviewer() {
    let (_, gateway) = guarded(&refund_table("review")).await;
    let (client, approvals) = (
        connect(&gateway, OLD, User::default()).await,
        gateway.harness().approvals(),
    );
    let started = tokio::time::Instant::now();
    let (result, ()) = tokio::join!(client.call_tool(refund("")), async {
        until(async || !approvals.pending().await.unwrap().is_empty()).await;
        gateway.shutdown().await;
    });
    assert_eq!(verdict(&result.unwrap()), "APPROVAL_PENDING");
    assert!(started.elapsed().as_secs() < 5);
}

#[tokio::test(start_paused = true)]
async fn a_server_s_hint_does_not_make_an_unlisted_tool_a_read() {
    let (shop, gateway) = guarded("").await;
    let client = connect(&gateway, OLD, User::saying("accept")).await;
    assert_eq!(
        verdict(&client.call_tool(refund("")).await.unwrap()),
        "APPROVAL_PENDING"
    );
    assert!(shop.books().effects.is_empty());
    let listed = client.list_all_tools().await.unwrap().remove(0);
    assert_eq!(listed.annotations.unwrap().read_only_hint, Some(false));
}

#[tokio::test]
async fn a_gateway_in_front_of_another_lets_it_ask_too() {
    let (shop, inner) = guarded(&refund_table("confirm")).await;
    let outer = Gateway::guard(inner, policy(&refund_table("confirm")))
        .await
        .unwrap();
    let client = connect(&outer, NEW, User::saying("accept")).await;
    assert_eq!(verdict(&client.call_tool(refund("")).await.unwrap()), "ok");
    assert_eq!(client.service().questions.lock().len(), 2);
    assert_eq!(shop.books().effects.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn pending_comes_before_a_client_s_five_seconds_unless_the_policy_sets_a_wait() {
    for (setting, seconds) in [("", 2), ("approval.wait = '5m'", 300)] {
        let (_, gateway) = guarded(&format!("{setting}\n{}", refund_table("review"))).await;
        let client = connect(&gateway, OLD, User::default()).await;
        let started = tokio::time::Instant::now();
        let result = client.call_tool(refund("")).await.unwrap();
        assert_eq!(verdict(&result), "APPROVAL_PENDING");
        assert_eq!(started.elapsed().as_secs(), seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn a_user_has_time_to_confirm_however_short_the_wait() {
    for version in VERSIONS {
        for setting in ["", "approval.wait = '0s'"] {
            let (shop, gateway) = guarded(&format!("{setting}\n{}", refund_table("confirm"))).await;
            let mut user = User::saying("accept");
            user.thinks = std::time::Duration::from_secs(40);
            let client = connect(&gateway, version, user).await;
            assert_eq!(verdict(&client.call_tool(refund("")).await.unwrap()), "ok");
            assert_eq!(shop.books().effects.len(), 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_names_the_tool_and_tells_of_a_repeat_or_a_doubt() {
    for version in VERSIONS {
        for (is_lost, notice) in [(false, "already run"), (true, "may have taken effect")] {
            let (shop, gateway) = guarded(&(refund_table("confirm") + "scope = 'call'")).await;
            let client = connect(&gateway, version, User::saying("accept")).await;
            shop.books().holds = is_lost;
            client.call_tool(refund("")).await.unwrap();
            shop.books().holds = false;
            if is_lost {
                tokio::time::sleep(std::time::Duration::from_mins(11)).await;
            }
            client.call_tool(refund("")).await.unwrap();

            let asked = client.service().questions.lock().clone();
            assert!(asked.iter().all(|it| it.contains("`refund`")), "{asked:?}");
            let told: Vec<_> = asked.iter().map(|it| it.contains(notice)).collect();
            assert_eq!(told, [false, true], "{asked:?}");
        }
    }
}
