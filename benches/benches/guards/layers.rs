use std::{future::ready, hint::black_box, time::Duration};

use benches::Comparison;
use serde_json::Value;
use tower::{Layer, service_fn};
use tower_classify::{Effect, Failure};
use tower_degrade::{Cache, CacheKey, DegradeLayer};
use tower_fault_inject::{Fault, FaultLayer, Plan};
use tower_loop_guard::{Call, LoopGuard, LoopGuardLayer, Run};

use crate::{
    schema::compiled,
    work::{calls, echo, repeat},
};

pub(crate) fn loop_guard(size: &str, order: &Value) {
    type Request<'a> = (&'a Run, (u64, &'a Value));
    let guard = LoopGuard::new().max_steps(u32::MAX);
    let time = |id, effect, by_hash: bool| {
        let run: &Run = Box::leak(Box::new(guard.run("", id).unwrap()));
        let layer = LoopGuardLayer::new(guard.clone(), move |(run, sent): &Request<'_>| {
            let call = match by_hash {
                true => Call::hashed("tool", sent),
                false => Call::new("tool", sent),
            };
            call.within(run).effect(effect)
        });
        let layer = layer.replies(move |(_, (_, order)): &Request<'_>, reply| match by_hash {
            true => reply.hashed(order),
            false => reply.content(order),
        });
        calls(layer.layer(echo()), move |number| (run, (number, order)))
    };
    let (_, bare) = compiled();
    Comparison::new(
        format!("loop guard: a read by Hash, {size} each way"),
        time("a", Effect::Read, true),
    )
    .against("a write by Hash", None, time("b", Effect::Write, true))
    .against(
        "a read by fingerprint",
        None,
        time("c", Effect::Read, false),
    )
    .against(
        "a write by fingerprint",
        None,
        time("d", Effect::Write, false),
    )
    .against(
        "jsonschema is_valid",
        None,
        repeat(|| bare.is_valid(black_box(order))),
    )
    .run();
}

pub(crate) fn many_runs() {
    let new_runs = |max_runs| {
        let guard = LoopGuard::new().max_runs(max_runs);
        let layer = LoopGuardLayer::new(guard, |run: &String| Call::hashed("tool", 0).in_run(run));
        calls(layer.layer(echo()), |number| number.to_string())
    };
    Comparison::new("loop guard: a new run, 10,000 kept", new_runs(10_000))
        .against("100 kept", None, new_runs(100))
        .run();
}

pub(crate) fn degrade(size: &str, order: &Value) {
    let order: &'static Value = Box::leak(Box::new(order.clone()));
    let cached = DegradeLayer::reads().cache(Cache::new(Duration::from_secs(3600)), |order| {
        CacheKey::new("caller", "tool", order)
    });
    let spare =
        DegradeLayer::reads().fallback("spare", service_fn(|order| ready(Ok::<_, Failure>(order))));
    let down = service_fn(|_| ready(Err(Failure::retryable("down"))));
    Comparison::new(
        format!("degrade: live, with a cache, {size}"),
        calls(cached.layer(echo()), |_| order),
    )
    .against("from the cache", None, calls(cached.layer(down), |_| order))
    .against(
        "live, with a fallback",
        None,
        calls(spare.layer(echo()), |_| order),
    )
    .against(
        "from the fallback",
        None,
        calls(spare.layer(down), |_| order),
    )
    .run();
}

pub(crate) fn fault_injection() {
    let with_chance = |probability| {
        let plan = Plan::seeded(1).chance(probability, Fault::garbage(|number: u64| !number));
        let inner = service_fn(|number| ready(Ok::<_, Failure>(number)));
        calls(FaultLayer::new(plan).layer(inner), |number| number)
    };
    Comparison::new("fault injection: no fault", with_chance(0.0))
        .against("garbage each time", None, with_chance(1.0))
        .run();
}
