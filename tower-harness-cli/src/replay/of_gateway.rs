//! Replays what `gateway --record` wrote, and prints each call as soon as it has ended.

use std::{
    io::{BufRead, Read},
    path::Path,
};

use anyhow::{Result, ensure};
use serde_json::json;
use tower_harness::{
    Policy,
    mcp::recording::{Gaps, Replay, ReplayError, ReplayedCall},
};

use super::findings::{Findings, count};
use crate::{json_file::error_at, terminal};

/// No gateway writes a line of this length.
const MAX_LINE_BYTES: u64 = 128 << 20;

pub(super) async fn replay(
    policy: Policy,
    file: &Path,
    mut text: impl BufRead,
    as_json: bool,
) -> Result<()> {
    let in_file = |error| match error {
        ReplayError::Line(line, cause) => error_at(file, line as usize, cause),
        error => error.into(),
    };
    let mut replay = Replay::new(policy).map_err(in_file)?;
    let mut findings = Findings::default();
    let mut report = |calls: Vec<ReplayedCall>| match as_json {
        _ if calls.is_empty() => Ok(()),
        true => terminal::lines(calls.iter().map(json_line)),
        false => terminal::lines(calls.iter().filter_map(|call| findings.add(call))),
    };
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        let length = text
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line);
        let length = length.map_err(|error| error_at(file, number, error))? as u64;
        ensure!(
            length < MAX_LINE_BYTES,
            error_at(file, number, "it is over 128 MiB")
        );
        if length == 0 {
            break;
        }
        report(replay.read(&line).await.map_err(in_file)?)?;
    }
    let (rest, gaps) = replay.finish().await;
    report(rest)?;
    if !as_json {
        terminal::lines(findings.summary())?;
    }
    note(&gaps);
    Ok(())
}

fn json_line(call: &ReplayedCall) -> String {
    let line = json!({
        "line": call.line,
        "at": terminal::timestamp(call.at),
        "caller": call.caller,
        "run": call.run,
        "tool": call.tool,
        "verdict": call.verdict.as_str(),
        "code": call.failure.as_ref().map(|it| it.code().as_str()),
        "approved": call.approved,
        "recorded": call.recorded,
    });
    line.to_string()
}

fn note(gaps: &Gaps) {
    if let Some(first) = gaps.first_damaged {
        let lines = count(gaps.damaged, "damaged line");
        terminal::note(format_args!(
            "Passed over {lines}, the first at line {first}."
        ));
    }
    if gaps.lost > 0 {
        let lines = count(gaps.lost, "line");
        terminal::note(format_args!(
            "A gateway could not write {lines}, so calls may be missing."
        ));
    }
    if gaps.unanswered > 0 {
        let calls = count(gaps.unanswered, "call");
        terminal::note(format_args!(
            "The recording has no answer for {calls}. One that was sent counts as lost, and any other is left out."
        ));
    }
}
