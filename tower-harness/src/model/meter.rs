use crate::{Code, Failure, Run, format::Reply};

/// What a million tokens cost.
#[derive(Clone, Copy, Debug)]
pub(super) struct Price {
    pub(super) input: f64,
    pub(super) output: f64,
}

/// Charges a reply to the run. A budget that cannot be kept is a failure, not a silent pass.
pub(super) fn charge(
    run: &Run,
    model: &str,
    price: Option<Price>,
    mut reply: Reply,
) -> Result<Reply, Failure> {
    if let Some(usage) = &mut reply.usage {
        let (input, output) = (usage.input_tokens as f64, usage.output_tokens as f64);
        let priced = price.map(|price| (input * price.input + output * price.output) / 1e6);
        usage.cost = usage.cost.or(priced);
        run.charge(usage.tokens(), usage.cost.unwrap_or(0.0));
    }
    let budget = &run.harness().policy().run;
    let cause = match reply.usage {
        None if budget.max_tokens.is_some() || budget.max_cost.is_some() => "reports no usage",
        Some(usage) if usage.cost.is_none() && budget.max_cost.is_some() => {
            "reports no cost and has no `price`"
        }
        _ => return Ok(reply),
    };
    let message = format!("the run's budget cannot be kept, because the model `{model}` {cause}");
    Err(Failure::new(Code::BudgetExceeded, message))
}
