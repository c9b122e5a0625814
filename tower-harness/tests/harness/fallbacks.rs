use tokio::time::sleep;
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
