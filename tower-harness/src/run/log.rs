//! What became of each call of a run that could change something.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::Instant;
use tower_classify::Fingerprint;
use tower_idempotent::{Intent, Ledger, Status};

use super::ReportedCall;
use crate::{
    Class, Effect, Invocation,
    spec::Spec,
    stack::{Outcome, Stage},
};

/// The step budget bounds its length.
#[derive(Default)]
pub(crate) struct Log(Mutex<Lines>);

#[derive(Default)]
struct Lines {
    entries: Vec<Entry>,
    /// The entries in doubt that a later call can speak for, with the action of each.
    doubts: Vec<(usize, Fingerprint)>,
    /// The entry that last changed something, or may have, and when it ended.
    last_change: Option<(usize, Instant)>,
}

struct Entry {
    spec: Arc<Spec>,
    id: Option<String>,
    state: State,
}

enum State {
    Running(Invocation),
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

fn intent(spec: &Spec, call: &Invocation) -> Option<Box<Intent>> {
    Some(Box::new(spec.roles.as_ref()?.intent(call)))
}

/// Equal for two calls if the success of one ends the doubt about the other.
fn action(spec: &Spec, call: &Invocation) -> Option<Fingerprint> {
    match (&spec.roles, spec.policy.effect) {
        (Some(roles), _) => roles.action(call),
        (None, Effect::Write) => None,
        (None, _) => Fingerprint::of(&(call.name(), call.arguments())).ok(),
    }
}

impl Stage {
    /// Notes each call in its run's log, and its time if a cached result may predate it.
    pub(crate) fn reported(self, spec: &Arc<Spec>, is_dated: bool) -> Self {
        let spec = spec.clone();
        Self::from_boxed_fn(move |call| match Note::begin(&spec, &call, is_dated) {
            Some(mut note) => self
                .send(call)
                .inspect(move |outcome| note.end(Some(outcome)))
                .boxed(),
            None => self.send(call),
        })
    }
}

/// One call's line in the log. If the call is dropped, it is in doubt.
struct Note {
    progress: Arc<super::state::Progress>,
    index: usize,
    is_dated: bool,
}

impl Note {
    fn begin(spec: &Arc<Spec>, call: &Invocation, is_dated: bool) -> Option<Self> {
        let progress = call.parts.run.as_ref()?.progress().clone();
        let mut lines = progress.log.0.lock();
        let index = lines.entries.len();
        let (id, state) = (call.id().map(str::to_owned), State::Running(call.clone()));
        lines.entries.push(Entry {
            spec: spec.clone(),
            id,
            state,
        });
        drop(lines);
        Some(Self {
            progress,
            index,
            is_dated,
        })
    }

    fn end(&mut self, outcome: Option<&Outcome>) {
        let Lines {
            entries,
            doubts,
            last_change,
        } = &mut *self.progress.log.0.lock();
        let Entry {
            spec,
            state: State::Running(call),
            ..
        } = &entries[self.index]
        else {
            return;
        };
        let state = match outcome {
            Some(Ok(output)) => State::Done {
                replayed: output.is_replay(),
            },
            Some(Err(failure)) if failure.class() != Class::Ambiguous => State::NoEffect,
            _ => State::InDoubt(intent(spec, call)),
        };
        let in_doubt = matches!(state, State::InDoubt(_));
        if self.is_dated && (in_doubt || matches!(state, State::Done { replayed: false })) {
            *last_change = Some((self.index, Instant::now()));
        }
        // The last word on an action replaces the doubt before it.
        if (in_doubt || !doubts.is_empty() && !matches!(state, State::NoEffect))
            && let Some(action) = action(spec, call)
        {
            for (earlier, _) in doubts.extract_if(.., |(_, other)| *other == action) {
                entries[earlier].state = State::NoEffect;
            }
            doubts.extend(in_doubt.then_some((self.index, action)));
        }
        entries[self.index].state = state;
    }
}

impl Drop for Note {
    fn drop(&mut self) {
        self.end(None);
    }
}

impl Log {
    /// The tool that last changed something, or may have, unless that is longer ago than `time`.
    pub(crate) fn change_within(&self, time: Duration) -> Option<Arc<str>> {
        let lines = self.0.lock();
        let (index, at) = lines.last_change?;
        (at.elapsed() < time).then(|| lines.entries[index].spec.name.clone())
    }

    /// The calls that are done, and those in doubt. The ledger may know more than the call did.
    pub(super) async fn read(&self, ledger: &Ledger) -> (Vec<ReportedCall>, Vec<ReportedCall>) {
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
        for Entry { spec, id, state } in entries {
            let call = |replayed| ReportedCall {
                tool: String::from(&*spec.name),
                id: id.clone(),
                replayed,
                record: None,
                problem: None,
            };
            let intent = match state {
                State::NoEffect => continue,
                State::Done { replayed } => {
                    done.push(call(*replayed));
                    continue;
                }
                State::Running(running) => intent(spec, running),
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
