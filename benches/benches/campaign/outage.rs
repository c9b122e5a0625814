//! How many requests a downstream that is wholly down gets for each call.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use serde_json::Value;
use tokio::time::sleep;
use tower_classify::Failure;
use tower_fault_inject::Fault;

use crate::{
    campaign::simulate,
    downstream::Request,
    faults::{Faults, bare_503},
    process::World,
    script::{Safety, Step, Tool},
    stack::{Caller, Stack},
};

const CALLS: u32 = 10_000;
const INTERVAL: Duration = Duration::from_millis(10);

pub(crate) const HEADINGS: &str = "Reads | Writes: key | Writes: status check | Writes: neither";

/// For each of the headings, the worst of refused connections, bare 503s and hangs.
pub(crate) fn requests_per_call(stack: Stack, seed: u64) -> [f64; 4] {
    let [key, status_check, neither] = Safety::ALL.map(|safety| (Tool::Charge, safety));
    [(Tool::Look, Safety::Neither), key, status_check, neither].map(|(tool, safety)| {
        let refused = Fault::refuse(Failure::retryable("connection refused"));
        let forms = [refused, bare_503(), Fault::hang()];
        let loads = forms.map(|fault| simulate(seed, load(stack, tool, safety, fault)));
        loads.into_iter().fold(0.0, f64::max)
    })
}

/// Calls arrive at a steady rate, each from a run of its own, however slowly they are answered.
async fn load(stack: Stack, tool: Tool, safety: Safety, fault: Fault<Request, Value>) -> f64 {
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
    let requests: Vec<u64> = (0..CALLS)
        .map(call)
        .collect::<FuturesUnordered<_>>()
        .collect()
        .await;
    requests.iter().sum::<u64>() as f64 / f64::from(CALLS)
}
