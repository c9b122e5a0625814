//! Recording an edited call under its original intent too.

use tower_state_store::{
    Key, Version, Written,
    records::{self, MAX_RACES},
};

use super::{Found, Ledger, Target};
use crate::{
    LedgerError,
    body::{Body, Edit, Json, SPACE},
    transition::{Admission, Status},
};

impl Ledger {
    /// Points the original's key at the edited call, which is claimed unless `found`. Gives the
    /// record that the call must obey, which is the original's if that has gone ahead by itself.
    ///
    /// The claim comes first, so that nobody sees a pointer to nothing and runs the original.
    pub(super) async fn point(
        &self,
        original: &Target,
        edited: &Target,
        found: Option<Found>,
    ) -> Result<Option<Found>, LedgerError> {
        let state = match &found {
            None => Status::Running,
            Some(it) if matches!(it.admission, Admission::Conflict | Admission::Undone) => {
                return Ok(found);
            }
            Some(it) => it.body.state,
        };
        let mut pointer = Body::new(state, original.action.clone(), 0);
        pointer.action_mut().edit.clone_from(&edited.action.edit);
        pointer.edited_to = Some(Box::new(edited.link()));

        let mut over = None;
        for _ in 0..MAX_RACES {
            let entry = pointer.entry(Version::fresh());
            over = match records::put(self.store(), original.key, over, entry).await? {
                Written::Stored { .. } => return Ok(found),
                Written::Refused(None) => None,
                Written::Refused(Some(record)) => match self.interpret(original, &record).await? {
                    Some(other) if other.key != edited.key => return Ok(Some(other)),
                    Some(_) if found.is_some() => return Ok(found),
                    _ => Some(record.entry.version),
                },
            };
        }
        Err(LedgerError::Changed)
    }

    /// Gives the pointer to the record under `key` that record's state, and so its lifetime.
    pub(super) async fn update_pointer(&self, key: Key, body: &Body) -> Result<(), LedgerError> {
        let id = key.to_string();
        let Some(edit) = body
            .action
            .edit
            .as_ref()
            .filter(|edit| edit.original.id != id)
        else {
            return Ok(());
        };
        if let Some(record) = self
            .store()
            .get(Key::parse(SPACE, &edit.original.id)?)
            .await?
        {
            let mut pointer = Found::read(&record)?;
            if pointer
                .body
                .edited_to
                .as_ref()
                .is_some_and(|to| to.id == id)
            {
                pointer.body.state = body.state;
                pointer.body.action_mut().held = body.action.held;
                self.write(&mut pointer.fence(), &pointer.body).await?;
            }
        }
        Ok(())
    }

    /// After a call has succeeded further in: if no record matches it, it was edited on the way,
    /// by a request that does not carry its original. Makes a repeat replay `result`.
    pub(crate) async fn note_edit(
        &self,
        original: &Target,
        result: impl FnOnce() -> Option<Json>,
    ) -> Result<(), LedgerError> {
        let edit = |result| {
            Some(Box::new(Edit {
                original: original.link(),
                change: None,
                result,
            }))
        };
        match self.store().get(original.key).await? {
            None => {
                let mut body = Body::new(Status::Done, original.action.clone(), 0);
                body.action_mut().edit = edit(None);
                body.result = result();
                body.reopening = self.watch(&original.action).await?;
                let _ = self
                    .store()
                    .insert(original.key, body.entry(Version::fresh()))
                    .await?;
            }
            Some(record) => {
                let mut found = Found::read(&record)?;
                let action = &found.body.action;
                if found.body.state == Status::Done
                    && action.matches != original.action.matches
                    && action.edit.is_none()
                {
                    found.body.action_mut().edit = edit(result());
                    self.write(&mut found.fence(), &found.body).await?;
                }
            }
        }
        Ok(())
    }
}
