//! What stands between the model and the network.

use std::{cell::Cell, sync::Arc};

use clap::ValueEnum;
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_classify::{Code, Failure};
use tower_harness::{Harness, ToolCall, ToolOutput};
use tower_idempotent::{ActionRecord, Ledger, Status};

use crate::{
    downstream::Request,
    ours, peers, person,
    process::{Link, Process, World},
    script::{Safety, Step, Tool},
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Stack {
    NoProtection,
    Tower,
    TowerResilience,
    TowerResilienceWithoutBreaker,
    Harness,
    HarnessWithoutBreaker,
    HarnessWithoutLedger,
    HarnessWithoutStickyDoubt,
}

impl Stack {
    pub(crate) fn name(self) -> String {
        self.to_possible_value()
            .expect("none is skipped")
            .get_name()
            .into()
    }
}

/// A stack, in a running process.
pub(crate) struct Caller {
    pub(crate) stack: Stack,
    pub(crate) process: Process,
    route: Route,
    calls: Cell<u64>,
}

enum Route {
    Harness(Harness),
    Peer(Link),
}

impl Caller {
    pub(crate) async fn start(stack: Stack, world: &Arc<World>) -> Self {
        let process = Process::start(world);
        let route = match stack {
            Stack::NoProtection => Route::Peer(process.network()),
            Stack::Tower => Route::Peer(peers::tower(process.network())),
            Stack::TowerResilience => Route::Peer(peers::tower_resilience(process.network(), true)),
            Stack::TowerResilienceWithoutBreaker => {
                Route::Peer(peers::tower_resilience(process.network(), false))
            }
            _ => Route::Harness(ours::harness(&process, stack).await),
        };
        Self {
            stack,
            process,
            route,
            calls: Cell::new(0),
        }
    }

    pub(crate) fn is_harness(&self) -> bool {
        matches!(self.route, Route::Harness(_))
    }

    pub(crate) async fn call(&self, run: u64, step: &Step, wording: u32) -> Result<Value, Failure> {
        let request = Request::of(step, wording);
        match &self.route {
            Route::Harness(harness) => {
                let mut call = ToolCall::new(step.tool.name(), json!(request.arguments))
                    .in_run(run.to_string());
                if self.stack == Stack::HarnessWithoutLedger {
                    // With a number of its own, a call meets no earlier call's record.
                    call = call.with_sequence(self.calls.replace(self.calls.get() + 1));
                }
                harness
                    .answer(call)
                    .await
                    .outcome
                    .map(ToolOutput::into_value)
            }
            Route::Peer(link) => link.clone().oneshot(self.by_hand(request, step)?).await,
        }
    }

    /// What an application does for itself without a harness: it asks the person, and makes a key
    /// that is the same for every wording and after a crash.
    fn by_hand(&self, mut request: Request, step: &Step) -> Result<Request, Failure> {
        let world = &self.process.world;
        if step.tool == Tool::Refund {
            let cents = person::decide(world, step);
            request.arguments.cents = cents.ok_or_else(|| Failure::new(Code::Denied, "no"))?;
        }
        if world.downstream.safety == Safety::Key && self.stack != Stack::NoProtection {
            request.arguments.key = Some(step.order.to_string());
        }
        Ok(request)
    }

    /// Ends a run, and gives the orders that an operator would find in its ledger, if it has one.
    pub(crate) async fn finish(&self, run: u64) -> Option<Vec<u64>> {
        let Route::Harness(harness) = &self.route else {
            return None;
        };
        let run = harness.run(run.to_string()).expect("there is room for it");
        run.finish().await;
        let ledger = Ledger::new(self.process.world.store.clone());
        let page = ledger
            .in_run(run.id(), None, 1000)
            .await
            .expect("this store has no faults");
        let order = |record: &ActionRecord| {
            serde_json::from_str::<Value>(record.identity()[0].get()).ok()?["order"].as_u64()
        };
        Some(
            page.records
                .iter()
                .filter(|record| record.status() != Status::NotDone)
                .filter_map(order)
                .collect(),
        )
    }
}
