//! Changing a record that one has read or claimed.

use tower_state_store::{Key, Version, Written};

use super::{Doubt, Found, Ledger};
use crate::{LedgerError, body::Body, transition::Status};

/// The right to change one record, which ends when anybody else changes it.
///
/// All its writes have versions that differ only in their top bits. So it knows its own write
/// again, even one whose answer was lost.
#[derive(Clone, Copy)]
pub(super) struct Fence {
    pub(super) key: Key,
    pub(super) expected: Version,
    last: Version,
}

impl Fence {
    const STEP: u64 = 1 << 44;

    /// For a writer whose first write has the version `first`.
    pub(super) fn starting_with(key: Key, first: Version) -> Self {
        Self {
            key,
            expected: first,
            last: first,
        }
    }

    fn next(&mut self) -> Version {
        self.last = Version(self.last.0.wrapping_add(Self::STEP));
        self.last
    }

    fn wrote(&self, version: Version) -> bool {
        version.0 % Self::STEP == self.last.0 % Self::STEP
    }
}

impl Ledger {
    /// Stores `body`, and says whether the fence still held.
    pub(super) async fn write(
        &self,
        fence: &mut Fence,
        body: &mut Body,
    ) -> Result<bool, LedgerError> {
        let opens_doubt = body.state == Status::InDoubt && body.has_news();
        loop {
            if body.has_news() {
                Box::pin(self.announce(fence.key, body)).await?;
            }
            let entry = body.entry(fence.next());
            match self.store().swap(fence.key, fence.expected, entry).await? {
                Written::Stored { .. } => {
                    fence.expected = fence.last;
                    if opens_doubt {
                        self.warn_of_doubt(fence.key, body);
                    }
                    return Ok(true);
                }
                Written::Refused(Some(record))
                    if fence.wrote(record.entry.version)
                        && record.entry.version != fence.expected =>
                {
                    fence.expected = record.entry.version;
                    // It may have been marked as abandoned, and that doubt's end is news.
                    if self.decode(&record)?.body.doubt == Doubt::Told {
                        body.doubt = Doubt::Told;
                    }
                }
                Written::Refused(_) => return Ok(false),
            }
        }
    }

    /// Stores how an action ended, with all that follows from it. Safe to repeat.
    pub(super) async fn conclude(
        &self,
        fence: &mut Fence,
        body: &mut Body,
    ) -> Result<bool, LedgerError> {
        // Markers go first. A crash in between leaves a doubt, whose end brings us here again.
        let has_markers = !body.marks.is_empty()
            || body.action.watches.is_some()
            || !body.action.reopens.is_empty();
        if has_markers && body.state == Status::Done {
            Box::pin(self.mark_success(body)).await?;
        }
        if body.spell.is_some() && matches!(body.state, Status::InDoubt | Status::Done) {
            body.spell = Some(Box::pin(self.join_spell(body)).await?);
        }
        let is_capped = body.action.max_calls.is_some();
        let is_used = body.state == Status::Done || body.was_refused;
        if is_capped && is_used {
            Box::pin(self.end_place(body, true)).await?;
        }
        let seen = fence.expected;
        let stored = self.rewrite(fence, body).await?;
        if is_capped && stored && !is_used && body.state == Status::NotDone {
            Box::pin(self.end_place(body, false)).await?;
        }
        if has_markers && stored && body.state != Status::InDoubt {
            Box::pin(self.leave_markers(body)).await?;
        }
        if stored && body.is_resolution() {
            Box::pin(self.note_resolution(fence.key, seen, body)).await;
        }
        Ok(stored)
    }

    pub(super) fn warn_of_doubt(&self, record: Key, body: &Body) {
        if let Some(suppressed) = self.0.new_doubts.admit() {
            let tool = &*body.action.tool;
            tracing::warn!(tool, %record, suppressed, "an action is in doubt: it may have happened");
        }
    }

    /// Stores `body`, and lets the pointer to it last as long.
    pub(super) async fn rewrite(
        &self,
        fence: &mut Fence,
        body: &mut Body,
    ) -> Result<bool, LedgerError> {
        if !self.write(fence, body).await? {
            return Ok(false);
        }
        tracing::debug!(record = %fence.key, tool = &*body.action.tool, state = %body.state, "recorded the outcome");
        if body.action.edit.is_some() {
            Box::pin(self.update_pointer(fence.key, body)).await?;
        }
        Ok(true)
    }

    /// Ends a doubt as `found` now has it, unless the record has changed since it was read.
    pub(crate) async fn end_doubt(&self, found: &mut Found) -> Result<bool, LedgerError> {
        self.conclude(&mut found.fence(), &mut found.body).await
    }
}

impl Found {
    pub(super) fn fence(&self) -> Fence {
        Fence {
            expected: self.version,
            ..Fence::starting_with(self.key, Version::fresh())
        }
    }
}
