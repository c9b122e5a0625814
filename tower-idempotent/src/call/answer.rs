//! What a call is told when a record answers for it.

use std::{fmt, time::Duration};

use metrics::SharedString;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tower_classify::{Code, Failure};

use crate::{
    body::{Done, Edit},
    ledger::Found,
    transition::Admission,
};

/// For this long, a doubt may yet be a slow answer.
const FRESH_DOUBT: Duration = Duration::from_secs(300);

pub(crate) type OnReplay<Res> = dyn Fn(&mut Res, &Replayed<'_>) + Send + Sync;

/// Says of a response that it is that of an earlier call.
pub struct Replayed<'a> {
    pub(super) age: Duration,
    pub(super) edit: Option<&'a Edit>,
}

impl Replayed<'_> {
    /// How long ago the result was recorded. Zero if this call recovered it.
    pub fn age(&self) -> Duration {
        self.age
    }

    /// Whether a reviewer edited the call that ran.
    pub fn was_edited(&self) -> bool {
        self.edit.is_some()
    }

    /// The change, if it was given to [`Intent::edited_from`](crate::Intent::edited_from).
    pub fn change(&self) -> Option<&RawValue> {
        self.edit?.change.as_ref()?.as_raw()
    }

    pub(super) fn mark<Res>(self, mut response: Res, on_replay: Option<&OnReplay<Res>>) -> Res {
        if let Some(on_replay) = on_replay {
            on_replay(&mut response, &self);
        }
        response
    }
}

impl fmt::Debug for Replayed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replayed")
            .field("age", &self.age)
            .field("was_edited", &self.was_edited())
            .finish_non_exhaustive()
    }
}

impl Done {
    /// The answer to a duplicate, which is counted as suppressed.
    pub(crate) fn answer<Res: DeserializeOwned>(
        &self,
        tool: &SharedString,
        on_replay: Option<&OnReplay<Res>>,
    ) -> Result<Res, Failure> {
        count_duplicate(tool);
        let response = self.result().map_err(|_| result_unavailable(tool))?;
        let (age, edit) = (self.age, None);
        Ok(Replayed { age, edit }.mark(response, on_replay))
    }
}

impl Found {
    /// The answer to a duplicate, which is counted as suppressed.
    pub(crate) fn answer<Res: DeserializeOwned>(
        &self,
        on_replay: Option<&OnReplay<Res>>,
    ) -> Result<Res, Failure> {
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
        let edit = self.body.action.edit.as_ref().filter(|_| self.as_original);
        edit.and_then(|edit| edit.result.as_ref())
            .or(self.body.result.as_ref())
            .and_then(|json| serde_json::from_str(json.get()).ok())
            .ok_or_else(|| result_unavailable(&self.body.action.tool))
    }

    pub(crate) fn refusal(&self) -> Failure {
        let (code, what) = match self.admission {
            Admission::Conflict => (Code::Conflict, "was already asked for with other values"),
            Admission::Undone => (Code::Conflict, "was done and then undone in this run"),
            Admission::Replay => return result_unavailable(&self.body.action.tool),
            Admission::Run | Admission::Wait => return still_running(&self.body.action.tool),
            Admission::Recover if self.quiet < FRESH_DOUBT => (
                Code::InProgress,
                "was already sent and may have taken effect, so check status first",
            ),
            Admission::Recover => (
                Code::OutcomeUnknown,
                "was sent earlier, and its outcome was never learned",
            ),
        };
        failure(code, &self.body.action.tool, what)
    }
}

pub(crate) fn still_running(tool: &str) -> Failure {
    failure(
        Code::InProgress,
        tool,
        "is still running for an earlier call",
    )
}

/// Says when a status check's "not applied" will count, so that the caller need not poll.
pub(super) fn still_settling(failure: Failure, time: Duration) -> Failure {
    let hint = format!(
        "A status check has found nothing yet. Send the same call again in {} s: \
         it will run only if the first never arrived.",
        time.as_secs_f64().ceil()
    );
    failure.with_retry_after(time).with_hint(hint)
}

pub(super) fn result_unavailable(tool: &str) -> Failure {
    let what = "is done, but its result was not kept or cannot be read";
    failure(Code::ResultUnavailable, tool, what)
}

fn failure(code: Code, tool: &str, what: &str) -> Failure {
    Failure::new(code, format!("this `{tool}` action {what}"))
}

pub(crate) fn count_duplicate(tool: &SharedString) {
    metrics::counter!("tool_duplicates_suppressed_total", "tool" => tool.clone()).increment(1);
}
