use serde_json::json;
use tokio::time::{Instant, sleep};
use tower::service_fn;
use tower_approval::{Answer, Request};
use tower_harness::{Code, Failure, Harness, ToolCall, format::Reply, model::Model};

use crate::shop::{Act, SECOND, Shop, code, is_replay, order, refund, refund_policy};

const NO_WAIT: &str = "[approval]\nwait = '0s'";

async fn only_request(harness: &Harness) -> Request {
    let [request] = harness
        .approvals()
        .pending()
        .await
        .unwrap()
        .try_into()
        .unwrap();
    request
}

async fn approve(harness: &Harness) {
    harness
        .approvals()
        .approve(&only_request(harness).await, "reviewer")
        .await
        .unwrap();
}

async fn assert_nobody_is_asked(harness: &Harness) {
    assert_eq!(harness.approvals().pending().await.unwrap().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_person_spends_none_of_the_runs_time() {
    for (more, waited) in [("", 300), ("[approval]\nwait = '30s'", 30)] {
        let shop = Shop::default();
        shop.script("refund", [Act::Take(9 * SECOND)]);
        let run = shop.run(&refund_policy("review", more)).await;
        let started = Instant::now();
        assert_eq!(code(run.call(refund(10, "a")).await), Code::ApprovalPending);
        assert_eq!(started.elapsed().as_secs(), waited);

        sleep(360 * SECOND - started.elapsed()).await;
        approve(run.harness()).await;
        assert!(!is_replay(run.call(refund(10, "a")).await));
        assert_eq!((run.deadline() - Instant::now()).as_secs(), 891);
    }
}

#[tokio::test(start_paused = true)]
async fn the_callers_own_deadline_still_ends_the_wait() {
    let run = Shop::default().run(&refund_policy("review", "")).await;
    let deadline = Instant::now() + 5 * SECOND;
    let result = tower_deadline::scope(deadline, run.call(refund(10, "a"))).await;
    assert_eq!(
        (code(result), Instant::now()),
        (Code::ApprovalPending, deadline)
    );
}

#[tokio::test(start_paused = true)]
async fn nobody_is_asked_about_an_invalid_finished_or_doubtful_call() {
    for act in [Act::Work, Act::CommitThenHang] {
        let shop = Shop::default();
        shop.script("refund", [act]);
        let run = shop.run(&refund_policy("review", NO_WAIT)).await;
        run.call(ToolCall::new("refund", json!({ "order": "seven" })))
            .await;
        assert_nobody_is_asked(run.harness()).await;

        run.call(refund(10, "a")).await;
        approve(run.harness()).await;
        run.call(refund(10, "a")).await;
        run.call(refund(10, "b")).await;
        assert_nobody_is_asked(run.harness()).await;
        assert_eq!(shop.effects("refund").len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_edit_is_validated_run_reported_and_replayed() {
    let shop = Shop::default();
    let run = shop.run(&refund_policy("review", NO_WAIT)).await;
    run.call(refund(1000, "a")).await;
    let (approvals, request) = (run.harness().approvals(), only_request(run.harness()).await);
    for invalid in [
        json!({ "order": 7, "cents": "ten" }),
        json!({ "cents": 10 }),
        json!(7),
    ] {
        approvals
            .edit(&request, "reviewer", invalid)
            .await
            .unwrap_err();
    }
    let edit = json!({ "order": 7, "cents": 10, "reason": "a" });
    approvals
        .edit(&request, "reviewer", edit.clone())
        .await
        .unwrap();

    for (reason, replayed) in [("a", false), ("b", true)] {
        let result = run.call(refund(1000, reason)).await;
        assert!(
            result
                .text()
                .contains("EDITED: it did not run as you wrote it")
        );
        let output = result.outcome.unwrap();
        assert_eq!(
            (output.edited_arguments(), output.is_replay()),
            (Some(&edit), replayed)
        );
    }
    assert_eq!(shop.effects("refund"), [edit]);
    assert_nobody_is_asked(run.harness()).await;
}

#[tokio::test(start_paused = true)]
async fn an_approval_covers_the_recovery_of_a_reworded_call() {
    let shop = Shop::default();
    shop.script("refund", [Act::CommitThenHang; 3]);
    let more = format!("key_argument = 'key'\nbreaker_failures = 99\n{NO_WAIT}");
    let run = shop.run(&refund_policy("review", &more)).await;
    run.call(refund(10, "a")).await;
    approve(run.harness()).await;
    assert_eq!(code(run.call(refund(10, "a")).await), Code::Timeout);

    let output = run.call(refund(10, "b")).await.outcome.unwrap();
    assert!(output.is_replay());
    assert_eq!(output.edited_arguments().unwrap()["reason"], "a");
    assert_eq!(shop.effects("refund").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_denial_holds_under_a_new_id_and_new_words() {
    let shop = Shop::default();
    let run = shop.run(&refund_policy("confirm", NO_WAIT)).await;
    run.call(refund(10, "a").with_id("1")).await;
    let request = only_request(run.harness()).await;
    run.harness()
        .approvals()
        .deny(&request, "reviewer", "too late")
        .await
        .unwrap();
    let text = run.call(refund(10, "b").with_id("2")).await.text();
    assert!(
        text.starts_with("Error DENIED") && text.contains("too late"),
        "{text}"
    );
    assert_nobody_is_asked(run.harness()).await;
    assert_eq!(shop.requests("refund").len(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_callers_channel_can_confirm_but_not_review() {
    for (risk, effects) in [("confirm", 1), ("review", 0)] {
        let shop = Shop::default();
        let run = shop.run(&refund_policy(risk, "")).await;
        run.call(refund(10, "a").confirm_with(async |_| Ok(Answer::Yes { by: "user".into() })))
            .await;
        assert_eq!(shop.effects("refund").len(), effects);
    }
}

#[tokio::test(start_paused = true)]
async fn the_reviewer_sees_coerced_arguments() {
    let run = Shop::default()
        .run(&refund_policy(
            "review",
            &format!("coerce = true\n{NO_WAIT}"),
        ))
        .await;
    run.call(ToolCall::new(
        "refund",
        json!({ "order": 7, "cents": "500" }),
    ))
    .await;
    assert_eq!(only_request(run.harness()).await.arguments["cents"], 500);
}

#[tokio::test(start_paused = true)]
async fn an_unlisted_tool_needs_review_and_is_never_retried() {
    let shop = Shop::default();
    shop.script("unlisted", [Act::RefuseConnection]);
    let run = shop.run(NO_WAIT).await;
    assert_eq!(
        code(run.call(order("unlisted", 7)).await),
        Code::ApprovalPending
    );
    approve(run.harness()).await;
    assert_eq!(
        code(run.call(order("unlisted", 7)).await),
        Code::Unavailable
    );
    assert_eq!(shop.requests("unlisted").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_person_holds_no_capacity() {
    let shop = Shop::default();
    let run = shop
        .run(&refund_policy("confirm", "max_concurrent = 1"))
        .await;
    let waiting = tokio::spawn(run.call(order("refund", 8)));
    sleep(SECOND).await;
    let confirmed = refund(10, "a").confirm_with(async |_| Ok(Answer::Yes { by: "user".into() }));
    assert!(!run.call(confirmed).await.is_error());
    assert!(!waiting.is_finished());
}

#[tokio::test(start_paused = true)]
async fn a_run_that_tells_its_user_of_a_pending_approval_can_still_wait_overnight() {
    let shop = Shop::default();
    shop.script("search", [Act::Take(5 * SECOND)]);
    let more = format!("[tools.search]\neffect = 'read'\nrisk = 'auto'\n{NO_WAIT}");
    let run = shop.run(&refund_policy("review", &more)).await;
    let left = || (run.deadline() - Instant::now()).as_secs();
    let think = async |()| {
        sleep(20 * SECOND).await;
        Ok::<_, Failure>(Reply::new("It awaits approval."))
    };
    assert_eq!(code(run.call(refund(10, "a")).await), Code::ApprovalPending);
    run.call(order("search", 7)).await.outcome.unwrap();
    let model = Model::new("m", service_fn(think));
    model.call(&run, ()).await.unwrap();

    sleep(8 * 3600 * SECOND).await;
    assert_eq!(left(), 875);
    approve(run.harness()).await;
    assert!(!is_replay(run.call(refund(10, "a")).await));
    sleep(75 * SECOND).await;
    assert_eq!(left(), 800);
}

#[tokio::test(start_paused = true)]
async fn a_rewording_picks_up_the_approval_and_is_told_which_words_ran() {
    let shop = Shop::default();
    let run = shop.run(&refund_policy("review", NO_WAIT)).await;
    run.call_all([refund(10, "a"), refund(10, "b")]).await;
    approve(run.harness()).await;
    let output = run.call(refund(10, "c")).await.outcome.unwrap();
    let approved = json!({ "order": 7, "cents": 10, "reason": "a" });
    assert_eq!(output.edited_arguments(), Some(&approved));
    assert_eq!(shop.effects("refund"), [approved]);
    assert_nobody_is_asked(run.harness()).await;
}

#[tokio::test(start_paused = true)]
async fn the_largest_arguments_can_be_approved_sent_and_replayed() {
    let shop = Shop::default();
    let more = format!("key_argument = 'key'\n{NO_WAIT}");
    let run = shop.run(&refund_policy("review", &more)).await;
    let reason = "x".repeat((1 << 20) - 40);
    run.call(refund(10, &reason)).await;
    approve(run.harness()).await;
    assert!(!is_replay(run.call(refund(10, &reason)).await));
    assert!(is_replay(run.call(refund(10, &reason)).await));
}
