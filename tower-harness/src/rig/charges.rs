//! Charges each of an agent's model calls once.
//!
//! rig shows its hooks no reply that named an unknown tool, so the agent's own model is charged
//! where it is called. The hook charges any other model that a prompt is routed to.

use std::collections::HashSet;

use parking_lot::Mutex;
use rig_core::{completion::CompletionResponse, effect::EffectId};

use crate::{
    Failure, Run,
    format::{Reply, Usage},
    model::meter::{Meter, Price},
};

pub(super) struct Charges {
    pub(super) run: Run,
    /// The price of the agent's own model.
    price: Option<Price>,
    /// The calls that are charged, and that the hook has yet to see.
    charged: Mutex<HashSet<EffectId>>,
}

impl Charges {
    pub(super) fn new(run: Run, price: Option<Price>) -> Self {
        let charged = Mutex::default();
        Self {
            run,
            price,
            charged,
        }
    }

    pub(super) fn charge(&self, call: EffectId, reply: &CompletionResponse) -> Result<(), Failure> {
        self.charged.lock().insert(call);
        self.charge_at(self.price, reply)
    }

    pub(super) fn charge_unless_charged(
        &self,
        call: EffectId,
        reply: &CompletionResponse,
    ) -> Result<(), Failure> {
        if self.charged.lock().remove(&call) {
            return Ok(());
        }
        self.charge_at(None, reply)
    }

    /// Charges a stream that broke off, by the bytes of its request and of its output.
    pub(super) fn charge_unfinished(&self, sent: usize, written: usize) {
        (self.meter("rig", self.price)).charge_unfinished(None, sent, written);
    }

    fn charge_at(&self, price: Option<Price>, reply: &CompletionResponse) -> Result<(), Failure> {
        let meter = self.meter(reply.model().unwrap_or(reply.provider()), price);
        let mut used = Reply::default();
        used.usage = usage(reply);
        meter.charge_reply(used).map(drop)
    }

    fn meter(&self, model: &str, price: Option<Price>) -> Meter {
        let (run, model) = (self.run.clone(), model.into());
        Meter { run, model, price }
    }
}

fn usage(reply: &CompletionResponse) -> Option<Usage> {
    let used = reply.usage;
    let input = used.input_tokens.unwrap_or(0);
    let rest = used.total_tokens.map(|total| total.saturating_sub(input));
    used.is_reported().then(|| Usage {
        cost: used.cost.map(|cost| cost.total),
        ..Usage::new(input, used.output_tokens.or(rest).unwrap_or(0))
    })
}
