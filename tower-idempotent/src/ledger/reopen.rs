//! Actions that become new again once another has succeeded.

use std::sync::Arc;

use tower_classify::{Class, Failure, Fingerprint};
use tower_state_store::Version;

use super::{Ledger, target::key_of};
use crate::{
    Intent, LedgerError, Status,
    body::{Body, millis},
    intent::{Scope, Topic},
    marker::{FOR_EVER, Mark, Role},
};

#[derive(Clone)]
pub(super) struct Rule {
    tool: String,
    by: String,
}

/// A call with no record of its own, which has taken its turn in the markers that it reopens.
///
/// Until it has [ended](Self::end) for certain, their actions are not replayed.
#[doc(hidden)]
#[must_use]
pub struct UnrecordedCall {
    ledger: Ledger,
    body: Body,
}

impl UnrecordedCall {
    /// Records the call's success, or the class of its failure.
    pub async fn end(mut self, outcome: Result<(), Class>) {
        self.body.state = outcome.map_or_else(
            |class| Status::after_failure(class, false),
            |()| Status::Done,
        );
        let (ledger, mut body) = (self.ledger, self.body);
        if ledger
            .in_time(ledger.end_unrecorded(&mut body))
            .await
            .is_err()
        {
            tokio::spawn(async move {
                let mut round = 0;
                while ledger
                    .try_late(&mut round, ledger.end_unrecorded(&mut body))
                    .await
                {}
            });
        }
    }
}

impl std::fmt::Debug for UnrecordedCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("UnrecordedCall").finish_non_exhaustive()
    }
}

impl Ledger {
    /// Once a call to `by` succeeds, the actions of `tool` that were claimed before it are new again:
    /// book, cancel and book makes two bookings.
    ///
    /// It reopens those of the same caller: in the same run, or in any if they are once-ever or in
    /// a window. That is all of them, unless both intents name a [subject](Intent::subject). While
    /// either call is in doubt, a repeat of the first is not answered as a success.
    #[must_use]
    pub fn reopened_by(self, tool: impl Into<String>, by: impl Into<String>) -> Self {
        let (tool, by) = (tool.into(), by.into());
        self.with(|shared| shared.reopenings.push(Rule { tool, by }))
    }

    /// Whether anything [reopens](Self::reopened_by) this action.
    #[doc(hidden)]
    pub fn can_reopen(&self, intent: &Intent) -> bool {
        (self.0.reopenings.iter()).any(|rule| *rule.tool == *intent.action.tool)
    }

    /// Reopens what a success of `intent` does, for a call that does not pass through the ledger.
    /// The intent needs no identity.
    pub async fn reopen_after(&self, intent: &Intent) -> Result<(), LedgerError> {
        let mut body = self.join_unrecorded(intent).await?;
        self.mark_success(&mut body).await
    }

    /// As [`reopen_after`](Self::reopen_after), for a call that is yet to be sent.
    #[doc(hidden)]
    pub async fn begin_unrecorded(&self, intent: &Intent) -> Result<UnrecordedCall, Failure> {
        let body = self.in_time(self.join_unrecorded(intent)).await?;
        let ledger = self.clone();
        Ok(UnrecordedCall { ledger, body })
    }

    async fn join_unrecorded(&self, intent: &Intent) -> Result<Body, LedgerError> {
        let action = Arc::new((*intent.action).clone());
        let mut body = Body::new(Status::Running, action, Version::fresh().0);
        body.marks = self.marks(intent, None);
        body.marks.retain(|mark| mark.role == Role::Reopens);
        self.join_markers(None, &mut body).await?;
        Ok(body)
    }

    async fn end_unrecorded(&self, body: &mut Body) -> Result<(), LedgerError> {
        match body.state {
            Status::Done => self.mark_success(body).await,
            Status::NotDone => self.leave_markers(body).await,
            _ => Ok(()),
        }
    }

    /// The intent's own topics, and those that this ledger's rules give it.
    fn topics(&self, intent: &Intent) -> impl Iterator<Item = Topic> {
        // Where a reopener with no subject meets the actions that have one.
        let any = Fingerprint::of(&("any", "subject", ())).ok();
        let (tool, subject) = (&*intent.action.tool, intent.naming.subject);
        let by_rule = self.0.reopenings.iter().flat_map(move |rule| {
            let watched = [subject, subject.and(any)].map(|subject| (Role::Watches, subject));
            let reopened = [None, subject.or(any)].map(|subject| (Role::Reopens, subject));
            let watched = watched.into_iter().filter(move |_| rule.tool == tool);
            let reopened = reopened.into_iter().filter(move |_| rule.by == tool);
            (watched.chain(reopened)).map(|(role, subject)| Topic::new(role, &rule.tool, subject))
        });
        intent.naming.topics.iter().cloned().chain(by_rule)
    }

    /// The intent's part in each marker. `scope` is the run that its action is done once in.
    pub(super) fn marks(&self, intent: &Intent, scope: Option<&str>) -> Vec<Mark> {
        let mut marks = Vec::new();
        if intent.naming.topics.is_empty() && self.0.reopenings.is_empty() {
            return marks;
        }
        for topic in self.topics(intent) {
            let runs = match topic.role {
                Role::Watches => [scope; 2],
                Role::Reopens => [None, intent.action.run.as_deref()],
                Role::SharesCheck => [None; 2],
            };
            for run in runs {
                let name = (&topic.tool, &intent.action.caller, run, topic.subject);
                let id = key_of(Fingerprint::of(&name).expect("text has a fingerprint"), run)
                    .to_string();
                let keep_ms = match (topic.scope, run) {
                    (Some(Scope::Run), Some(_)) => Some(millis(self.0.retention)),
                    (Some(Scope::Forever), None) => Some(FOR_EVER),
                    (Some(Scope::Window(window)), None) => Some(millis(window)),
                    _ => None,
                };
                let (role, details) = (topic.role, topic.details.clone());
                let is_same = |it: &&mut Mark| it.id == id && it.role == role;
                if let Some(mark) = marks.iter_mut().find(is_same) {
                    mark.details.extend(details);
                } else {
                    marks.push(Mark {
                        id,
                        role,
                        details,
                        keep_ms,
                        number: None,
                        is_late: false,
                    });
                }
            }
        }
        marks
    }
}
