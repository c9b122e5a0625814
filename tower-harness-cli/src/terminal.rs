//! Output in which a model's text cannot move the cursor, hide other text or forge a line.

use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
    time::SystemTime,
};

use anyhow::Result;
use clap::Args;
use serde_json::Value;
use tower_harness::{approval::printable, shorten};

const MAX_CELL: usize = 100;

/// The reader of standard output has gone.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub(crate) struct Closed;

/// Writes one line to standard output.
pub(crate) fn line(text: impl Display) -> Result<()> {
    lines([text])
}

/// Writes lines to standard output, without a system call for each.
pub(crate) fn lines(lines: impl IntoIterator<Item: Display>) -> Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    let written = (lines.into_iter())
        .try_for_each(|line| writeln!(output, "{}", printable(&line.to_string())));
    match written.and_then(|()| output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        written => Ok(written?),
    }
}

/// Writes to standard error, if that is open.
pub(crate) fn note(text: impl Display) {
    for line in text.to_string().lines() {
        let _ = writeln!(io::stderr(), "{}", printable(line));
    }
}

pub(crate) fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH)).to_string()
}

#[derive(Args, Clone, Copy)]
pub(crate) struct Format {
    /// Print one JSON object a line
    #[arg(long)]
    pub(crate) json: bool,
}

impl Format {
    /// Prints the whole of an object.
    pub(crate) fn show(self, object: &Value) -> Result<()> {
        if self.json {
            return line(object);
        }
        let fields = object.as_object().into_iter().flatten();
        for (name, value) in fields.filter(|(_, value)| !value.is_null()) {
            match value {
                Value::String(text) => line(format_args!("{name}: {text}"))?,
                _ => lines(format!("{name}: {value:#}").lines())?,
            }
        }
        Ok(())
    }

    /// Starts a list of objects, of which a table shows `columns`.
    pub(crate) fn list(self, columns: &'static [&'static str]) -> List {
        List {
            format: self,
            columns,
            rows: Vec::new(),
        }
    }
}

pub(crate) struct List {
    format: Format,
    columns: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

impl List {
    pub(crate) fn extend(&mut self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        if self.format.json {
            return lines(objects);
        }
        let row = |object: Value| self.columns.iter().map(|&it| cell(&object[it])).collect();
        self.rows.extend(objects.into_iter().map(row));
        Ok(())
    }

    /// Prints the table or, on standard error, says that there is nothing.
    pub(crate) fn finish(mut self, if_empty: &str) -> Result<()> {
        if self.rows.is_empty() {
            if !self.format.json {
                note(if_empty);
            }
            return Ok(());
        }
        self.rows.insert(
            0,
            self.columns
                .iter()
                .map(|name| name.to_uppercase())
                .collect(),
        );
        let width = |column: usize| {
            self.rows
                .iter()
                .map(|row| row[column].chars().count())
                .max()
        };
        let widths: Vec<_> = (0..self.columns.len()).filter_map(width).collect();
        lines(self.rows.iter().map(|row| {
            let cells = row
                .iter()
                .zip(&widths)
                .map(|(cell, &width)| format!("{cell:width$}  "));
            cells.collect::<String>().trim_end().to_owned()
        }))
    }
}

fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        _ => value.to_string(),
    };
    printable(&shorten(&text, MAX_CELL)).into_owned()
}
