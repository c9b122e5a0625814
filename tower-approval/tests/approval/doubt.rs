use tokio::time::sleep;
use tower_approval::{ApprovalLayer, Approvals, Notice, Risk, Status};
use tower_classify::Code;
use tower_state_store::MemoryStore;

use crate::bank::*;

/// Gets a refund of 10 approved and sent, and drops it if it has not ended after two seconds.
async fn send_once(approvals: &Approvals, refunds: &Refunds) {
    let call = start(refunds, refund(10)).await;
    approve(approvals).await;
    sleep(2 * SECOND).await;
    call.abort();
    assert!(!matches!(call.await, Ok(Ok(_))));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_did_not_run_gives_the_approval_back() {
    let approvals = approvals();
    let (bank, refunds) = reviewed(&approvals);
    bank.next_call(Fault::Refuse);
    send_once(&approvals, &refunds).await;
    start(&refunds, refund(10)).await.await.unwrap().unwrap();
    assert_eq!(bank.books().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn with_no_ledger_a_call_in_doubt_is_never_repeated_unasked() {
    for fault in [Fault::LoseReply, Fault::Hang, Fault::Panic] {
        for repeat in [refund(10), reworded(10)] {
            let approvals = approvals();
            let (bank, refunds) = reviewed(&approvals);
            bank.next_call(fault);
            send_once(&approvals, &refunds).await;
            assert_eq!(code(&refunds, repeat.clone()).await, Code::InProgress);
            assert_no_prompt(&approvals).await;

            sleep(5 * MINUTE).await;
            assert_eq!(code(&refunds, repeat).await, Code::ApprovalPending);
            let notice = the_request(&approvals).await.notice;
            assert_eq!(notice, Some(Notice::EarlierCallInDoubt));
            assert_eq!(bank.books().len(), 1, "{fault:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_after_taking_the_approval_leaves_it_taken() {
    let store = MemoryStore::new();
    let approvals = Approvals::new(store.clone());
    let (bank, refunds) = reviewed(&approvals);
    // A call that is never heard of again looks like a crash to every other process.
    bank.next_call(Fault::Hang);
    let _crashed = start(&refunds, refund(10)).await;
    approve(&approvals).await;
    sleep(SECOND).await;

    let restarted = bank.behind(ApprovalLayer::new(Approvals::new(store), review));
    assert_eq!(code(&restarted, refund(10)).await, Code::InProgress);
    assert_no_prompt(&approvals).await;
    assert_eq!(bank.books().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_confirm_in_doubt_does_not_cover_a_review() {
    let (approvals, bank) = (approvals(), Bank::default());
    let ledger = ledger();
    let at = |risk| {
        bank.between(
            &ledger,
            ApprovalLayer::new(approvals.clone(), move |r| action(r, risk)),
        )
    };
    bank.next_call(Fault::LoseReply);
    send_once(&approvals, &at(Risk::Confirm)).await;
    assert_eq!(
        code(&at(Risk::Review), refund(10)).await,
        Code::ApprovalPending
    );
    assert_eq!(bank.books().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_harmless_repeat_with_no_ledger_is_asked_about_at_once() {
    for fault in [Fault::LoseReply, Fault::Hang, Fault::Panic] {
        let (approvals, bank) = (approvals(), Bank::default());
        let reads = bank.behind(ApprovalLayer::new(approvals.clone(), |r| {
            review(r).safe_to_repeat()
        }));
        bank.next_call(fault);
        send_once(&approvals, &reads).await;

        assert_eq!(code(&reads, refund(10)).await, Code::ApprovalPending);
        assert_eq!(
            the_request(&approvals).await.notice,
            Some(Notice::EarlierCallInDoubt)
        );
        assert_eq!(bank.books().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_approval_covers_recovery_until_the_outcome_is_known() {
    for fault in [Fault::LoseReply, Fault::Hang, Fault::Panic] {
        let (approvals, bank) = (approvals(), Bank::default());
        let refunds = bank.between(&ledger(), ApprovalLayer::new(approvals.clone(), review));
        bank.next_call(fault);
        send_once(&approvals, &refunds).await;
        let request = &approvals.history(None, 1).await.unwrap().requests[0];
        let status = async || approvals.get(request).await.unwrap().status;

        // A recovery that is refused says nothing about the first call.
        bank.next_call(Fault::Refuse);
        assert_eq!(code(&refunds, refund(10)).await, Code::Unavailable);
        assert_eq!(status().await, Status::InDoubt);

        start(&refunds, refund(10)).await.await.unwrap().unwrap();
        assert_no_prompt(&approvals).await;
        assert_eq!(status().await, Status::Used);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reworded_recovery_carries_only_the_approved_words() {
    let (approvals, bank, ledger) = (approvals(), Bank::default(), ledger());
    let gate = ApprovalLayer::new(approvals.clone(), review);
    let cannot_edit = bank.between(&ledger, gate.clone());
    let refunds = bank.between(
        &ledger,
        gate.apply_edit(|_, edit| serde_json::from_value(edit)),
    );
    bank.next_call(Fault::LoseReply);
    send_once(&approvals, &refunds).await;

    assert_eq!(
        code(&cannot_edit, reworded(10)).await,
        Code::ApprovalPending
    );
    assert_eq!(code(&refunds, refund(1000)).await, Code::ApprovalPending);
    start(&refunds, reworded(10)).await.await.unwrap().unwrap();
    assert_eq!(bank.books(), [refund(10), refund(10)]);
}
