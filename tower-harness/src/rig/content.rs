//! A rig tool's output as the JSON that a harness records, and back.

use rig_core::{message::ToolResultContent, tool::ToolOutput as RigOutput};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ToolOutput;

/// The member that holds an output of several blocks, or with an image. Records have it.
const BLOCKS: &str = "tower-harness/rig-content";

pub(super) fn to_value(output: &RigOutput) -> Value {
    let text = output.as_text().map(Value::from);
    let plain = text.or_else(|| output.as_json().cloned());
    plain.unwrap_or_else(|| json!({BLOCKS: output}))
}

/// The notes and then the blocks, if the value holds blocks.
pub(super) fn blocks(output: &ToolOutput) -> Option<RigOutput> {
    let blocks = Vec::deserialize(output.value().get(BLOCKS)?).ok()?;
    let notes = output.notes().map(ToolResultContent::text);
    RigOutput::content(notes.chain(blocks).collect()).ok()
}
