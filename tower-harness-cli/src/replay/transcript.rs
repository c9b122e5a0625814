//! Reads a file of recorded conversations, a line at a time.

use std::{io::BufRead, path::Path};

use anyhow::{Result, ensure};

use super::{arguments_text, recording::Recording};
use crate::json_file::{error_at, parse, without_mark};

pub(super) fn read(
    file: &Path,
    text: impl BufRead,
) -> Result<impl Iterator<Item = Result<Recording>>> {
    let lines = (1..).zip(text.lines());
    let mut lines = lines
        .filter(|(_, text)| {
            !text
                .as_ref()
                .is_ok_and(|text| without_mark(text).trim().is_empty())
        })
        .peekable();
    ensure!(
        lines.peek().is_some(),
        "{}: there are no runs in it",
        file.display()
    );
    Ok(lines.map(move |(line, text)| {
        let text = text.map_err(|error| error_at(file, line, error))?;
        let text = without_mark(&text);
        let mut record = parse(file, line, text)
            .map_err(|error| anyhow::anyhow!("{error}; each line must hold one whole run"))?;
        arguments_text::restore(&mut record, text).map_err(|error| error_at(file, line, error))?;
        Recording::new(line, &record).map_err(|error| error_at(file, line, error))
    }))
}
