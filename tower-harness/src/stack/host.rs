//! The layer for a call that has a [`Host`](crate::Host).

use std::sync::Arc;

use serde_json::Value;
use tower_schema::Schema;

use super::stage::StageLayer;
use crate::{
    Code, Effect, Failure, Tool, ToolError, ToolOutput,
    call::CallResult,
    tool::{Classifier, Spec},
};

/// Waits for an attempt that its deadline could not stop, and answers with what that gives.
pub(super) fn late_result(tool: &Tool, spec: &Spec) -> StageLayer {
    let judge = Arc::new(Judge {
        classifier: Classifier::new(tool, &spec.policy),
        schema: spec.result.clone(),
        effect: spec.policy.effect_of_retry(),
    });
    StageLayer::from_fn(move |call, next| {
        let (host, judge) = (call.parts.context.host.clone(), judge.clone());
        let sent = next.send(call);
        async move {
            let mut outcome = sent.await;
            let Some(host) = host else {
                return outcome;
            };
            let late = outcome.as_ref().err().and_then(|it| host.late_result(it));
            if let Some(late) = late
                && let Some(result) = late.await
            {
                tracing::debug!(is_ok = result.is_ok(), "an attempt ended after its time");
                outcome = judge.outcome_of(result);
            }
            outcome.map(|output| ToolOutput {
                is_description: host.gave_description(),
                ..output
            })
        }
    })
}

/// Does for a late result what the layers below would have done.
struct Judge {
    classifier: Classifier,
    schema: Option<Schema>,
    effect: Effect,
}

impl Judge {
    fn outcome_of(&self, result: Result<Value, ToolError>) -> CallResult {
        let value = result.map_err(|error| match self.classifier.classify(error) {
            // Only such a call is retried after a doubt, so an earlier attempt may have left one.
            failure if self.effect == Effect::Idempotent => failure.after_effect(),
            failure if self.effect == Effect::Read => super::sender::without_doubt(failure),
            failure => failure,
        })?;
        match self.schema.as_ref().map(|schema| schema.check(&value)) {
            Some(Err(invalid)) => Err(Failure::new(Code::InvalidResult, invalid.to_string())),
            _ => Ok(ToolOutput::new(value)),
        }
    }
}
