//! Charges each of an agent's model calls once.
//!
//! rig shows its hooks no reply that named an unknown tool, so the agent's own model is charged
//! where it is called. The hook charges any other model that a prompt is routed to.

use std::collections::HashSet;

use parking_lot::Mutex;
use rig_core::{
    catalog::Catalog,
    completion::CompletionResponse,
    effect::EffectId,
    message::Origin,
    providers::{chatgpt, copilot, ollama, registry::ProviderId},
};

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

    /// Charges a stream that reported no usage, by the bytes of its request and of its output.
    pub(super) fn charge_unfinished(&self, origin: Option<&Origin>, sent: usize, written: usize) {
        let price = origin.and_then(listed_price).or(self.price);
        (self.meter("rig", price)).charge_unfinished(None, sent, written);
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

/// The price at which rig would have charged a whole reply.
fn listed_price(origin: &Origin) -> Option<Price> {
    // rig takes these for a subscription or a local server, whatever its catalog lists.
    let unpriced = [
        chatgpt::PROVIDER_NAME,
        copilot::PROVIDER_NAME,
        ollama::PROVIDER_NAME,
    ];
    if unpriced.contains(&origin.provider.as_str()) {
        return None;
    }
    let model = Catalog::builtin().find(ProviderId::catalog(&origin.provider)?, &origin.model)?;
    let pricing = model.pricing.as_ref()?;
    Some(Price {
        input: pricing.input,
        output: pricing.output,
    })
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
