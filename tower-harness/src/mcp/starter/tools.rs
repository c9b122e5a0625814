//! The table that a starter policy suggests for a tool.

use std::fmt;

use rmcp::model::Tool;
use toml::Value;

use super::harmless::lists;
use crate::mcp::definition;

/// A tool whose name has one of these is not taken for a read, whatever its server says.
const ACTIONS: &str = "add approve book buy cancel charge create delete deploy drop edit exec execute \
    insert kill move pay publish purge push refund remove rename reset run send set transfer update \
    upload write";

/// Last words of an argument that holds prose. `content` and `text` are not among them, since two
/// versions of a file are two actions.
const PROSE: &str = "body comment description explanation justification memo message note notes reason subject summary";

/// Beside one of these, a `body` is the content of a file or a request.
const TARGETS: &str = "endpoint file filename filepath key path uri url";

const BESIDE_RISK: &str =
    r#"if it sends or pays, it needs an identity and scope = "run" before "auto""#;

/// A working set-up may poll or click, and nothing tells which tools it does that with.
const POLLED: &str = "polled = true   # remove this to switch the loop guard on";

/// `confirm` says that the user's client asks before each call.
pub(super) fn write(
    f: &mut fmt::Formatter<'_>,
    key: &str,
    tool: &Tool,
    confirm: bool,
) -> fmt::Result {
    let first_line = tool
        .description
        .as_deref()
        .unwrap_or("")
        .trim()
        .lines()
        .next();
    if let Some(line) = first_line {
        writeln!(f, "# {}", printable(line, 98))?;
    }
    writeln!(f, "[tools.{key}]")?;

    let hints = tool.annotations.clone().unwrap_or_default();
    let says_read = hints.read_only_hint == Some(true);
    if says_read && hints.destructive_hint != Some(true) && !sounds_like_action(&tool.name) {
        writeln!(
            f,
            "effect = \"read\"   # the server says that it changes nothing"
        )?;
        match confirm {
            true => writeln!(f, "risk = \"confirm\"   # as your client's settings ask")?,
            false => writeln!(f, "risk = \"auto\"")?,
        }
        return writeln!(f, "{POLLED}");
    }
    let why = if says_read {
        "the server calls it a read, but it does not look like one"
    } else if hints.idempotent_hint == Some(true) {
        "the server says that a repeat is harmless"
    } else if hints.read_only_hint.is_none() {
        "the server does not say"
    } else {
        "the server says that it changes something"
    };
    writeln!(f, "effect = \"write\"   # {why}")?;
    writeln!(f, "risk = \"review\"    # {BESIDE_RISK}")?;
    writeln!(f, "scope = \"call\"\nidentity = \"all\"\n{POLLED}")?;

    let definition = definition(tool.name.to_string(), tool);
    let is_id = |name: &&str| *name == "id" || name.ends_with("_id") || name.ends_with("Id");
    let ids: Vec<_> = definition
        .argument_names()
        .into_iter()
        .filter(is_id)
        .collect();
    if !ids.is_empty() {
        let ids = printable(&Value::from(ids).to_string(), 200);
        writeln!(f, "# identity = {ids}   # if these say which action it is")?;
    }
    let prose = prose(tool);
    if !prose.is_empty() {
        writeln!(f, "free_text = {}", Value::from(prose))?;
    }
    Ok(())
}

/// The arguments that a model may reword and still mean the same action.
fn prose(tool: &Tool) -> Vec<&str> {
    let properties = tool.input_schema.get("properties");
    let properties = || {
        properties
            .and_then(|it| it.as_object())
            .into_iter()
            .flatten()
    };
    let ends_in = |list: &str, name: &str| words(name).last().is_some_and(|word| lists(list, word));
    let has_target = properties().any(|(name, _)| ends_in(TARGETS, name));
    let is_text = |schema: &serde_json::Value| {
        let is_constrained = ["enum", "const", "format", "pattern"]
            .iter()
            .any(|&key| schema.get(key).is_some());
        let mut variants = schema["anyOf"]
            .as_array()
            .into_iter()
            .flatten()
            .chain([schema]);
        let allows_text = |it: &serde_json::Value| match it["type"].as_array() {
            Some(types) => types.contains(&"string".into()),
            None => it["type"] == "string",
        };
        !is_constrained && variants.any(allows_text)
    };
    properties()
        .filter(|(name, schema)| ends_in(PROSE, name) && is_text(schema))
        .filter(|(name, _)| !(has_target && ends_in("body", name)))
        .map(|(name, _)| name.as_str())
        .collect()
}

/// Only the verb counts, which comes first or after the name of a service: `get_run` is a read.
fn sounds_like_action(name: &str) -> bool {
    let words = words(name);
    let mut verbs = words
        .iter()
        .take_while(|word| !lists("get list read search find show", word));
    verbs.any(|word| lists(ACTIONS, word))
}

/// The words of a name in any style, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lowercase = false;
    for c in name.chars() {
        if !c.is_alphanumeric() || (after_lowercase && c.is_uppercase()) {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase().filter(|c| c.is_alphanumeric()));
        after_lowercase = c.is_lowercase();
    }
    spaced.split_whitespace().map(Into::into).collect()
}

/// A server's text, made safe to put in a comment.
fn printable(text: &str, most: usize) -> String {
    let is_plain = |c: &char| c.escape_debug().len() == 1 || "\"'\\".contains(*c);
    text.chars().filter(is_plain).take(most).collect()
}
