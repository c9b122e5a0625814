//! One set of probes of tower's contract, run against every layer.

mod downstream;
mod probes;

use std::time::Duration;

use tower::BoxError;
use tower_classify::{Call, ClassifyLayer, ObserveLayer};
use tower_deadline::DeadlineLayer;

use self::{downstream::Job, probes::Subject};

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
}
