//! How many requests a downstream that is wholly down gets for each call.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;
use tokio::time::sleep;
use tower_classify::Failure;
use tower_fault_inject::Fault;

use crate::{
    campaign::simulate,
    downstream::Request,
    faults::{Faults, bare_503},
    peers::ATTEMPT,
    process::World,
    script::{Safety, Step, Tool},
    stack::{Caller, Stack},
};

const CALLS: u32 = 10_000;
const INTERVAL: Duration = Duration::from_millis(10);

pub(crate) const HEADINGS: &str = "Reads | Writes: key | Writes: status check | Writes: neither";

/// Requests a call.
#[derive(Clone, Copy, Default)]
pub(crate) struct Load {
    pub(crate) of_all: f64,
    /// Without the calls made before a hang's first timeout, when nothing has failed yet.
    pub(crate) once_known: f64,
}

/// For each of the headings, the worst of refused connections, bare 503s and hangs.
pub(crate) fn requests_per_call(stack: Stack, seed: u64) -> [Load; 4] {
    let [key, status_check, neither] = Safety::ALL.map(|safety| (Tool::Charge, safety));
    [(Tool::Look, Safety::Neither), key, status_check, neither].map(|(tool, safety)| {
        let refused = Fault::refuse(Failure::retryable("connection refused"));
        let forms = [
            (refused, Duration::ZERO),
            (bare_503(), Duration::ZERO),
            (Fault::hang(), ATTEMPT),
        ];
        forms
            .into_iter()
            .fold(Load::default(), |worst, (fault, shows_after)| {
                let requests = simulate(seed, requests(stack, tool, safety, fault));
                let unaware = shows_after.div_duration_f64(INTERVAL).round() as usize;
                Load {
                    of_all: worst.of_all.max(mean(&requests)),
                    once_known: worst.once_known.max(mean(&requests[unaware..])),
                }
            })
    })
}

/// Calls arrive at a steady rate, each from a run of its own, however slowly they are answered.
async fn requests(
    stack: Stack,
    tool: Tool,
    safety: Safety,
    fault: Fault<Request, Value>,
) -> Vec<u64> {
    let world = World::new(safety, Faults::outage(fault), 0);
    let caller = &Caller::start(stack, &world).await;
    let call = async |number: u32| {
        sleep(INTERVAL * number).await;
        let step = Step {
            tool,
            ..Step::of(0, number.into())
        };
        let answer = Box::pin(caller.call(step.order, &step, 0)).await;
        assert!(answer.is_err(), "a call succeeded in a total outage");
        world.downstream.page(step.order, |page| page.requests)
    };
    join_all((0..CALLS).map(call)).await
}

fn mean(counts: &[u64]) -> f64 {
    counts.iter().sum::<u64>() as f64 / counts.len() as f64
}
