use tokio::time::{Instant, sleep};
use tower_harness::Code;

use crate::shop::{Act, SECOND, Shop, code, is_replay, order, refund, refund_policy};

const SEARCH: &str = "[tools.search]\neffect = 'read'\nrisk = 'auto'\nmax_attempts = 1\n";

#[tokio::test(start_paused = true)]
async fn a_stale_answer_is_labelled_and_is_only_its_callers() {
    let shop = Shop::default();
    let harness = shop.harness(&format!("{SEARCH}stale_for = '1h'")).await;
    let search = |caller| harness.answer(order("search", 7).by_caller(caller));
    assert!(!search("a").await.outcome.unwrap().is_degraded());
    shop.script("search", [Act::RefuseConnection; 3]);

    sleep(40 * 60 * SECOND).await;
    let text = search("a").await.text();
    assert!(
        text.starts_with("DEGRADED") && text.contains("40m") && text.contains("down"),
        "{text}"
    );
    assert_eq!(code(search("b").await), Code::Unavailable);
    sleep(21 * 60 * SECOND).await;
    assert!(search("a").await.is_error());
}

#[tokio::test(start_paused = true)]
async fn a_stale_answer_to_an_attachment_stays_in_its_run_unless_a_caller_is_named() {
    for (caller, is_attached, is_shared) in [
        (None, false, true),
        (None, true, false),
        (Some("a"), true, true),
    ] {
        let shop = Shop::default();
        let harness = shop.harness(&format!("{SEARCH}stale_for = '1h'")).await;
        let search = async |id: &str| {
            let run = match caller {
                Some(caller) => harness.run_as(caller, id),
                None => harness.run(id),
            };
            let call = match is_attached {
                true => order("search", 7).with_attachment(format!("the token of {id}")),
                false => order("search", 7),
            };
            run.unwrap().call(call).await.outcome
        };
        search("first").await.unwrap();
        shop.script("search", [Act::RefuseConnection; 2]);
        assert_eq!(search("second").await.is_ok(), is_shared);
        assert!(search("first").await.unwrap().is_degraded());
    }
}

#[tokio::test(start_paused = true)]
async fn a_reads_fallback_passes_its_own_gate() {
    for (risk, requests) in [("auto", 1), ("review", 0)] {
        let shop = Shop::default();
        shop.script("search", [Act::HangBeforeCommit]);
        let archive = format!("[tools.archive]\neffect = 'read'\nrisk = '{risk}'");
        let run = shop
            .run(&format!("{SEARCH}fallback = ['archive']\n{archive}"))
            .await;
        let text = run.call(order("search", 7)).await.text();
        assert_eq!(
            text.contains("DEGRADED: This is an answer from the fallback `archive`"),
            requests == 1
        );
        assert_eq!(shop.requests("archive").len(), requests);
    }
}

const SECOND_SENDER: &str = "fallback = ['wire']\nmax_attempts = 1\n\
                             [tools.wire]\neffect = 'write'\nrisk = 'auto'\nidentity = ['order']";

#[tokio::test(start_paused = true)]
async fn a_second_sender_gets_no_call_while_the_first_is_in_doubt() {
    for key in ["", "key_argument = 'key'\n"] {
        let shop = Shop::default();
        shop.script("refund", [Act::CommitThenHang, Act::RefuseConnection]);
        let run = shop
            .run(&refund_policy("auto", &format!("{key}{SECOND_SENDER}")))
            .await;
        assert_eq!(code(run.call(refund(10, "a")).await), Code::Timeout);
        assert_eq!(code(run.call(refund(10, "b")).await), Code::InProgress);
        assert_eq!(shop.requests("wire").len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_senders_success_is_the_actions() {
    let shop = Shop::default();
    shop.script("refund", [Act::RefuseConnection]);
    let run = shop.run(&refund_policy("auto", SECOND_SENDER)).await;
    assert!(
        run.call(refund(10, "a"))
            .await
            .outcome
            .unwrap()
            .is_degraded()
    );
    assert!(is_replay(run.call(refund(10, "b")).await));
    assert_eq!(
        (shop.effects("refund").len(), shop.effects("wire").len()),
        (0, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn no_tier_answers_a_read_that_awaits_a_person() {
    let policy = "[tools.secrets]\neffect = 'read'\nrisk = 'review'\nfallback = ['search']\n";
    for callers_time in [60, 3600] {
        let shop = Shop::default();
        let run = shop.run(&format!("{policy}{SEARCH}")).await;
        let deadline = Instant::now() + callers_time * SECOND;
        let result = tower_deadline::scope(deadline, run.call(order("secrets", 7))).await;
        assert_eq!(code(result), Code::ApprovalPending);
        assert_eq!(shop.requests("search").len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stale_answer_says_if_it_is_from_before_the_runs_own_write() {
    let shop = Shop::default();
    let search = format!("{SEARCH}stale_for = '1h'");
    let run = shop.run(&refund_policy("auto", &search)).await;
    for (calls, is_warned) in [
        ([order("search", 7), order("refund", 7)], true),
        ([order("refund", 8), order("search", 7)], false),
    ] {
        for call in calls {
            run.call(call).await.outcome.unwrap();
            sleep(SECOND).await;
        }
        shop.script("search", [Act::RefuseConnection]);
        let text = run.call(order("search", 7)).await.text();
        assert!(text.starts_with("DEGRADED"), "{text}");
        assert_eq!(text.contains("before your `refund`"), is_warned, "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_senders_success_is_progress() {
    let shop = Shop::default();
    shop.script("refund", [Act::RefuseConnection]);
    let policy = refund_policy("auto", &format!("{SECOND_SENDER}\n{SEARCH}"));
    let run = shop.run(&policy).await;
    for tool in ["search", "search", "refund", "search"] {
        run.call(order(tool, 7)).await.outcome.unwrap();
    }
}

#[test]
fn a_write_cannot_stand_in_for_a_tool_that_keeps_no_record() {
    let policy = format!("[tools.set]\neffect = 'idempotent'\nrisk = 'auto'\n{SECOND_SENDER}");
    let policy: tower_harness::Policy = policy.parse().unwrap();
    let error = policy.check().unwrap_err().to_string();
    assert!(error.contains("running twice"), "{error}");
}
