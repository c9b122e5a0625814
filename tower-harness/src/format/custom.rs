//! OpenAI's custom tools, which take text in place of JSON arguments.

/// The argument that holds a call's text.
pub(super) const ARGUMENT: &str = "input";

/// Responses refuses a result of another type than its call. The id is all that a result keeps of
/// its call, so the id tells the type. This mark never goes on the wire.
const MARK: &str = "custom_tool_call:";

pub(super) fn marked(id: &str) -> String {
    format!("{MARK}{id}")
}

/// The provider's own id, and whether it is that of a custom call.
pub(super) fn unmarked(id: Option<&str>) -> (Option<&str>, bool) {
    let custom = id.and_then(|id| id.strip_prefix(MARK));
    (custom.or(id), custom.is_some())
}
