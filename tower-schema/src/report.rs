//! The crate's metrics.

use tower_classify::ToolName;

pub(crate) fn refusal(tool: &ToolName, part: &'static str) {
    metrics::counter!("tool_schema_refusals_total", "tool" => tool.label(), "part" => part)
        .increment(1);
}

pub(crate) fn repair(tool: &ToolName, worked: bool) {
    let outcome = if worked { "repaired" } else { "failed" };
    metrics::counter!("tool_repairs_total", "tool" => tool.label(), "outcome" => outcome)
        .increment(1);
}
