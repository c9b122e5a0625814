//! What became of each call of a run that could change something.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use tower_classify::Fingerprint;
use tower_idempotent::{Intent, Ledger, Status};

use super::{ReportedCall, state::Progress};
use crate::{Class, Failure};

/// What the log needs to know of a call. It only asks when there is a doubt.
pub(crate) trait LoggedCall: Send {
    /// Its action in the ledger, if it has one.
    fn intent(&self) -> Option<Intent>;

    /// Equal for two calls if the success of one ends the doubt about the other.
    fn action(&self) -> Option<Fingerprint>;

    /// Whether it may be a new action, however like an earlier call it is.
    fn repeats(&self) -> bool;
}

/// How many lines of its earlier turns a run at the gateway keeps.
const LINES_KEPT: usize = 64;

/// The step budget bounds what each turn adds.
#[derive(Default)]
pub(crate) struct Log(Mutex<Lines>);

#[derive(Default)]
struct Lines {
    /// By the order of their calls.
    entries: BTreeMap<usize, Line>,
    /// The entries in doubt that a later call can speak for, with the action of each.
    doubts: Vec<(usize, Fingerprint)>,
    /// The tool that last changed something, or may have, and when its call ended.
    last_change: Option<(Arc<str>, Instant)>,
}

struct Line {
    tool: Arc<str>,
    id: Option<String>,
    state: State,
}

enum State {
    Running(Box<dyn LoggedCall>),
    Done { replayed: bool },
    InDoubt(Option<Box<Intent>>),
    NoEffect,
}

struct Unsure {
    call: ReportedCall,
    intent: Option<Box<Intent>>,
    /// How many earlier calls are known to be done.
    done_before: usize,
}

/// One call's line in the log. If it is dropped, the call is in doubt.
pub(crate) struct OpenLine {
    progress: Arc<Progress>,
    index: usize,
}

impl OpenLine {
    pub(crate) fn begin(
        progress: Arc<Progress>,
        tool: Arc<str>,
        id: Option<String>,
        call: impl LoggedCall + 'static,
    ) -> Self {
        let state = State::Running(Box::new(call));
        let mut lines = progress.log.0.lock();
        let index = (lines.entries.last_key_value()).map_or(0, |(last, _)| last + 1);
        lines.entries.insert(index, Line { tool, id, state });
        drop(lines);
        Self { progress, index }
    }

    /// A success says whether it was a replay.
    pub(crate) fn end(self, outcome: Result<bool, &Failure>) {
        self.close(Some(outcome));
    }

    fn close(&self, outcome: Option<Result<bool, &Failure>>) {
        let Lines {
            entries,
            doubts,
            last_change,
        } = &mut *self.progress.log.0.lock();
        let Some(Line {
            tool,
            state: State::Running(call),
            ..
        }) = entries.get(&self.index)
        else {
            return;
        };
        let state = match outcome {
            Some(Ok(replayed)) => State::Done { replayed },
            Some(Err(failure)) if failure.class() != Class::Ambiguous => State::NoEffect,
            _ => State::InDoubt(call.intent().map(Box::new)),
        };
        let in_doubt = matches!(state, State::InDoubt(_));
        if in_doubt || matches!(state, State::Done { replayed: false }) {
            *last_change = Some((tool.clone(), Instant::now()));
        }
        // The last word on an action replaces the doubt before it.
        if (in_doubt || !doubts.is_empty() && !matches!(state, State::NoEffect))
            && let Some(action) = call.action()
        {
            let is_new = call.repeats() && matches!(state, State::Done { replayed: false });
            for (earlier, _) in doubts.extract_if(.., |(_, other)| *other == action) {
                let state = match is_new {
                    true => State::InDoubt(None),
                    false => State::NoEffect,
                };
                entries.entry(earlier).and_modify(|line| line.state = state);
            }
            doubts.extend(in_doubt.then_some((self.index, action)));
        }
        entries
            .entry(self.index)
            .and_modify(|line| line.state = state);
    }
}

impl Drop for OpenLine {
    fn drop(&mut self) {
        self.close(None);
    }
}

impl Log {
    /// The tool that last changed something, or may have, unless that is longer ago than `time`.
    pub(crate) fn change_within(&self, time: Duration) -> Option<Arc<str>> {
        let lines = self.0.lock();
        let (tool, at) = lines.last_change.as_ref()?;
        (at.elapsed() < time).then(|| tool.clone())
    }

    /// Keeps only the latest lines. A gateway's client can begin turns without end.
    pub(crate) fn shorten(&self) {
        let Lines {
            entries, doubts, ..
        } = &mut *self.0.lock();
        if let Some(&first) = entries.keys().nth_back(LINES_KEPT - 1) {
            *entries = entries.split_off(&first);
            doubts.retain(|&(index, _)| index >= first);
        }
    }

    /// The calls that are done, and those in doubt. The ledger may know more than the call did.
    pub(crate) async fn read(&self, ledger: &Ledger) -> (Vec<ReportedCall>, Vec<ReportedCall>) {
        let (mut done, unsure) = self.sort();
        let (mut in_doubt, mut found_done) = (Vec::new(), 0);
        for Unsure {
            call,
            intent,
            done_before,
        } in unsure
        {
            let Some(intent) = intent else {
                in_doubt.push(call);
                continue;
            };
            match ledger.status(*intent).await {
                Ok(None) => {}
                Ok(Some(record)) => {
                    let call = ReportedCall {
                        record: Some(record.id()),
                        ..call
                    };
                    match record.status() {
                        _ if record.is_in_question() => in_doubt.push(call),
                        Status::Done => {
                            done.insert(done_before + found_done, call);
                            found_done += 1;
                        }
                        Status::Running | Status::InDoubt => in_doubt.push(call),
                        _ => {}
                    }
                }
                Err(_) => in_doubt.push(call),
            }
        }
        (done, in_doubt)
    }

    /// The calls that are known to be done, and those to ask the ledger about.
    fn sort(&self) -> (Vec<ReportedCall>, Vec<Unsure>) {
        let entries = &self.0.lock().entries;
        let (mut done, mut unsure) = (Vec::with_capacity(entries.len()), Vec::new());
        for Line { tool, id, state } in entries.values() {
            let call = |replayed| ReportedCall {
                tool: String::from(&**tool),
                id: id.clone(),
                replayed,
                undo_edited: false,
                record: None,
                problem: None,
            };
            let intent = match state {
                State::NoEffect => continue,
                State::Done { replayed } => {
                    done.push(call(*replayed));
                    continue;
                }
                State::Running(running) => running.intent().map(Box::new),
                State::InDoubt(intent) => intent.clone(),
            };
            unsure.push(Unsure {
                call: call(false),
                intent,
                done_before: done.len(),
            });
        }
        (done, unsure)
    }
}
