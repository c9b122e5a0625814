//! What a call is told when a record answers for it.

use std::time::Duration;

use metrics::SharedString;
use serde::de::DeserializeOwned;
use tower_classify::{Code, Failure};

use crate::{Replayed, ledger::Found, replayed::OnReplay, transition::Admission};

/// For this long, a doubt may yet be a slow answer.
const FRESH_DOUBT: Duration = Duration::from_secs(300);

impl Found {
    /// The answer to a duplicate, which is counted as suppressed.
    pub(crate) fn answer<Res: DeserializeOwned>(
        &self,
        on_replay: Option<&OnReplay<Res>>,
    ) -> Result<Res, Failure> {
        let (id, tool) = (self.key, &*self.body.action.tool);
        match self.admission {
            Admission::Replay => tracing::debug!(%id, tool, "replayed the recorded result"),
            _ => {
                tracing::debug!(%id, tool, record = %self.body.state, code = %self.refusal().code(), "refused a repeat")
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
