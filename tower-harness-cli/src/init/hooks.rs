//! The hooks that can refuse a call to a server.
//!
//! A hook's program is told the server's name, and may go by it even if its matcher does not.

use serde_json::Value;

use super::config::members;

/// The events that come before a call, as the clients name them.
const EVENTS: [&str; 4] = [
    "PreToolUse",
    "PermissionRequest",
    "BeforeTool",
    "beforeMCPExecution",
];

/// The first event with a hook that may be run for a tool whose name starts with one of `prefixes`.
pub(super) fn guarding<'a>(settings: &'a Value, prefixes: &[String]) -> Option<&'a str> {
    let guards = |hook: &Value| {
        let matcher = hook["matcher"].as_str().unwrap_or_default();
        prefixes.iter().any(|prefix| may_match(matcher, prefix))
    };
    members(&settings["hooks"])
        .filter(|(event, _)| EVENTS.iter().any(|it| it.eq_ignore_ascii_case(event)))
        .find(|(_, hooks)| hooks.as_array().into_iter().flatten().any(guards))
        .map(|(event, _)| event.as_str())
}

/// Whether a match of the regular expression may start within `prefix`. One that starts later is
/// about the tool's own name, which the gateway keeps.
///
/// The clients' dialects differ, so this goes by the text that each alternative must start with,
/// and errs toward yes.
fn may_match(matcher: &str, prefix: &str) -> bool {
    let has_optional_group = [")?", ")*", "){"].iter().any(|it| matcher.contains(it));
    has_optional_group
        || matcher.replace("(?:", "(").split('|').any(|alternative| {
            let text = alternative.trim().trim_start_matches(['^', '(']);
            let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"_-:".contains(c));
            let (mut head, rest) = text.split_at(end.unwrap_or(text.len()));
            if rest.starts_with(['?', '*', '{']) {
                head = &head[..head.len().saturating_sub(1)];
            }
            let mut tails = prefix.char_indices().map(|(at, _)| &prefix[at..]);
            tails.any(|tail| tail.starts_with(head) || head.starts_with(tail))
        })
}
