//! Arguments as labelled fields.

use std::borrow::Cow;

use serde_json::{Map, Value, value::RawValue};
use tower_classify::text::shorten;

use super::{markup::Markup, operating};
use crate::proposal::{is_cut, summary_of};

/// A deeper or longer value is shown as JSON, which is many times smaller than its markup.
const MAX_DEPTH: usize = 4;
const MAX_PARTS: usize = 500;
const PREVIEW_FIELDS: usize = 6;
const PREVIEW_CHARS: usize = 140;

/// All of `arguments`.
pub(super) fn all(arguments: &Value) -> Markup {
    let mut markup = Markup::default();
    value(&mut markup, arguments, 0);
    markup
}

/// All of an edit, with each value that it replaced.
pub(super) fn changes(original: &Value, edit: &Value) -> Markup {
    let (Value::Object(old), Value::Object(new)) = (original, edit) else {
        return all(edit);
    };
    let mut markup = Markup::default();
    markup.tag(r#"<dl class="fields">"#);
    let removed = old.keys().filter(|name| !new.contains_key(*name));
    for name in new.keys().chain(removed) {
        markup.tag("<div><dt>").line(name).tag("</dt><dd>");
        let (old, new) = (old.get(name), new.get(name));
        let parts = match old == new {
            true => [("", None, ""), ("", new, "")],
            false => [("<del>", old, "</del> "), ("<ins>", new, "</ins>")],
        };
        for (open, part, close) in parts {
            if let Some(part) = part {
                value(markup.tag(open), part, 1);
                markup.tag(close);
            }
        }
        markup.tag("</dd></div>");
    }
    markup.tag("</dl>");
    markup
}

/// For a list: all of `arguments` if a summary would hold them, and otherwise their start.
pub(super) fn preview(arguments: &Value) -> Markup {
    let summary = summary_of(arguments);
    let members = match arguments {
        _ if !is_cut(&summary) => return all(arguments),
        Value::Object(members) => members,
        _ => return all(&summary.into()),
    };
    // A long text must not hide an amount.
    let mut members: Vec<_> = members.iter().collect();
    members.sort_by_cached_key(|(name, value)| name.len() + value.to_string().len());
    let cut = |text: &str| match shorten(text, PREVIEW_CHARS) {
        Cow::Owned(start) => Some(start),
        Cow::Borrowed(_) => None,
    };
    let start = |(name, value): (&String, &Value)| {
        let short = match value {
            Value::String(text) => cut(text),
            other => cut(&other.to_string()),
        };
        let name = shorten(name, PREVIEW_CHARS).into_owned();
        (name, short.map_or_else(|| value.clone(), Value::from))
    };
    let shown: Map<_, _> = members
        .into_iter()
        .take(PREVIEW_FIELDS)
        .map(start)
        .collect();
    all(&shown.into())
}

/// The fields that say which action a ledger's record is about.
pub(super) fn identity(parts: &[Box<RawValue>]) -> Markup {
    preview(&operating::identity(parts))
}

fn value(markup: &mut Markup, it: &Value, depth: usize) {
    let is_small = |parts| depth < MAX_DEPTH && (1..=MAX_PARTS).contains(&parts);
    match it {
        Value::String(text) if is_unmistakable(text) => markup.lines(text),
        Value::Object(members) if is_small(members.len()) => {
            markup.tag(r#"<dl class="fields">"#);
            // Prose comes last, so that a mail's body does not push its addresses out of sight.
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(_, member)| member.as_str().is_some_and(is_prose));
            for (name, member) in members {
                markup.tag("<div><dt>").line(name).tag("</dt><dd>");
                value(markup, member, depth + 1);
                markup.tag("</dd></div>");
            }
            markup.tag("</dl>")
        }
        Value::Array(items) if is_small(items.len()) => {
            markup.tag("<ol>");
            for item in items {
                value(markup.tag("<li>"), item, depth + 1);
                markup.tag("</li>");
            }
            markup.tag("</ol>")
        }
        other => markup.tag("<code>").json(&other.to_string()).tag("</code>"),
    };
}

fn is_prose(text: &str) -> bool {
    text.len() > PREVIEW_CHARS || text.contains('\n')
}

/// Text gets its quotes where it could pass for a number or the like, or for other text.
fn is_unmistakable(text: &str) -> bool {
    let is_padded = text.starts_with(' ') || text.ends_with(' ');
    let is_json = matches!(text, "null" | "true" | "false" | "[]" | "{}")
        || text.starts_with('"')
        || text.parse::<serde_json::Number>().is_ok();
    !text.trim().is_empty() && (text.contains('\n') || !is_padded && !is_json)
}
