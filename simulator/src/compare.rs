//! Counts duplicates beside tower's own retry and timeout, with the same model and rate of faults.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tokio::time::{Sleep, sleep};
use tower::{ServiceBuilder, ServiceExt, retry::Policy};
use tower_harness::{Class, Failure};

use crate::{
    actors::Ask,
    dice::Dice,
    history::{Action, Owner},
    setup::{Arguments, Check, Endpoint, Feature, Rules, Setup, Tool},
    simulation::on_paused_clock,
    world::{Link, World},
};

pub(crate) const WRITES: u64 = 20;
const TRIES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stack {
    Tower,
    Harness,
}

/// What the downstream offers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Safety {
    Key,
    StatusCheck,
    Neither,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) duplicates: usize,
    /// Writes that the model gave up on.
    pub(crate) unfinished: usize,
}

/// Prints the table, and says whether the harness made no duplicate.
pub(crate) fn print(runs: u64) -> bool {
    println!("| Writes have | Stack | Writes | Duplicates | Unfinished |\n|---|---|---|---|---|");
    let mut passed = true;
    for safety in [Safety::Key, Safety::StatusCheck, Safety::Neither] {
        for stack in [Stack::Tower, Stack::Harness] {
            let Counts {
                duplicates,
                unfinished,
            } = count(stack, safety, runs);
            println!(
                "| {safety:?} | {stack:?} | {} | {duplicates} | {unfinished} |",
                runs * WRITES
            );
            passed &= stack == Stack::Tower || duplicates == 0;
        }
    }
    passed
}

pub(crate) fn count(stack: Stack, safety: Safety, runs: u64) -> Counts {
    let mut counts = Counts::default();
    for seed in 0..runs {
        on_paused_clock(seed, run(stack, safety, seed, &mut counts));
    }
    counts
}

/// One tool with the default settings, and a fault in 5% of requests.
pub(crate) fn setup_for(safety: Safety) -> Setup {
    let mut rules = Rules::plain(Tool::Book);
    rules.whole_identity = true;
    rules.keyed = safety == Safety::Key;
    rules.check = (safety == Safety::StatusCheck).then_some(Check::Coarse);
    let mut setup = Setup::plain([Feature::Rewording].into_iter().collect(), vec![rules]);
    setup.network_faults = 5;
    setup
}

async fn run(stack: Stack, safety: Safety, seed: u64, counts: &mut Counts) {
    let world = World::new(setup_for(safety), Dice::new(seed), false);
    for amount in 0..WRITES {
        counts.unfinished += usize::from(!pursue(&world, stack, amount).await);
    }
    sleep(Duration::from_mins(5)).await;
    world.shut_down();
    counts.duplicates += count_duplicates(&world);
}

pub(crate) fn count_duplicates(world: &World) -> usize {
    let state = world.state();
    let of = |amount| {
        let requests = state.history.requests.iter();
        let effects =
            requests.filter(|it| it.effect.is_some() && it.action.arguments.amount == amount);
        effects.skip(1).count()
    };
    (0..WRITES).map(of).sum()
}

/// After a failure the model waits as long as it was told to, and asks again in other words.
async fn pursue(world: &Arc<World>, stack: Stack, amount: u64) -> bool {
    for _ in 0..TRIES {
        let action = Action {
            tool: Tool::Book,
            arguments: Arguments {
                amount,
                note: world.new_note(),
                ..Arguments::default()
            },
            owner: Owner::new(None, Some("monday")),
        };
        let failure = match stack {
            Stack::Tower => through_tower(world, action).await.err(),
            Stack::Harness => Ask::new(action, 0)
                .send(world, &world.process(0).await, None)
                .await
                .1
                .err(),
        };
        match failure {
            Some(failure) => sleep(failure.retry_after().unwrap_or(Duration::from_secs(1))).await,
            None => return true,
        }
    }
    false
}

/// With the harness's limits, and the care of a good user: a key that survives rewording, and no
/// retry of a write that may have happened unless it has that key.
async fn through_tower(world: &Arc<World>, action: Action) -> Result<Value, Failure> {
    let text = world.setup.write(action.tool, &action.arguments, 0);
    let mut json: Value = text.parse().expect("arguments are JSON");
    if world.setup.rules(action.tool).keyed {
        json["key"] = action.arguments.amount.to_string().into();
    }
    let link = Link {
        world: world.clone(),
        life: Arc::default(),
        version: 0,
        tool: action.tool,
        endpoint: Endpoint::Main,
    };
    let stack = ServiceBuilder::new()
        .map_err(Failure::from_error)
        .timeout(Duration::from_secs(30))
        .retry(Careful { attempts: 0 })
        .map_err(Failure::from_error)
        .timeout(Duration::from_secs(10))
        .service_fn(move |json| link.clone().send(action.owner.clone(), None, json));
    stack.oneshot(json).await
}

#[derive(Clone)]
struct Careful {
    attempts: u32,
}

impl Policy<Value, Value, Failure> for Careful {
    type Future = Sleep;

    fn retry(&mut self, request: &mut Value, result: &mut Result<Value, Failure>) -> Option<Sleep> {
        let failure = result.as_ref().err()?;
        let is_safe = match failure.class() {
            Class::Ambiguous => request.get("key").is_some(),
            class => class == Class::Retryable,
        };
        self.attempts += 1;
        let backoff = Duration::from_millis(125 << self.attempts);
        (is_safe && self.attempts < 3).then(|| sleep(failure.retry_after().unwrap_or(backoff)))
    }

    fn clone_request(&mut self, request: &Value) -> Option<Value> {
        Some(request.clone())
    }
}
