//! What a once-ever action reopens in the other runs that are given it.
//!
//! Suppose that a run cancels, is then given the booking that another run has made, and cancels
//! again. The booking's claim took its turn only in its own run, so it takes a [`Late`] one here.

use super::{Found, Ledger, Target, order::join};
use crate::{
    LedgerError,
    marker::{Late, Mark, Marker, Role},
};

impl Found {
    /// Makes the action that of the call's run too, which is about to resend it.
    pub(crate) fn share_for_resend(&mut self, call: &Target) {
        self.body.share_with(call.action.run.as_ref());
        let late = |mark: &Mark| Mark {
            is_late: true,
            ..mark.clone()
        };
        let marks: Vec<_> = self.marks_to_take(call).map(late).collect();
        self.body.marks.extend(marks);
    }

    /// The turns that a call from another run would have taken, and the record has not.
    fn marks_to_take<'a>(&'a self, call: &'a Target) -> impl Iterator<Item = &'a Mark> {
        // A reviewer's edit can lead a call to an action with another subject.
        let is_shared =
            self.body.action.run != call.action.run && call.keys().any(|key| key == self.key);
        call.marks.iter().filter(move |mark| {
            let is_same = |own: &Mark| own.id == mark.id && own.role == mark.role;
            is_shared && mark.role == Role::Reopens && !self.body.marks.iter().any(is_same)
        })
    }
}

impl Ledger {
    /// Tells the markers of the call's run of a success that it is about to be given. Safe to repeat.
    pub(crate) async fn mark_shared_success(
        &self,
        found: &Found,
        call: &Target,
    ) -> Result<(), LedgerError> {
        for mark in found.marks_to_take(call) {
            let (body, late) = (&found.body, Late::of(&found.body.marks, false));
            if late.says_nothing() {
                break;
            }
            let tell = |marker: &mut Marker, now| {
                if !marker.has_success_of(body.attempt) {
                    join(marker, mark, body, Some(found.key), now, Some(late.clone()));
                    marker.succeed(body.attempt);
                }
            };
            self.change_marker(&mark.id, false, tell).await?;
        }
        Ok(())
    }
}
