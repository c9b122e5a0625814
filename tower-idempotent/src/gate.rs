//! What an approval gate and the ledger on either side of it tell each other.
//!
//! Only the ledger knows what became of an approved call. So the look-up above a gate lends it a way
//! to ask, and the claim below names the approval that the gate gave it. The three layers share no
//! request type, so this goes with the call's future, as its deadline does.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use serde_json::value::RawValue;
use tower_state_store::records::MAX_PAGE;

use crate::{
    ActionRecord, DownstreamKey, Ledger, LedgerError, Status,
    ledger::{Found, Target},
    transition::Admission,
};

tokio::task_local! {
    static CURRENT: Option<Handoff>;
}

/// One call's link between a `ReplayLayer`, a gate and an `IdempotentLayer`.
#[derive(Clone)]
pub struct Handoff(Arc<Shared>);

struct Shared {
    ledger: Ledger,
    target: Target,
    doubt: Option<Box<ActionRecord>>,
    notes: Mutex<Notes>,
}

#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) consent: Option<Consent>,
    /// Whether a request has left under the consent. `None` until the claim's layer has seen it.
    pub(crate) was_sent: Option<bool>,
    /// The record that answers the call, if the gate has found one.
    pub(crate) answer: Option<Found>,
    /// The attempt that was sent other than it was looked up.
    pub(crate) edited: Option<DownstreamKey>,
    pub(crate) met_original: bool,
    pub(crate) met_another_attempt: bool,
}

/// A person's leave to send one attempt.
#[derive(Clone, Debug)]
pub struct Consent {
    /// The id of the request that was approved.
    pub approval: String,
    /// The attempt that the approval is already bound to. It then allows only that attempt's resend,
    /// or its successor if it did not happen.
    pub attempt: Option<u64>,
    /// The arguments that a reviewer put in place of the caller's.
    pub change: Option<Box<RawValue>>,
}

/// What the ledger knows of the action.
#[derive(Clone, Debug)]
pub enum Knowledge {
    /// Nothing. A record that had been made would have lasted this long after its outcome.
    Nothing(Duration),
    /// It was done, and is a new action now.
    DoneBefore(Attempt),
    /// It may have been done, and is a new action now.
    MaybeBefore(Attempt),
    /// The last attempt did not happen.
    NotDone(Attempt),
    /// An attempt is in doubt, and can be recovered.
    InDoubt(Attempt),
    /// An attempt is under way.
    Running,
    /// A record answers the call. Fail it, and the look-up gives that answer instead.
    Answered,
}

/// One try at an action.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// Names it to a [`Consent`].
    pub number: u64,
    /// The approval that its claim names.
    pub approval: Option<String>,
    /// Whether its claim may be of format 1, and so have an approval that it does not name.
    pub may_omit_approval: bool,
    /// When its claim reached the store.
    pub began_at: SystemTime,
    /// Whether it was made in the run that is asking.
    pub same_run: bool,
    /// Whether it can only be recovered by sending its very words again.
    pub only_resend: bool,
}

impl Handoff {
    pub(crate) fn new(ledger: Ledger, target: Target, doubt: Option<Box<ActionRecord>>) -> Self {
        let notes = Mutex::default();
        Self(Arc::new(Shared {
            ledger,
            target,
            doubt,
            notes,
        }))
    }

    /// The handoff of the call that is being polled, if a look-up lies above.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Clone::clone).ok().flatten()
    }

    /// Makes `handoff` that of `future`. `None` hides the current one from the calls that a tool makes.
    pub(crate) fn scope<F: Future>(
        handoff: Option<Self>,
        future: F,
    ) -> impl Future<Output = F::Output> {
        CURRENT.scope(handoff, future)
    }

    pub(crate) fn target(&self) -> &Target {
        &self.0.target
    }

    pub(crate) fn notes<T>(&self, read: impl FnOnce(&mut Notes) -> T) -> T {
        read(&mut self.0.notes.lock())
    }

    /// The id that the action's record has, or would have.
    pub fn record_id(&self) -> String {
        self.target().key.to_string()
    }

    /// The action's record as the look-up found it, if that was in doubt and can be recovered.
    pub fn doubt(&self) -> Option<&ActionRecord> {
        self.0.doubt.as_deref()
    }

    /// Reads the action's record now.
    pub async fn ask(&self) -> Result<Knowledge, LedgerError> {
        let target = self.target();
        let Some(found) = self.0.ledger.find(target).await? else {
            return Ok(Knowledge::Nothing(
                target.action.keep().unwrap_or(Duration::MAX),
            ));
        };
        let attempt = Attempt {
            number: found.body.attempt,
            approval: found.body.approval.clone(),
            may_omit_approval: found.body.action.recipe.is_none(),
            began_at: found.began_at,
            same_run: found.body.action.run == target.action.run,
            only_resend: !has_status_check(&found, target),
        };
        Ok(match found.admission {
            Admission::Run if found.body.state == Status::NotDone => Knowledge::NotDone(attempt),
            Admission::Run if found.body.state == Status::InDoubt => {
                Knowledge::MaybeBefore(attempt)
            }
            Admission::Run => Knowledge::DoneBefore(attempt),
            Admission::Wait => Knowledge::Running,
            _ if is_recoverable(&found, target) => Knowledge::InDoubt(attempt),
            _ => {
                self.notes(|notes| notes.answer = Some(found));
                Knowledge::Answered
            }
        })
    }

    /// Whether nothing at all is under the action's keys, not even what another run has put there.
    pub async fn is_untouched(&self) -> Result<bool, LedgerError> {
        for key in self.target().keys() {
            if self.0.ledger.shared_store().get(key).await?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the caller has this action in doubt in any run, among the ledger's oldest doubts.
    pub async fn is_in_doubt_anywhere(&self) -> Result<bool, LedgerError> {
        const MOST_PAGES: usize = 8;
        let (ours, mut after) = (&self.target().action, None);
        for _ in 0..MOST_PAGES {
            let page = self.0.ledger.in_doubt(after, MAX_PAGE).await?;
            let mut theirs = page.records.iter().map(|it| &it.found.body.action);
            if theirs.any(|it| {
                (&it.tool, &it.caller) == (&ours.tool, &ours.caller) && it.has_identity_of(ours)
            }) {
                return Ok(true);
            }
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        Ok(false)
    }

    /// Tells the claim what it may send.
    pub fn give(&self, consent: Consent) {
        self.notes(|notes| notes.consent = Some(consent));
    }

    /// Whether a request has left under the consent, if the ledger's claim has seen the call.
    pub fn was_sent(&self) -> Option<bool> {
        self.notes(|notes| notes.was_sent)
    }

    /// Whether the record that the call met last is of another attempt than its consent is bound to.
    pub fn met_another_attempt(&self) -> bool {
        self.notes(|notes| notes.met_another_attempt)
    }

    /// Whether an edit came too late, since another call had gone ahead with the action as it was.
    pub fn met_original(&self) -> bool {
        self.notes(|notes| notes.met_original)
    }
}

pub(crate) fn is_recoverable(found: &Found, call: &Target) -> bool {
    found.admission == Admission::Recover
        && (has_status_check(found, call) || found.can_resend(Duration::MAX))
}

fn has_status_check(found: &Found, call: &Target) -> bool {
    found.body.action.status_check || call.action.status_check
}

impl fmt::Debug for Handoff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handoff")
            .field("id", &self.0.target.key)
            .finish_non_exhaustive()
    }
}
