//! Recording an edited call under its original intent too.

use tower_state_store::{
    Key, Version, Written,
    records::{self, MAX_RACES},
};

use super::{Entered, Ledger, Target};
use crate::{
    DownstreamKey, LedgerError,
    body::{Body, Json, Link, SPACE},
    transition::{Admission, Status},
};

impl Ledger {
    /// Points the original's key at the edited call. Gives what the call must obey, which is the
    /// original's record if that has gone ahead by itself.
    ///
    /// The claim comes first, so that nobody sees a pointer to nothing and runs the original.
    pub(super) async fn point<'a>(
        &self,
        original: &Target,
        edited: &Target,
        entered: Entered<'a>,
    ) -> Result<Entered<'a>, LedgerError> {
        let (key, body) = match &entered {
            Entered::Claimed(claim) => (claim.fence.key, &claim.body),
            Entered::Met(it) if !it.matches || it.admission == Admission::Undone => {
                return Ok(entered);
            }
            Entered::Met(found) => (found.key, &found.body),
        };
        let mut pointer = Body::new(body.state, original.action.clone(), 0);
        pointer.action_mut().edit.clone_from(&edited.action.edit);
        let (id, matches) = (key.to_string(), body.action.matches);
        pointer.edited_to = Some(Box::new(Link { id, matches }));

        let mut over = None;
        for _ in 0..MAX_RACES {
            let entry = pointer.entry(Version::fresh());
            let record = match records::put(self.store(), original.key, over, entry).await? {
                Written::Stored { .. } => return Ok(entered),
                Written::Refused(record) => record,
            };
            over = record.as_ref().map(|record| record.entry.version);
            if let Some(record) = record
                && let Some(mut other) = self.interpret(original, &record).await?
                && other.stands()
            {
                if other.key != key && self.rely_on(&mut other, original).await? {
                    return Ok(Entered::Met(other));
                }
                if other.key != key {
                    return Err(LedgerError::Changed);
                }
                if matches!(entered, Entered::Met(_)) {
                    return Ok(entered);
                }
            }
        }
        Err(LedgerError::Changed)
    }

    /// Gives the pointer to the record under `key` that record's state, and so its lifetime.
    pub(super) async fn update_pointer(&self, key: Key, body: &Body) -> Result<(), LedgerError> {
        let Some(edit) = &body.action.edit else {
            return Ok(());
        };
        let id = key.to_string();
        if edit.original.id != id
            && let Some(mut pointer) = self.read(Key::parse(SPACE, &edit.original.id)?).await?
            && pointer
                .body
                .edited_to
                .as_ref()
                .is_some_and(|to| to.id == id)
        {
            (pointer.body.state, pointer.body.approval) = (body.state, body.approval.clone());
            pointer.body.action_mut().held = body.action.held;
            self.write(&mut pointer.fence(), &mut pointer.body).await?;
        }
        Ok(())
    }

    /// Keeps the result of an edited call as its caller saw it, with whatever the gate has added.
    pub(crate) async fn keep_marked_result(
        &self,
        sent: DownstreamKey,
        result: Option<Json>,
    ) -> Result<(), LedgerError> {
        if let Some(mut found) = self.read(sent.record).await?
            && (found.body.attempt, found.body.state) == (sent.attempt, Status::Done)
            && let Some(edit) = &mut found.body.action_mut().edit
        {
            edit.result = result;
            self.write(&mut found.fence(), &mut found.body).await?;
        }
        Ok(())
    }
}
