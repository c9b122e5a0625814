//! What a model's attempts cost the run.

use std::sync::Arc;

use serde::Serialize;

use crate::{
    Code, Failure, Run,
    format::{Reply, Usage},
};

/// The providers' rule of thumb, for English and for code.
const BYTES_PER_TOKEN: usize = 4;

/// A longer run of base64 is a picture or a file, which costs far fewer tokens than text would.
const LONGEST_WORD: usize = 4096;

/// What a million tokens cost.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Price {
    pub(crate) input: f64,
    pub(crate) output: f64,
}

impl Price {
    #[track_caller]
    pub(crate) fn new(input: f64, output: f64) -> Self {
        let is_price = |price: f64| price.is_finite() && price >= 0.0;
        assert!(
            is_price(input) && is_price(output),
            "a price must be zero or more"
        );
        Self { input, output }
    }
}

/// Charges one model's use to one run.
#[derive(Clone)]
pub(crate) struct Meter {
    pub(crate) run: Run,
    pub(crate) model: Arc<str>,
    pub(crate) price: Option<Price>,
}

impl Meter {
    /// Whether the run has a budget of tokens or of cost.
    pub(super) fn needs_usage(&self) -> bool {
        let budget = &self.run.harness().policy().run;
        budget.max_tokens.is_some() || budget.max_cost.is_some()
    }

    /// Charges a reply. A budget that cannot be kept is a failure, not a silent pass.
    pub(crate) fn charge_reply(&self, mut reply: Reply) -> Result<Reply, Failure> {
        reply.usage = reply.usage.map(|usage| self.charge(usage));
        let (model, budget) = (&self.model, &self.run.harness().policy().run);
        let cause = match reply.usage {
            None if self.needs_usage() => "reports no usage",
            Some(usage) if usage.cost.is_none() && budget.max_cost.is_some() => {
                "reports no cost and has no `price`"
            }
            _ => return Ok(reply),
        };
        let message =
            format!("the run's budget cannot be kept, because the model `{model}` {cause}");
        Err(Failure::new(Code::BudgetExceeded, message))
    }

    /// Charges a stream with no final usage, after `sent` bytes of request and `written` of output.
    ///
    /// A count of the input is final once it is reported. A count of the output lags behind.
    pub(crate) fn charge_unfinished(&self, reported: Option<Usage>, sent: usize, written: usize) {
        let tokens = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        let mut usage = reported.unwrap_or_default();
        if usage.input_tokens == 0 {
            usage.input_tokens = tokens(sent);
        }
        usage.output_tokens = usage.output_tokens.max(tokens(written));
        let usage = self.charge(usage);
        tracing::debug!(model = %self.model, ?usage, "charged a stream with no final usage");
    }

    fn charge(&self, mut usage: Usage) -> Usage {
        let (input, output) = (usage.input_tokens as f64, usage.output_tokens as f64);
        let priced = (self.price).map(|price| (input * price.input + output * price.output) / 1e6);
        usage.cost = usage.cost.or(priced);
        self.run.charge(usage.tokens(), usage.cost.unwrap_or(0.0));
        usage
    }
}

/// The bytes of a request that count towards an estimate of its tokens.
pub(crate) fn size_of_request(request: &impl Serialize) -> usize {
    let json = serde_json::to_vec(request).unwrap_or_default();
    let ends_word = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"+/-_".contains(byte);
    let words = json.split_inclusive(ends_word);
    words.map(|word| word.len().min(LONGEST_WORD)).sum()
}
