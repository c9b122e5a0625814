//! Our layers, with their default options. The first word of a name says what the layer promises.

use axum::body::Body;
use serde_json::json;
use tower::{BoxError, Layer, ServiceExt, service_fn};
use tower_approval::{Action, ApprovalLayer, Approvals, Risk};
use tower_breaker::BreakerLayer;
use tower_classify::{ClassifyLayer, Failure, RespondLayer, http::Buffered};
use tower_deadline::DeadlineLayer;
use tower_degrade::DegradeLayer;
use tower_idempotent::{IdempotentLayer, Intent, Ledger};
use tower_loop_guard::{Call, LoopGuard, LoopGuardLayer};
use tower_retry_jitter::RetryLayer;
use tower_schema::{ArgumentsLayer, ResultLayer, Schema};
use tower_state_store::MemoryStore;

use super::{
    SECOND,
    layer::{Named, Request, Response, boxed, http, plain},
    shop::{Act, Job},
};

pub(super) const LIMIT: std::time::Duration = SECOND.saturating_mul(10);
pub(super) const SPARE_ANSWER: u32 = u32::MAX;

pub(super) const GENERIC: &[Named<Job, u32>] = &[
    ("deadline", |s| boxed(DeadlineLayer::new(LIMIT).layer(s))),
    ("retry", |s| boxed(RetryLayer::new().layer(s))),
    ("breaker", |s| boxed(BreakerLayer::new().layer(s))),
    ("breaker per key", |s| {
        boxed(BreakerLayer::new().per_key(|_: &Job| ()).layer(s))
    }),
    ("classify", |s| {
        boxed(ClassifyLayer::new(|_: &Result<u32, BoxError>| None).layer(s))
    }),
    ("ledger", |s| {
        let intent = |job: &Job| Intent::new("job").in_run("run").identity(&job.id);
        boxed(IdempotentLayer::new(ledger(), intent).layer(s))
    }),
    ("approval", |s| {
        let describe = |job: &Job| action(job.act == Act::Overreach).arguments(job);
        boxed(
            ApprovalLayer::new(approvals(), describe)
                .wait(SECOND)
                .layer(s),
        )
    }),
    ("approved", |s| {
        let describe = |job: &Job| action(true).arguments(job);
        boxed(ApprovalLayer::new(approvals().grant_all("test"), describe).layer(s))
    }),
    ("schema", |s| {
        let arguments = json!({ "properties": { "act": { "not": { "const": "Overreach" } } } });
        let arguments = ArgumentsLayer::serialized(Schema::new(arguments).unwrap());
        boxed(
            (
                arguments,
                ResultLayer::serialized(Schema::of::<u32>().unwrap()),
            )
                .layer(s),
        )
    }),
    ("degrade", |s| {
        let spare = service_fn(async |job: Job| match job.act {
            Act::BeBusyOnce => Ok(SPARE_ANSWER),
            Act::Reject => Err(Failure::fatal("no such order")),
            _ => Err(Failure::retryable("busy")),
        });
        let degrade = DegradeLayer::writes().fallback("spare", spare);
        boxed(degrade.layer(s).map_response(|served| served.value))
    }),
    ("guard", |s| {
        let guard = LoopGuardLayer::new(LoopGuard::new(), |job: &Job| {
            Call::new("job", job).in_run("run")
        });
        boxed(guard.layer(s))
    }),
];

pub(super) const HTTP: &[Named<Request, Response>] = &[
    ("deadline", |s| plain(DeadlineLayer::http(LIMIT), s)),
    ("retry", |s| plain(RetryLayer::http(), s)),
    ("breaker", |s| plain(BreakerLayer::http(), s)),
    ("classify", |s| plain(ClassifyLayer::http(), s)),
    ("respond", |s| plain(RespondLayer::http(), s)),
    ("ledger of a server", |s| {
        http::<_, Buffered<Body>, _>(IdempotentLayer::http(ledger(), |_| "all".into()), s)
    }),
    ("ledger of a client", |s| {
        let intent = |request: &Request| {
            Intent::new("job")
                .in_run("run")
                .identity(request.uri().path())
        };
        plain(IdempotentLayer::http_client(ledger(), intent), s)
    }),
    ("approval", |s| {
        let gate = ApprovalLayer::http(approvals(), |head| {
            action(head.uri.path().contains("Overreach"))
        });
        http::<_, Buffered<Body>, _>(gate.wait(SECOND), s)
    }),
    ("approved", |s| {
        let gate = ApprovalLayer::http(approvals().grant_all("test"), |_| action(true));
        http::<_, Buffered<Body>, _>(gate, s)
    }),
];

pub(super) const GRPC: &[Named<Request, Response>] = &[
    ("deadline", |s| plain(DeadlineLayer::grpc(LIMIT), s)),
    ("retry", |s| plain(RetryLayer::grpc(), s)),
    ("breaker", |s| plain(BreakerLayer::grpc(), s)),
    ("classify", |s| plain(ClassifyLayer::grpc(), s)),
    ("respond", |s| plain(RespondLayer::grpc(), s)),
];

fn ledger() -> Ledger {
    Ledger::new(MemoryStore::new())
}

fn approvals() -> Approvals {
    Approvals::new(MemoryStore::new())
}

fn action(is_risky: bool) -> Action {
    Action::new("job", if is_risky { Risk::Review } else { Risk::Auto }).in_run("run")
}
