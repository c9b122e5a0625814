//! Resends and status checks.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_classify::{Class, Code, Failure};
use tower_idempotent::{IdempotentLayer, Intent, Recovery, Verdict};

use crate::payments::*;

fn resend() -> Recovery<Refund, Receipt> {
    Recovery::new().resend()
}

/// Leaves order 7 in doubt, under a layer that resends.
async fn doubted(recovery: Recovery<Refund, Receipt>) -> (Payments, Stack) {
    let payments = Payments::honouring_keys().with([Fault::Hang]);
    let stack = payments.behind(layer(&ledger()).recover(recovery));
    crash(&stack, refund(7, 10)).await;
    sleep(secs(31)).await;
    (payments, stack)
}

#[tokio::test(start_paused = true)]
async fn lost_replies_are_resent_within_the_first_call() {
    let faults = [
        Fault::LoseReply,
        Fault::Refuse(Code::RateLimited),
        Fault::LoseRequest,
    ];
    let payments = Payments::honouring_keys().with(faults);
    let stack = ServiceBuilder::new()
        .layer(layer(&ledger()).recover(resend()))
        .concurrency_limit(1)
        .service(payments.service())
        .boxed_clone();

    assert!(!call(&stack, refund(7, 10)).await.unwrap().replayed);
    assert_eq!(payments.requests(), vec![payments.effects().remove(0); 4]);
}

#[tokio::test(start_paused = true)]
async fn reworded_calls_resend_the_original_once() {
    let (payments, stack) = doubted(resend()).await;
    for receipt in join_all((0..5).map(|_| call(&stack, reworded(7, 10)))).await {
        assert!(receipt.unwrap().replayed);
    }
    assert_eq!(
        (payments.effects().len(), payments.requests().len()),
        (1, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_key_that_the_downstream_may_have_forgotten_is_not_resent() {
    let (payments, stack) = doubted(resend()).await;
    // Resends do not make the key any younger.
    sleep(DAY / 2).await;
    payments.clone().with([Fault::LoseRequest; 8]);
    call(&stack, refund(7, 10)).await.unwrap_err();

    sleep(DAY / 2).await;
    let before = payments.requests().len();
    assert_eq!(code_of(&stack, refund(7, 10)).await, Code::OutcomeUnknown);
    assert_eq!(payments.requests().len(), before);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_was_not_sent_for_a_resend_is_not_resent() {
    let (ledger, payments) = (ledger(), Payments::default().with([Fault::LoseReply]));
    let keyless = IdempotentLayer::new(ledger.clone(), intent).recover(Recovery::new());
    call(&payments.behind(keyless), refund(7, 10))
        .await
        .unwrap_err();

    call(
        &payments.behind(layer(&ledger).recover(resend())),
        refund(7, 10),
    )
    .await
    .unwrap_err();
    assert_eq!(payments.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn doubt_sticks_through_a_refused_resend() {
    let (payments, stack) = doubted(resend()).await;
    let payments = payments.with([Fault::Refuse(Code::Unauthorized)]);

    let failure = call(&stack, refund(7, 10)).await.unwrap_err();
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::Unauthorized, Class::Ambiguous)
    );
    call(&stack, refund(7, 10)).await.unwrap();
    assert_eq!(payments.effects().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_tools_own_error_comes_back_whole_and_leaves_doubt() {
    let (ledger, payments) = (
        ledger(),
        Payments::honouring_keys().with([Fault::Refuse(Code::ToolError)]),
    );
    let stack = payments.behind(layer(&ledger).recover(resend()));
    assert_eq!(code_of(&stack, refund(7, 10)).await, Code::ToolError);
    assert_eq!(
        (
            payments.requests().len(),
            ledger.count_in_doubt().await.unwrap()
        ),
        (1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn resends_do_not_multiply_an_outage() {
    let payments = Payments::honouring_keys().with([Fault::LoseRequest; 9000]);
    let stack = payments.behind(layer(&ledger()).recover(resend()));
    for order in 0..1000 {
        call(&stack, refund(order, 10)).await.unwrap_err();
    }
    assert_eq!(payments.requests().len(), 1100);

    // The budget never stands in the way of a later call.
    payments.with([]);
    call(&stack, refund(999, 10)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn only_what_is_saved_is_stored_and_the_rest_comes_from_the_current_call() {
    let saving = Recovery::saving(
        |refund: &Refund| refund.cents,
        |current, cents| Refund {
            cents,
            ..current.clone()
        },
    );
    let (payments, stack) = doubted(saving.resend()).await;
    call(&stack, reworded(7, 10)).await.unwrap_err();

    let requests = payments.requests();
    assert_eq!(
        (&requests[1].key, &*requests[1].note),
        (&requests[0].key, "in other words")
    );
}

#[tokio::test(start_paused = true)]
async fn json_is_saved_exactly_wherever_it_needs_an_escape() {
    let mut texts = vec![String::new()];
    for (before, after) in (0..40).flat_map(|before| (0..40).map(move |after| (before, after))) {
        let (before, after) = ("a".repeat(before), "z".repeat(after));
        texts.extend(['"', '\\', '\n', '\u{1f}', 'é'].map(|odd| format!("{before}{odd}{after}")));
    }
    let arguments =
        json!({ "a \"key\"": texts, "more": [null, true, false, u64::MAX, -1, 0.1, {}, []] });

    let (ledger, intent) = (ledger(), |_: &Value| {
        Intent::new("tool").forever().identity(&1)
    });
    let layer = IdempotentLayer::new(ledger.clone(), intent)
        .recover(Recovery::saving_json(|json: &Value| json, |_, json| json));
    let lost = service_fn(|_: Value| async { Err::<(), _>(Failure::ambiguous("lost")) });
    layer
        .layer(lost)
        .oneshot(arguments.clone())
        .await
        .unwrap_err();

    let record = ledger.status(intent(&arguments)).await.unwrap().unwrap();
    assert_eq!(record.request().unwrap().get(), arguments.to_string());
}

#[tokio::test(start_paused = true)]
async fn a_status_check_finds_a_lost_reply_within_the_first_call() {
    let payments = Payments::default().with([Fault::LoseReply]);
    let stack = payments.behind(layer(&ledger()).recover_tool("refund", payments.status_check()));
    assert!(!call(&stack, refund(7, 10)).await.unwrap().replayed);
    assert_eq!(payments.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn another_tools_recovery_is_not_used() {
    let payments = Payments::default().with([Fault::LoseReply]);
    let stack = payments.behind(layer(&ledger()).recover_tool("mail", resend()));
    call(&stack, refund(7, 10)).await.unwrap_err();
    assert_eq!(payments.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_lost_request_is_sent_afresh_within_the_first_call_after_a_short_settling_time() {
    let payments = Payments::default().with([Fault::LoseRequest; 2]);
    let stack =
        payments.behind(layer(&ledger()).recover(payments.status_check().settling_time(secs(3))));

    let began = Instant::now();
    assert!(!call(&stack, refund(7, 10)).await.unwrap().replayed);
    assert_eq!(
        (began.elapsed().as_secs(), payments.effects().len()),
        (6, 1)
    );
    assert_ne!(payments.requests()[0].key, payments.requests()[1].key);
}

#[tokio::test(start_paused = true)]
async fn not_applied_does_not_count_while_the_request_may_be_on_its_way() {
    let payments = Payments::default().with([Fault::LoseRequest]);
    let stack = payments.behind(layer(&ledger()).recover(payments.status_check()));
    call(&stack, refund(7, 10)).await.unwrap_err();

    sleep(secs(200)).await;
    assert_eq!(code_of(&stack, refund(7, 10)).await, Code::InProgress);
    payments
        .service()
        .oneshot(payments.requests().remove(0))
        .await
        .unwrap();

    sleep(secs(200)).await;
    assert!(call(&stack, refund(7, 10)).await.unwrap().replayed);
    assert_eq!(payments.effects().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_check_that_fails_hangs_or_cannot_tell_runs_nothing() {
    for case in 0..4 {
        let check = service_fn(move |_| async move {
            match case {
                0 => Ok(Verdict::Unknown),
                1 => Err(Failure::fatal("no such endpoint")),
                2 => std::future::pending().await,
                _ => Ok(Verdict::AppliedWithoutResult),
            }
        });
        let payments = Payments::default().with([Fault::LoseReply]);
        let recovery = Recovery::new().status_check(check).settling_time(secs(0));
        let stack = payments.behind(layer(&ledger()).recover(recovery));

        let expected = if case == 3 {
            Code::ResultUnavailable
        } else {
            Code::Failed
        };
        assert_eq!(code_of(&stack, refund(7, 10)).await, expected);
        assert_eq!(payments.requests().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_is_told_when_not_applied_will_count() {
    let payments = Payments::default().with([Fault::LoseRequest]);
    let stack = payments.behind(layer(&ledger()).recover(payments.status_check()));
    let first = call(&stack, refund(7, 10)).await.unwrap_err();
    assert!(first.to_string().contains("again in 300 s"), "{first}");

    sleep(secs(100)).await;
    let second = call(&stack, refund(7, 10)).await.unwrap_err();
    assert_eq!(second.class(), Class::Ambiguous);
    sleep(second.retry_after().unwrap()).await;
    call(&stack, refund(7, 10)).await.unwrap();
    assert_eq!(payments.effects().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn status_checks_do_not_multiply_an_outage() {
    for (is_down, expected) in [(true, 1..=100), (false, 1000..=1000)] {
        let checks = Arc::new(AtomicU32::new(0));
        let counted = checks.clone();
        let check = service_fn(move |_| {
            counted.fetch_add(1, Relaxed);
            std::future::ready(match is_down {
                true => Err(Failure::retryable("down")),
                false => Ok(Verdict::NotApplied),
            })
        });
        let payments = Payments::default().with([Fault::LoseRequest; 1000]);
        let stack = payments.behind(layer(&ledger()).recover(Recovery::new().status_check(check)));
        for order in 0..1000 {
            call(&stack, refund(order, 10)).await.unwrap_err();
        }
        assert!(expected.contains(&checks.load(Relaxed)), "{checks:?}");
    }
}

#[test]
#[should_panic(expected = "set `with_key` first")]
fn a_resend_needs_a_key() {
    let _ = IdempotentLayer::new(ledger(), intent).recover(resend());
}
