use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceBuilder, ServiceExt, limit::ConcurrencyLimit};
use tower_approval::{ApprovalLayer, Approvals, Risk, Status};
use tower_classify::{Class, Code};
use tower_deadline::DeadlineLayer;

use crate::bank::*;

fn small_ones_run(approvals: &Approvals) -> ApprovalLayer<Refund> {
    ApprovalLayer::new(approvals.clone(), |r: &Refund| {
        action(
            r,
            if r.cents < 10 {
                Risk::Auto
            } else {
                Risk::Review
            },
        )
    })
}

#[tokio::test(start_paused = true)]
async fn a_late_approval_is_picked_up_by_the_repeat() {
    let approvals = approvals();
    let (bank, refunds) = reviewed(&approvals);
    let began = Instant::now();
    assert_eq!(code(&refunds, refund(10)).await, Code::ApprovalPending);
    assert_eq!(began.elapsed(), 5 * MINUTE);
    sleep(MINUTE).await;
    approve(&approvals).await;
    start(&refunds, refund(10)).await.await.unwrap().unwrap();
    assert_eq!(bank.books().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn at_the_deadline_the_gate_speaks_first() {
    let refunds = Refunds::new(DeadlineLayer::new(10 * SECOND).layer(reviewed(&approvals()).1));
    let began = Instant::now();
    assert_eq!(code(&refunds, refund(10)).await, Code::ApprovalPending);
    assert_eq!(began.elapsed(), 10 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_call_holds_no_capacity() {
    let (approvals, bank) = (approvals(), Bank::default());
    let gate = ServiceBuilder::new().layer(small_ones_run(&approvals));
    let limited = Refunds::new(gate.clone().concurrency_limit(1).service(bank.service()));
    let buffered = Refunds::new(gate.buffer(1).service(bank.service()));
    for refunds in [limited, buffered] {
        let waiting = start(&refunds, refund(10)).await;
        let began = Instant::now();
        refunds.clone().oneshot(refund(1)).await.unwrap();
        assert_eq!(began.elapsed(), SECOND);
        approve(&approvals).await;
        waiting.await.unwrap().unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_never_gets_capacity_leaves_the_approval() {
    let (approvals, bank) = (approvals(), Bank::default());
    let gated = small_ones_run(&approvals).layer(ConcurrencyLimit::new(bank.service(), 1));
    let timed = Refunds::new(DeadlineLayer::new(MINUTE).layer(gated.clone()));
    let call = start(&timed, refund(10)).await;
    bank.next_call(Fault::Hang);
    let _hog = start(&Refunds::new(gated), refund(1)).await;
    let request = approve(&approvals).await;

    let failure = failure(call).await;
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::Timeout, Class::Retryable)
    );
    assert_eq!(
        approvals.get(&request).await.unwrap().status,
        Status::Approved
    );
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_a_person_can_be_timed() {
    struct Stopwatch(Instant, Arc<Mutex<Duration>>);
    impl Drop for Stopwatch {
        fn drop(&mut self) {
            *self.1.lock().unwrap() += self.0.elapsed();
        }
    }
    let (approvals, waited) = (approvals(), Arc::new(Mutex::new(Duration::ZERO)));
    let total = waited.clone();
    let refunds = Bank::default().behind(ApprovalLayer::new(approvals.clone(), move |r| {
        let total = total.clone();
        review(r).while_waiting(move || Stopwatch(Instant::now(), total.clone()))
    }));
    let began = Instant::now();
    let call = start(&refunds, refund(10)).await;
    sleep(MINUTE).await;
    approve(&approvals).await;
    let thinking = began.elapsed();
    call.await.unwrap().unwrap();
    assert_eq!(*waited.lock().unwrap(), thinking);
}

#[tokio::test(start_paused = true)]
async fn the_hook_fires_once_a_request_and_cannot_harm_a_call() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let approvals = approvals().on_request(move |request| {
        log.lock().unwrap().push(request.clone());
        assert_ne!(
            request.arguments["cents"], 20,
            "the hook panicked, as this test asked"
        );
        std::future::pending()
    });
    let (bank, refunds) = reviewed(&approvals);
    for cents in [10, 20] {
        let calls = [
            start(&refunds, refund(cents)).await,
            start(&refunds, refund(cents)).await,
        ];
        let request = approve(&approvals).await;
        assert_eq!(*seen.lock().unwrap().drain(..).as_slice(), [request]);
        for call in calls {
            let _ = call.await.unwrap();
        }
    }
    assert_eq!(bank.books(), [refund(10), refund(20)]);
}
