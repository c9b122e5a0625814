//! The approval gate and the review page, with a short and a long queue.

use std::{
    future::ready,
    hint::black_box,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::{Body, to_bytes},
    http::{Request, request::Parts},
};
use benches::Comparison;
use serde::Serialize;
use tokio::runtime::{Builder, Runtime};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_approval::{Action, ApprovalLayer, Approvals, Risk, web::ReviewPage};
use tower_classify::Failure;
use tower_state_store::MemoryStore;

#[derive(Serialize)]
struct Refund {
    order: u64,
    reason: &'static str,
}

fn refund(order: u64) -> Refund {
    let reason = "The customer wrote that the parcel came a week late and that the box was wet.";
    Refund { order, reason }
}

fn payments() -> impl Service<Refund, Response = u64, Error = Failure, Future: Send> + Clone + Send
{
    service_fn(|refund: Refund| ready(Ok(refund.order)))
}

fn gated(
    approvals: &Approvals,
    risk: Risk,
) -> impl Service<Refund, Response = u64, Error = Failure> + use<> {
    let describe = move |r: &Refund| Action::new("refund", risk).in_run("run").arguments(r);
    let gate = ApprovalLayer::new(approvals.clone(), describe);
    gate.wait(Duration::ZERO).layer(payments())
}

fn with_pending(runtime: &Runtime, count: u64) -> Approvals {
    // Decisions are kept only briefly, so that the store does not fill up.
    let approvals = Approvals::new(MemoryStore::new()).keep_history_for(Duration::from_secs(1));
    let mut service = gated(&approvals, Risk::Review);
    runtime.block_on(async {
        for order in 0..count {
            let service = service.ready().await.unwrap();
            service.call(refund(order)).await.unwrap_err();
        }
    });
    approvals
}

fn calls<'a>(
    runtime: &'a Runtime,
    mut service: impl Service<Refund, Response = u64, Error = Failure> + 'a,
) -> impl FnMut(u64) -> Duration + 'a {
    move |repeats| {
        runtime.block_on(async {
            let began = Instant::now();
            for _ in 0..repeats {
                let service = service.ready().await.unwrap();
                black_box(service.call(black_box(refund(u64::MAX))).await.unwrap());
            }
            began.elapsed()
        })
    }
}

fn views<'a>(
    runtime: &'a Runtime,
    approvals: &Approvals,
    path: String,
) -> impl FnMut(u64) -> Duration + use<'a> {
    let page = ReviewPage::new(approvals.clone(), |_: &Parts| Some("reviewer".into()));
    let router: Router = page.into_router();
    move |repeats| {
        runtime.block_on(async {
            let began = Instant::now();
            for _ in 0..repeats {
                let request = Request::get(&path).body(Body::empty()).unwrap();
                let Ok(response) = router.clone().oneshot(request).await;
                assert_eq!(response.status(), 200);
                black_box(to_bytes(response.into_body(), usize::MAX).await.unwrap());
            }
            began.elapsed()
        })
    }
}

fn main() {
    let runtime = &Builder::new_current_thread().enable_time().build().unwrap();
    let (short, long) = (with_pending(runtime, 100), with_pending(runtime, 10_000));

    Comparison::new(
        "approval: an Auto call",
        calls(runtime, gated(&short, Risk::Auto)),
    )
    .against("no gate", None, calls(runtime, payments()))
    .run();

    let granted = |approvals: &Approvals| {
        calls(
            runtime,
            gated(&approvals.clone().grant_all("bench"), Risk::Review),
        )
    };
    Comparison::new(
        "approval: ask, approve and run, 10,000 pending",
        granted(&long),
    )
    .against("100 pending", 0.5, granted(&short))
    .run();

    let first = |approvals| views(runtime, approvals, "/queue".into());
    Comparison::new(
        "approval: first page of the queue, 10,000 pending",
        first(&long),
    )
    .against("100 pending", 0.5, first(&short))
    .run();

    let last = |approvals: &Approvals, count: usize| {
        let before = runtime.block_on(approvals.queue(None, count - 25)).unwrap();
        views(
            runtime,
            approvals,
            format!("/queue?after={}", before.next.unwrap()),
        )
    };
    Comparison::new(
        "approval: last page of the queue, 10,000 pending",
        last(&long, 10_000),
    )
    .against("100 pending", 0.5, last(&short, 100))
    .run();
}
