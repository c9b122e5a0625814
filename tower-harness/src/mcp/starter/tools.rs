//! The table that a starter policy suggests for a tool.

use std::fmt;

use rmcp::model::Tool;
use toml::Value;
use tower_schema::Schema;

use crate::mcp::definition;

/// A tool whose name has one of these is not taken for a read, whatever its server says.
const ACTIONS: &str = "add approve book buy cancel charge create delete deploy drop edit exec execute \
    insert kill move pay publish purge push refund remove rename reset run send set transfer update \
    upload write";

const FREE_TEXT: [&str; 5] = ["reason", "note", "notes", "memo", "justification"];

pub(super) fn write(f: &mut fmt::Formatter<'_>, key: &str, tool: &Tool) -> fmt::Result {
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
    let mut schemas = [&tool.input_schema].into_iter().chain(&tool.output_schema);
    if schemas.any(|schema| Schema::new((**schema).clone().into()).is_err()) {
        let name = printable(key, 200);
        return writeln!(
            f,
            "# {name} has an invalid schema, and is withheld from clients."
        );
    }
    writeln!(f, "[tools.{key}]")?;

    let hints = tool.annotations.clone().unwrap_or_default();
    let says_read = hints.read_only_hint == Some(true);
    if says_read && hints.destructive_hint != Some(true) && !sounds_like_action(&tool.name) {
        return writeln!(
            f,
            "effect = \"read\"   # the server says that it changes nothing\nrisk = \"auto\""
        );
    }
    let why = if says_read {
        "the server calls it a read, but it does not look like one; if it is, drop `identity`"
    } else if hints.idempotent_hint == Some(true) {
        "the server says that a repeat is harmless; if so, use \"idempotent\" and drop `identity`"
    } else if hints.read_only_hint.is_none() {
        "the server does not say; if it changes nothing, use \"read\" and drop `identity`"
    } else {
        "the server says that it changes something"
    };
    writeln!(f, "effect = \"write\"   # {why}")?;
    writeln!(f, "risk = \"review\"    # or \"confirm\", or \"auto\"")?;
    writeln!(f, "identity = \"all\"")?;

    let definition = definition(tool.name.to_string(), tool);
    let arguments = definition.argument_names();
    let those = |fits: fn(&str) -> bool| {
        let names: Vec<_> = arguments
            .iter()
            .copied()
            .filter(|name| fits(name))
            .collect();
        (!names.is_empty()).then(|| printable(&Value::from(names).to_string(), 200))
    };
    if let Some(ids) = those(|name| name == "id" || name.ends_with("_id") || name.ends_with("Id")) {
        writeln!(
            f,
            "# identity = {ids}   # better, if these say which action it is"
        )?;
    }
    if let Some(texts) = those(|name| FREE_TEXT.contains(&name)) {
        writeln!(
            f,
            "# free_text = {texts}   # if a rewording is the same action"
        )?;
    }
    Ok(())
}

/// Only the verb counts, which comes first or after the name of a service: `get_run` is a read.
fn sounds_like_action(name: &str) -> bool {
    let mut spaced = String::new();
    let mut after_lowercase = false;
    for c in name.chars() {
        if !c.is_alphanumeric() || (after_lowercase && c.is_uppercase()) {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase().filter(|c| c.is_alphanumeric()));
        after_lowercase = c.is_lowercase();
    }
    let looks = |word: &&str| ["get", "list", "read", "search", "find", "show"].contains(word);
    let mut verbs = spaced.split_whitespace().take_while(|word| !looks(word));
    verbs.any(|word| ACTIONS.split_whitespace().any(|action| action == word))
}

/// A server's text, made safe to put in a comment.
fn printable(text: &str, most: usize) -> String {
    let is_plain = |c: &char| c.escape_debug().len() == 1 || "\"'\\".contains(*c);
    text.chars().filter(is_plain).take(most).collect()
}
