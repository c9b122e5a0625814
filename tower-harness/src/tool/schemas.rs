//! Compiles a tool's schemas: ours in full, and someone else's as far as they are understood.

use serde_json::Value;
use tower_classify::warning::WarningLimit;
use tower_schema::{Limits, Schema};

/// What a tool has already done must not fail for its size.
pub(crate) const RESULT_LIMITS: Limits = Limits::new().max_bytes(usize::MAX).max_depth(127);

/// `part` says which of the tool's schemas it is.
pub(crate) fn foreign_schema(tool: &str, part: &str, json: Value, check_formats: bool) -> Schema {
    let schema = match check_formats {
        true => Schema::foreign_with_formats(json),
        false => Schema::foreign(json),
    };
    let keywords = schema.ignored();
    // A server can change its tools without end.
    static WARNINGS: WarningLimit = WarningLimit::per_minute(100);
    if !keywords.is_empty()
        && let Some(suppressed) = WARNINGS.admit()
    {
        tracing::warn!(
            tool,
            ?keywords,
            suppressed,
            "not all of the schema of its {part} can be checked"
        );
    }
    schema
}
