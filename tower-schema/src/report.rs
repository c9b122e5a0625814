//! The crate's metrics and log lines. Faults quote the value, so only their number is logged.

use tower_classify::ToolName;
use tracing::debug;

use crate::{Invalid, OutputError};

pub(crate) fn refusal(tool: &ToolName, part: &'static str, invalid: &Invalid) {
    let (faults, too_large) = (invalid.faults().len(), invalid.is_too_large());
    debug!(%tool, part, faults, too_large, "refused: not valid");
    count_refusal(tool, part);
}

pub(crate) fn output_refusal(tool: &ToolName, error: &OutputError) {
    let reason = match error {
        OutputError::Invalid(invalid) | OutputError::Unrepaired { first: invalid, .. } => {
            return refusal(tool, "output", invalid);
        }
        OutputError::CutOff => "cut off",
        OutputError::Refused => "the model would not answer",
    };
    debug!(%tool, part = "output", "refused: {reason}");
    count_refusal(tool, "output");
}

pub(crate) fn coercion(tool: &ToolName, part: &'static str) {
    debug!(%tool, part, "coerced to fit the schema");
}

pub(crate) fn repair(tool: &ToolName, worked: bool) {
    let outcome = if worked { "repaired" } else { "failed" };
    debug!(%tool, outcome, "asked the model to repair its output");
    metrics::counter!("tool_repairs_total", "tool" => tool.label(), "outcome" => outcome)
        .increment(1);
}

fn count_refusal(tool: &ToolName, part: &'static str) {
    metrics::counter!("tool_schema_refusals_total", "tool" => tool.label(), "part" => part)
        .increment(1);
}
