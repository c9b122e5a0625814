use std::{
    fmt,
    time::{Duration, SystemTime},
};

use serde_json::value::RawValue;

use crate::{
    DownstreamKey, Status,
    ledger::{Found, MARKED},
    transition::Admission,
};

/// An action's record as it was read. Its text may have been written by a model.
#[derive(Clone)]
pub struct ActionRecord {
    pub(crate) found: Found,
}

impl ActionRecord {
    pub(crate) fn new(found: Found) -> Self {
        Self { found }
    }

    /// Names the record to [`Ledger::get`](crate::Ledger::get), and on spans.
    pub fn id(&self) -> String {
        self.found.key.to_string()
    }

    /// Differs after every change. A form can carry it, to settle only what its user saw.
    pub fn revision(&self) -> u64 {
        self.found.version.0 & !MARKED
    }

    /// What became of the action.
    pub fn status(&self) -> Status {
        self.found.body.state
    }

    /// The tool that was called.
    pub fn tool(&self) -> &str {
        &self.found.body.action.tool
    }

    /// The run that called it.
    pub fn run(&self) -> Option<&str> {
        self.found.body.action.run.as_deref()
    }

    /// Whose action it is.
    pub fn caller(&self) -> Option<&str> {
        self.found.body.action.caller.as_deref()
    }

    /// The identity fields, as JSON. One over 4 KiB shows as `null`.
    pub fn identity(&self) -> &[Box<RawValue>] {
        &self.found.body.action.identity
    }

    /// The request, which is kept while a [`Recovery`](crate::Recovery) may need it.
    pub fn request(&self) -> Option<&RawValue> {
        self.found.body.request.as_deref()
    }

    /// The result, if the action is done and its result was kept.
    pub fn result(&self) -> Option<&RawValue> {
        self.found.body.result.as_deref()
    }

    /// How a reviewer [changed](crate::Intent::edited_from) the call.
    pub fn change(&self) -> Option<&RawValue> {
        self.found.body.action.edit.as_ref()?.change.as_deref()
    }

    /// The key to search for in the downstream's own records.
    pub fn downstream_key(&self) -> DownstreamKey {
        DownstreamKey::new(self.found.key, self.found.body.attempt)
    }

    /// Every run that counts on the action. `None` is a call outside any run.
    #[doc(hidden)]
    pub fn runs(&self) -> impl Iterator<Item = Option<&str>> {
        let others = self.found.body.shared_with.iter().map(Option::as_deref);
        [self.run()].into_iter().chain(others)
    }

    /// Whether an unfinished run keeps it from expiring.
    #[doc(hidden)]
    pub fn is_held(&self) -> bool {
        self.found.body.action.held
    }

    /// The key of the step that the action was sent to reverse.
    #[doc(hidden)]
    pub fn undoes(&self) -> Option<&str> {
        self.found.body.action.undoes.as_deref()
    }

    /// Whether it was done, but a call that would reverse it has no known outcome.
    #[doc(hidden)]
    pub fn is_in_question(&self) -> bool {
        self.status() == Status::Done
            && matches!(
                self.found.admission,
                Admission::InQuestion | Admission::Wait
            )
    }

    /// The failure that left it in doubt. A process that dies records none.
    pub fn cause(&self) -> Option<&str> {
        self.found.body.cause.as_deref()
    }

    /// The id of the request for approval that it was last sent under.
    pub fn approval(&self) -> Option<&str> {
        self.found.body.approval.as_deref()
    }

    /// Whether a person allowed only other runs to send it, so that `run` may not resend it unasked.
    #[doc(hidden)]
    pub fn is_approved_for_others(&self, run: Option<&str>) -> bool {
        self.found.body.is_approved_for_others(run)
    }

    /// The operator who settled it.
    pub fn settled_by(&self) -> Option<&str> {
        self.found.body.settled_by.as_deref()
    }

    /// The operator who last had it resent.
    pub fn resent_by(&self) -> Option<&str> {
        self.found.body.resent_by.as_deref()
    }

    /// The step of a durable run that sent it.
    #[doc(hidden)]
    pub fn step(&self) -> Option<u64> {
        self.found.body.action.step
    }

    /// When it was first sent with its downstream key, on the store's clock.
    pub fn began_at(&self) -> SystemTime {
        self.found.began_at
    }

    /// When it was last claimed for a resend, on the store's clock.
    #[doc(hidden)]
    pub fn resent_at(&self) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(self.found.body.resent_ms?))
    }

    /// How long before it was read the record last changed, or its lease lapsed.
    pub fn age(&self) -> Duration {
        self.found.quiet
    }
}

// Arguments and results must stay out of logs.
impl fmt::Debug for ActionRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ActionRecord")
            .field("id", &self.found.key)
            .field("status", &self.status())
            .field("tool", &self.tool())
            .field("run", &self.run())
            .finish_non_exhaustive()
    }
}
