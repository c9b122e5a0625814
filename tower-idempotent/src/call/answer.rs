//! What a call is told when a record answers for it.

use std::time::Duration;

use metrics::SharedString;
use serde::de::DeserializeOwned;
use tower_classify::{Code, Failure};

use crate::{
    Replayed,
    ledger::Found,
    replayed::OnReplay,
    transition::{Admission, Reopening, Status},
};

/// For this long, a doubt may yet be a slow answer.
const FRESH_DOUBT: Duration = Duration::from_secs(300);

impl Found {
    /// The answer to a duplicate, which is counted as suppressed.
    pub(crate) fn answer<Res: DeserializeOwned>(
        &self,
        on_replay: Option<&OnReplay<Res>>,
    ) -> Result<Res, Failure> {
        let (record, tool) = (self.key, &*self.body.action.tool);
        match self.admission {
            Admission::Replay => tracing::debug!(%record, tool, "replayed the recorded result"),
            _ => {
                tracing::debug!(%record, tool, record = %self.body.state, code = %self.refusal().code(), "refused a repeat")
            }
        }
        if self.admission != Admission::Conflict {
            count_duplicate(&self.body.action.tool);
        }
        let (age, edit) = (self.quiet, self.body.action.edit.as_deref());
        Ok(Replayed { age, edit }.mark(self.outcome()?, on_replay))
    }

    pub(crate) fn outcome<Res: DeserializeOwned>(&self) -> Result<Res, Failure> {
        if self.admission != Admission::Replay {
            return Err(self.refusal());
        }
        self.result()
    }

    /// Marks `response`, which a later call has just found out, as that of this action.
    pub(crate) fn recovered<Res>(&self, response: Res, on_replay: Option<&OnReplay<Res>>) -> Res {
        count_duplicate(&self.body.action.tool);
        let (age, edit) = (Duration::ZERO, self.body.action.edit.as_deref());
        Replayed { age, edit }.mark(response, on_replay)
    }

    pub(super) fn result<Res: DeserializeOwned>(&self) -> Result<Res, Failure> {
        let edit = self.body.action.edit.as_ref().filter(|_| self.as_original);
        edit.and_then(|edit| edit.result.as_ref())
            .or(self.body.result.as_ref())
            .and_then(|json| serde_json::from_str(json.get()).ok())
            .ok_or_else(|| result_unavailable(&self.body.action.tool))
    }

    pub(crate) fn refusal(&self) -> Failure {
        let (tool, (reopening, by)) = (&self.body.action.tool, &self.reopening);
        if let Some(failure) = self.refusal_for_now() {
            return failure;
        }
        let (code, what) = match self.admission {
            Admission::Unread => {
                let what = "was done a short while ago, by a call whose answer was never read";
                let step = "This call was not sent. If you mean to do it once more, send it again.";
                return failure(Code::Conflict, tool, what).with_next_step(step);
            }
            Admission::Conflict => return self.conflict(),
            Admission::Undone => (
                Code::Conflict,
                "was done and then undone in this run".into(),
            ),
            Admission::Replay => return result_unavailable(tool),
            Admission::Run | Admission::Wait => return still_running(tool),
            Admission::InQuestion => match reopening {
                Reopening::InDoubt => {
                    let what =
                        format!("was done, but a later `{by}` that would reverse it is in doubt");
                    let step = format!(
                        "This call was not sent. Tell the user that it must first be learned whether that `{by}` happened."
                    );
                    return failure(Code::InProgress, tool, &what).with_next_step(step);
                }
                Reopening::Alike => (
                    Code::Conflict,
                    format!(
                        "was done, and a later `{by}` gave its values another way, so it may or may not stand"
                    ),
                ),
                Reopening::Unordered => (
                    Code::Conflict,
                    format!(
                        "was done, and a `{by}` that was sent again took effect before or after it, so it may or may not stand"
                    ),
                ),
                _ => {
                    let what = "was done, but a rollback has begun to reverse it";
                    let step = "This call was not sent. Do not count on the action; tell the user.";
                    return failure(Code::InProgress, tool, what).with_next_step(step);
                }
            },
            Admission::Recover if self.is_overtaken() => (
                Code::OutcomeUnknown,
                format!(
                    "lost its answer, and a `{by}` came after it, so sending it again might do it twice"
                ),
            ),
            Admission::Recover if self.quiet < FRESH_DOUBT => (
                Code::InProgress,
                "was already sent, and no answer has confirmed it".into(),
            ),
            Admission::Recover => (
                Code::OutcomeUnknown,
                "was sent earlier, and its outcome was never learned".into(),
            ),
        };
        failure(code, tool, &what)
    }

    /// An action that is meant to repeat is only held back for a while.
    fn refusal_for_now(&self) -> Option<Failure> {
        let wait = self.body.action.repeats.as_ref()?.time_left(self.quiet);
        let later = format!("in {} s", wait.as_secs_f64().ceil());
        let (what, when) = match (self.admission, self.body.state, self.body.spell) {
            (Admission::InQuestion, ..) => {
                let what = "was running for an identical call, whose outcome is no longer known";
                let step =
                    "It may have taken effect. Look at what has changed before you send it again.";
                return Some(
                    failure(Code::OutcomeUnknown, &self.body.action.tool, what)
                        .with_next_step(step),
                );
            }
            _ if wait.is_zero() => return None,
            (_, Status::InDoubt, Some(_)) => (
                "has just ended in an error",
                format!("once another write has succeeded, or {later}"),
            ),
            (_, Status::InDoubt, None) => ("was just sent, and lost its answer", later),
            _ => return None,
        };
        let step = format!(
            "It may have taken effect, so look first if you can. If it is still needed, the same call can run again {when}."
        );
        let refusal = failure(Code::InProgress, &self.body.action.tool, what);
        Some(refusal.with_next_step(step).with_retry_after(wait))
    }

    fn conflict(&self) -> Failure {
        let mut what = "was already asked for with other values".to_owned();
        if !self.differing.is_empty() {
            what += &format!(" in `{}`", self.differing.join("`, `"));
        }
        failure(Code::Conflict, &self.body.action.tool, &what)
            .with_source(Mismatch(self.differing.clone()))
    }
}

/// The source of a conflict: the fields that differ, as far as they can be named.
#[derive(Debug, thiserror::Error)]
#[error("the call differs from its record")]
pub struct Mismatch(pub Vec<String>);

pub(crate) fn still_running(tool: &str) -> Failure {
    failure(
        Code::InProgress,
        tool,
        "is still running for an earlier call",
    )
    .with_next_step(
        "This call was not sent. Send the same call again later, unchanged, to get its result.",
    )
}

/// Says when a status check's "not applied" will count, so that the caller need not poll.
pub(super) fn still_settling(failure: Failure, time: Duration) -> Failure {
    let step = format!(
        "It may still take effect, though there is no sign of it yet. Send the same call again in {} s: \
         it will run only if the first never arrived.",
        time.as_secs_f64().ceil()
    );
    failure.with_retry_after(time).with_next_step(step)
}

pub(crate) fn result_unavailable(tool: &str) -> Failure {
    let what = "is done, but its result was not kept or cannot be read";
    failure(Code::ResultUnavailable, tool, what)
}

fn failure(code: Code, tool: &str, what: &str) -> Failure {
    let failure = Failure::new(code, format!("this `{tool}` action {what}"));
    match code {
        Code::Conflict => failure.never_sent(),
        _ => failure,
    }
}

pub(crate) fn count_duplicate(tool: &SharedString) {
    metrics::counter!("tool_duplicates_suppressed_total", "tool" => tool.clone()).increment(1);
}
