//! The order of each tool's layers. The other files here each make one or two of them.
//!
//! Time reaches the layers only as the ambient deadline. No limit of the harness lies outside a
//! gate, so only the caller's own deadline ends a wait for a person.

mod approval;
mod cap;
mod fallback;
mod guard;
mod host;
mod ledger;
mod log;
pub(crate) mod next_step;
mod queue;
mod resources;
mod risk;
mod sender;
mod stage;
mod status_check;
mod step;
mod time;
mod toolbox;

use std::{collections::HashMap, future::ready, sync::Arc};

use tower::ServiceBuilder;

use self::sender::Sender;
pub(crate) use self::{
    guard::refuse,
    resources::Resources,
    stage::Stage,
    step::{NotedCall, Reversal},
    toolbox::Toolbox,
};
use crate::{Failure, Invocation, tool::Spec};

/// Makes the stacks of tools that the policy has been checked against.
struct Stacks<'a> {
    shared: &'a Resources,
    /// Each tool under the layers of `sender.rs`, where every stack ends.
    senders: HashMap<Arc<str>, Sender>,
}

impl Stacks<'_> {
    fn read(&self, tool: &Arc<Spec>) -> Stage {
        ServiceBuilder::new()
            .layer(guard::observe())
            .layer(next_step::layer(tool))
            // Outside the schema, so that a malformed call uses a step.
            .layer(self.loop_guard(tool))
            .layer(guard::argument_schema(tool))
            // Outside the gate, so each fallback passes a gate of its own.
            .layer(self.cache_and_fallbacks(tool))
            .layer(self.approval(tool))
            .service(self.attempts(tool))
    }

    fn write(&self, tool: &Arc<Spec>) -> Stage {
        let has_identity = tool.keys.is_some();
        let is_recorded = move |call: &Invocation| has_identity || call.is_step();
        let is_unrecorded = move |call: &Invocation| !is_recorded(call);
        ServiceBuilder::new()
            .layer(guard::observe())
            .layer(next_step::layer(tool))
            .layer(self.loop_guard(tool))
            // A person never sees invalid arguments.
            .layer(guard::argument_schema(tool))
            .layer(ledger::time_to_recover(tool).when(has_identity && !tool.is_gated()))
            .layer(self.note_success(tool))
            .layer(ledger::identity(tool))
            .layer(log::run_log(tool).when(has_identity))
            // Nobody is asked about an action that is done or running.
            .layer(self.ledger_look_up(tool).only_for(is_recorded))
            .layer(self.check_cap(tool).only_for(is_unrecorded))
            .layer(self.approval(tool))
            // With no record to ask, the log must not take a wait for a person for a doubt.
            .layer(log::run_log(tool).when(!has_identity))
            // No claim is held while a person thinks.
            .layer(self.ledger_claim(tool).only_for(is_recorded))
            .layer(self.count_call(tool).only_for(is_unrecorded))
            .layer(self.reopening(tool).only_for(is_unrecorded))
            // Inside the claim, so that a rollback finds each step that was sent.
            .layer(step::saga_step(tool).only_for(|call| call.is_step()))
            // A second sender runs under the same approval and claim.
            .layer(self.write_fallbacks(tool))
            .service(self.attempts(tool))
    }

    /// A rollback's call of `tool`. It uses none of the run's budgets.
    fn undo(&self, tool: &Arc<Spec>) -> Stage {
        ServiceBuilder::new()
            .layer(self.ledger_look_up(tool))
            .layer(self.approval(tool))
            .layer(self.ledger_claim(tool))
            .service(self.attempts(tool))
    }

    /// A call that goes as far as the gate of `tool`, and is never sent. It uses no step.
    fn ask(&self, tool: &Arc<Spec>) -> Stage {
        let unsent = || Failure::retryable("the call was only asked about").never_sent();
        ServiceBuilder::new()
            .layer(guard::argument_schema(tool))
            .layer(ledger::identity(tool))
            .layer(self.ledger_look_up(tool).when(tool.keys.is_some()))
            .layer(self.approval(tool))
            // The gate then gives back an approval that it has taken.
            .service(Stage::from_fn(move |_| ready(Err(unsent()))))
    }

    fn attempts(&self, tool: &Spec) -> Stage {
        self.senders[&tool.name].stage.clone()
    }
}
