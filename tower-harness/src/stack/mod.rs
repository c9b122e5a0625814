//! Puts each tool's layers in order. Outermost first:
//!
//! observe → loop guard → argument schema → degrade (reads) → ledger look-up → approval →
//! ledger claim → degrade (writes) → run and tool deadline → retry → breaker → limits →
//! attempt deadline → result schema → classify → tool

mod durable;
mod fallback;
mod front;
mod gate;
mod ledger;
mod rate;
mod sender;
mod stage;
mod time;

use std::{collections::HashMap, future::ready, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tower_approval::Risk;

use self::ledger::Claim;
pub(crate) use self::{
    durable::{Noted, Reversal},
    front::refuse,
    sender::Memory,
    stage::{Outcome, OutcomeFuture, Stage},
};
use crate::{Effect, Invocation, Tool, harness::Shared, spec::Spec};

/// A tool with all of its layers.
pub(crate) struct Stack {
    pub(crate) spec: Arc<Spec>,
    pub(crate) memory: Memory,
    pub(crate) front: Stage,
    /// Absent for a read.
    pub(crate) reversal: Option<Reversal>,
}

/// A way in to a tool for another tool's stack: as its fallback, or its status check.
#[derive(Clone)]
struct Sender {
    spec: Arc<Spec>,
    stage: Stage,
    payload: crate::tool::Payload,
}

impl Sender {
    /// Sends a call that was made for another tool, if this one's schema accepts it.
    fn send_checked(&self, mut call: Invocation) -> OutcomeFuture {
        if let Err(invalid) = self.spec.arguments.check(call.arguments()) {
            return ready(Err(invalid.into())).boxed();
        }
        call.parts_mut().name = self.spec.name.clone();
        self.stage.send(call)
    }
}

/// Builds the stacks of tools that the policy has been checked against.
pub(crate) fn assemble(tools: Vec<(Tool, Arc<Spec>, Memory)>, shared: &Shared) -> Vec<Stack> {
    let senders: HashMap<_, _> = tools
        .iter()
        .map(|(tool, spec, memory)| {
            let stage = sender::sender(tool, spec, memory);
            (
                spec.name.clone(),
                Sender {
                    spec: spec.clone(),
                    stage,
                    payload: tool.payload,
                },
            )
        })
        .collect();
    let has_cache = shared
        .policy
        .tools
        .values()
        .any(|tool| tool.stale_for.is_some());
    let assembler = Assembler {
        senders,
        shared,
        has_cache,
    };
    let stack = |(_, spec, memory): (Tool, Arc<Spec>, Memory)| {
        let (stage, reversal) = match spec.policy.effect {
            Effect::Read => (assembler.read(&spec, &memory), None),
            _ => {
                let (stage, reversal) = assembler.write(&spec);
                (stage, Some(reversal))
            }
        };
        Stack {
            front: stage.guarded(&spec, &shared.guard),
            spec,
            memory,
            reversal,
        }
    };
    tools.into_iter().map(stack).collect()
}

struct Assembler<'a> {
    senders: HashMap<Arc<str>, Sender>,
    shared: &'a Shared,
    has_cache: bool,
}

impl Assembler<'_> {
    fn read(&self, spec: &Spec, memory: &Memory) -> Stage {
        // These tiers lie outside the gate, so each passes a gate of its own.
        let gated = |name: &str| {
            let sender = self.senders[name].clone();
            Sender {
                stage: self.gated(sender.stage, &sender.spec),
                ..sender
            }
        };
        let live = gated(&spec.name).stage;
        if memory.cache.is_none() && spec.policy.fallback.is_empty() {
            return live;
        }
        let fallbacks: Vec<_> = spec
            .policy
            .fallback
            .iter()
            .map(|name| gated(name))
            .collect();
        let is_gated = |spec: &Spec| spec.policy.risk != Risk::Auto;
        let asks_a_person = is_gated(spec) || fallbacks.iter().any(|tier| is_gated(&tier.spec));
        let stage = live.degrading(spec, memory.cache.as_ref(), fallbacks);
        // A tier's share of the run's time would end a wait for a person, and let the next tier answer.
        if asks_a_person {
            return stage;
        }
        stage.waiting_at_most(Duration::MAX)
    }

    fn write(&self, spec: &Arc<Spec>) -> (Stage, Reversal) {
        let (Shared { ledger, policy, .. }, tool) = (self.shared, &spec.policy);
        let sender = |name: &String| self.senders[name.as_str()].clone();
        let mut stage = self.senders[&spec.name].stage.clone();
        if !tool.fallback.is_empty() {
            stage = stage.degrading(spec, None, tool.fallback.iter().map(sender).collect());
        }
        let claim = self.claim(stage.clone().journaled(spec, ledger), spec);
        let reversal = self.reversal(spec, claim.clone());
        let Some(roles) = &spec.roles else {
            let name = &spec.definition.name;
            if policy
                .tools
                .values()
                .any(|other| other.reopened_by.contains(name))
            {
                stage = stage.reopening(ledger);
            }
            stage = stage.unless_durable(Stage::claimed(claim, spec));
            return (
                self.gated(stage.reported(spec, self.has_cache), spec),
                reversal,
            );
        };
        let stage = self.once_approved(claim, spec);
        (
            stage.reported(spec, self.has_cache).identified(roles),
            reversal,
        )
    }

    fn claim(&self, stage: Stage, spec: &Arc<Spec>) -> Claim {
        let checker = spec.policy.status_check.as_deref();
        let checker = checker.map(|name| &self.senders[name]);
        stage.claim(spec, &self.shared.ledger, checker)
    }

    fn once_approved(&self, claim: Claim, spec: &Arc<Spec>) -> Stage {
        let stage = Stage::claimed(claim, spec);
        // With no gate to keep it from, the claim is the look-up.
        if spec.policy.risk == Risk::Auto {
            return stage;
        }
        self.gated(stage, spec)
            .noting_time_left()
            .looked_up(spec, &self.shared.ledger)
            .waiting_at_most(spec.policy.time_budget())
    }

    fn gated(&self, stage: Stage, spec: &Arc<Spec>) -> Stage {
        stage.gated(spec, &self.shared.approvals, &self.shared.policy.approval)
    }
}
