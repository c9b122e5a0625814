//! Reads JSON files, with errors that give the file, the line and the cause.

use std::{collections::HashMap, fmt::Display, fs, io, path::Path};

use anyhow::{Context, Error, Result, anyhow};
use serde_json::{Value, value::RawValue};
use tower_harness::{ToolDefinition, approval::printable, format, model::Schema};

const BYTE_ORDER_MARK: char = '\u{feff}';

pub(crate) fn error_at(file: &Path, line: usize, cause: impl Display) -> Error {
    anyhow!(
        "{}, line {line}: {}",
        file.display(),
        printable(&cause.to_string())
    )
}

pub(crate) fn without_mark(text: &str) -> &str {
    text.trim_start_matches(BYTE_ORDER_MARK)
}

/// Reads UTF-8, or the UTF-16 that Windows PowerShell writes.
pub(crate) fn read_text(file: &Path) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(&fs::read(file)?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8; save it as that")),
    }
}

/// Parses `text`, which starts at `first_line` of `file`.
pub(crate) fn parse(file: &Path, first_line: usize, text: &str) -> Result<Value> {
    serde_json::from_str(text).map_err(|error| {
        let whole = error.to_string();
        let cause = whole
            .rsplit_once(" at line ")
            .map_or(&*whole, |(cause, _)| cause);
        let line = first_line + error.line().saturating_sub(1);
        let column = error.column();
        error_at(
            file,
            line,
            format_args!("not valid JSON at column {column}: {cause}"),
        )
    })
}

/// A list of tools in the shape of any provider, or of MCP.
pub(crate) struct ToolsFile<'a> {
    path: &'a Path,
    text: String,
    pub(crate) tools: Vec<ToolDefinition>,
}

impl<'a> ToolsFile<'a> {
    pub(crate) fn read(path: &'a Path) -> Result<Self> {
        let text = read_text(path)
            .with_context(|| format!("{}: cannot read the tools", path.display()))?;
        let tools = format::definitions(&parse(path, 1, &text)?)
            .map_err(|error| error_at(path, line_of(&text, error.pointer()), &error))?;
        Ok(Self { path, text, tools })
    }

    /// For when a harness does not build. It checks the schemas too, but can only point at the policy.
    pub(crate) fn check_schemas(&self) -> Result<()> {
        for tool in self.tools.iter().filter(|tool| !tool.is_foreign) {
            let schemas = [
                ("arguments", Some(&tool.parameters)),
                ("result", tool.result.as_ref()),
            ];
            for (part, schema) in schemas {
                if let Some(Err(error)) = schema.cloned().map(Schema::new) {
                    let cause = format!("for the {part} of {:?}, {error}", tool.name);
                    return Err(error_at(
                        self.path,
                        line_naming(&self.text, &tool.name),
                        cause,
                    ));
                }
            }
        }
        Ok(())
    }
}

/// The first line that has `"name": name`.
fn line_naming(text: &str, name: &str) -> usize {
    let quoted = Value::from(name).to_string();
    let mut offsets = text
        .match_indices(r#""name""#)
        .map(|(at, key)| at + key.len());
    let is_named = |&at: &usize| {
        text[at..]
            .trim_start_matches([':', ' ', '\t', '\r', '\n'])
            .starts_with(&quoted)
    };
    line_at(text, offsets.find(is_named).unwrap_or(0))
}

/// The line of the value at `pointer`, or of as much of the way as is written.
fn line_of(text: &str, pointer: &str) -> usize {
    let mut found = text.trim_start();
    for key in pointer.split('/').skip(1) {
        let Some(inner) = child(found, key) else {
            break;
        };
        found = inner.get();
    }
    line_at(text, found.as_ptr().addr() - text.as_ptr().addr())
}

pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    1 + text
        .bytes()
        .take(offset)
        .filter(|&byte| byte == b'\n')
        .count()
}

fn child<'a>(json: &'a str, key: &str) -> Option<&'a RawValue> {
    match key.parse::<usize>() {
        Ok(index) => serde_json::from_str::<Vec<_>>(json)
            .ok()?
            .get(index)
            .copied(),
        Err(_) => serde_json::from_str::<HashMap<String, _>>(json)
            .ok()?
            .remove(key),
    }
}
