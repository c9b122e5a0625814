//! One set of probes of tower's contract, run against every layer.

mod downstream;
mod probes;

use std::time::Duration;

use futures_util::FutureExt;
use serde_json::json;
use tower::{BoxError, Layer};
use tower_approval::{Action, ApprovalLayer, Approvals, Risk};
use tower_breaker::BreakerLayer;
use tower_classify::{Call, ClassifyLayer, Effect, ObserveLayer};
use tower_deadline::{CancelLayer, DeadlineLayer, IdleLayer};
use tower_degrade::{Cache, CacheKey, DegradeLayer};
use tower_fault_inject::{Fault, FaultLayer, Plan};
use tower_idempotent::{IdempotentLayer, Intent, Ledger, ReplayLayer};
use tower_loop_guard::{LoopGuard, LoopGuardLayer};
use tower_retry_jitter::RetryLayer;
use tower_saga::{OnFailure, Sagas, StepLayer, Workflow};
use tower_schema::{ArgumentsLayer, Output, OutputLayer, ResultLayer, Schema};
use tower_state_store::MemoryStore;

use self::{
    downstream::{Act, Downstream, Job},
    probes::Subject,
};

macro_rules! layers {
    ($($name:ident: $layer:expr,)*) => {$(
        mod $name {
            use super::*;

            layers!(@probe $layer;
                calls_only_the_instance_that_is_ready
                works_over_a_concurrency_limit
                works_over_a_buffer
                passes_backpressure_on
                a_broken_service_has_sent_nothing
                hands_a_failure_up_whole
                an_unknown_error_is_ambiguous_and_is_not_repeated
                a_refusal_passes_up_after_one_call
                a_dropped_call_frees_its_capacity
                a_panic_harms_no_later_call
                the_ambient_deadline_reaches_the_service
            );
        }
    )*};
    (@probe $layer:expr; $($probe:ident)*) => {
        fn subject() -> Subject {
            Subject::new($layer)
        }
        $(
            #[tokio::test(start_paused = true)]
            async fn $probe() {
                probes::$probe(subject()).await;
            }
        )*
    };
}

layers! {
    classify: ClassifyLayer::new(|_: &Result<u32, BoxError>| None),
    observe: ObserveLayer::new(|_: &Job| Call::new("job")),
    deadline: DeadlineLayer::new(Duration::from_secs(10)),
    renewed_deadline: DeadlineLayer::new(Duration::from_secs(10)).renewed_by_progress(),
    idle: IdleLayer::new(Duration::from_secs(10)),
    cancel: CancelLayer::new(|_: &mut Job, _| {}),
    retry: RetryLayer::new(),
    hedged_retry: RetryLayer::new().effect_of(effect_of).hedge_after(Duration::from_secs(5)),
    breaker: BreakerLayer::new(),
    breaker_per_key: BreakerLayer::new().per_key(|job: &Job| job.id % 2),
    idempotent: IdempotentLayer::<_, u32>::new(Ledger::new(MemoryStore::new()), intent),
    replay: ReplayLayer::<_, u32>::new(Ledger::new(MemoryStore::new()), intent),
    approval_not_needed: gate(Risk::Auto),
    approval_granted: gate(Risk::Review),
    argument_schema: ArgumentsLayer::serialized(Schema::new(json!({ "required": ["id"] })).unwrap()),
    result_schema: ResultLayer::serialized(Schema::of::<u32>().unwrap()),
    output_schema: OutputLayer::new(Schema::of::<u32>().unwrap(), |_: &u32| Output::Text("1"), |job: Job, _, _| job),
    degrade_reads: DegradeLayer::<Job, u32>::reads().cache(Cache::new(Duration::from_secs(60)), |job| CacheKey::new("", "job", job)),
    degrade_writes: DegradeLayer::<Job, u32>::writes(),
    saga_step: saga_step(),
    loop_guard: LoopGuardLayer::new(LoopGuard::new(), |job: &Job| tower_loop_guard::Call::new("job", job).in_run("run")),
    fault_inject: FaultLayer::new(Plan::<Fault<Job, u32>>::seeded(1).chance(0.5, Fault::delay(Duration::from_millis(1)))),
}

fn effect_of(job: &Job) -> Effect {
    match job.act {
        Act::FailOddly => Effect::Write,
        _ => Effect::Read,
    }
}

fn intent(job: &Job) -> Intent {
    Intent::new("job").in_run("run").identity(&job.id)
}

/// A step of a run that is under way for as long as the layer lasts.
fn saga_step() -> StepLayer<Job, u32> {
    let sagas = Sagas::new(Ledger::new(MemoryStore::new()));
    let added = StepLayer::new(&sagas, "job", |job, _| intent(job)).layer(Downstream::default());
    let workflow = Workflow::new(&sagas, OnFailure::Resume).step_without_undo(&added);
    let saga = workflow.begin("run").now_or_never().unwrap().unwrap();
    StepLayer::new(&sagas, "job", move |job: &Job, intent| {
        intent.in_run(&saga.id().run).identity(&job.id)
    })
}

fn gate(risk: Risk) -> ApprovalLayer<Job> {
    let approvals = Approvals::new(MemoryStore::new()).grant_all("test");
    ApprovalLayer::new(approvals, move |job| {
        Action::new("job", risk).in_run("run").arguments(job)
    })
}
