//! What became of each call of a run that could change something.

use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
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
pub(super) struct Log(Mutex<Vec<Entry>>);

#[derive(Clone)]
struct Entry {
    spec: Arc<Spec>,
    id: Option<String>,
    state: State,
}

#[derive(Clone)]
enum State {
    Running(Invocation),
    Done { replayed: bool },
    InDoubt(Box<Doubt>),
    NoEffect,
}

#[derive(Clone)]
struct Doubt {
    action: Option<Fingerprint>,
    intent: Option<Intent>,
}

impl Doubt {
    fn about(spec: &Spec, call: &Invocation) -> Box<Self> {
        let intent = spec.roles.as_ref().map(|roles| roles.intent(call));
        Box::new(Self {
            action: action(spec, call),
            intent,
        })
    }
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
    /// Notes each call in its run's log.
    pub(crate) fn reported(self, spec: &Arc<Spec>) -> Self {
        let spec = spec.clone();
        Self::from_boxed_fn(move |call| match Note::begin(&spec, &call) {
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
}

impl Note {
    fn begin(spec: &Arc<Spec>, call: &Invocation) -> Option<Self> {
        let progress = call.parts.run.as_ref()?.progress().clone();
        let mut entries = progress.log.0.lock();
        let index = entries.len();
        let (id, state) = (call.id().map(str::to_owned), State::Running(call.clone()));
        entries.push(Entry {
            spec: spec.clone(),
            id,
            state,
        });
        drop(entries);
        Some(Self { progress, index })
    }

    fn end(&mut self, outcome: Option<&Outcome>) {
        let mut entries = self.progress.log.0.lock();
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
            _ => State::InDoubt(Doubt::about(spec, call)),
        };
        // The last word on an action replaces the doubts before it.
        let doubts = entries
            .iter()
            .any(|entry| matches!(entry.state, State::InDoubt(_)));
        let same = (doubts && !matches!(state, State::NoEffect))
            .then(|| action(spec, call))
            .flatten();
        for entry in entries.iter_mut().filter(|_| same.is_some()) {
            if matches!(&entry.state, State::InDoubt(doubt) if doubt.action == same) {
                entry.state = State::NoEffect;
            }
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
    /// The calls that are done, and those in doubt. The ledger may know more than the call did.
    pub(super) async fn read(&self, ledger: &Ledger) -> (Vec<ReportedCall>, Vec<ReportedCall>) {
        let (mut done, mut in_doubt) = (Vec::new(), Vec::new());
        let entries = self.0.lock().clone();
        for Entry { spec, id, state } in entries {
            let call = ReportedCall {
                tool: spec.name.to_string(),
                id,
                replayed: false,
                record: None,
            };
            let doubt = match state {
                State::NoEffect => continue,
                State::Done { replayed } => {
                    done.push(ReportedCall { replayed, ..call });
                    continue;
                }
                State::Running(running) => Doubt::about(&spec, &running),
                State::InDoubt(doubt) => doubt,
            };
            let Some(intent) = doubt.intent else {
                in_doubt.push(call);
                continue;
            };
            match ledger.status(intent).await {
                Ok(None) => {}
                Ok(Some(record)) => {
                    let call = ReportedCall {
                        record: Some(record.id()),
                        ..call
                    };
                    match record.status() {
                        Status::Done => done.push(call),
                        Status::Running | Status::InDoubt => in_doubt.push(call),
                        _ => {}
                    }
                }
                Err(_) => in_doubt.push(call),
            }
        }
        (done, in_doubt)
    }
}
