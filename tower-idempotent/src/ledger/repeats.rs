//! What the ledger reads and writes for [actions that are meant to repeat](crate::repetition).
//!
//! Suppose that a save fails for want of a folder, and the folder is then made. The same save may now
//! work. So a tool's own error notes the current *spell* of its run, and any write's success ends that
//! spell. While nothing has failed there is no spell, and a success costs one read.
//!
//! A success that nobody has read begins a spell too. Once that has ended, another write may have
//! replaced its effect, so its result answers no repeat.

use std::time::Duration;

use tower_classify::Fingerprint;
use tower_state_store::{Key, Version, records};

use super::{Found, Ledger, Target, target::key_of};
use crate::{
    LedgerError,
    body::{Body, StoredAction},
    repetition::{Last, Witness},
    transition::{Admission, Status},
};

const SPACE: &str = "ledger_spell";
/// A spell outlasts the window of its last error, which is recorded just after it.
const MARGIN: Duration = Duration::from_mins(10);

fn key(caller: Option<&str>, run: Option<&str>) -> Key {
    let hash = Fingerprint::of(&(caller, run)).expect("text has a fingerprint");
    Key {
        space: SPACE,
        ..key_of(hash, run)
    }
}

fn key_for(action: &StoredAction) -> Key {
    key(action.caller.as_deref(), action.run.as_deref())
}

impl Ledger {
    /// Says that a write has succeeded, after which the calls that ended in a tool's own error may be
    /// made again.
    #[doc(hidden)]
    pub async fn note_success(
        &self,
        caller: Option<&str>,
        run: Option<&str>,
    ) -> Result<(), LedgerError> {
        let end = records::update(self.store(), key(caller, run), |spell| {
            let gone = spell.map(|_| records::encode(&0).expires_in(Duration::ZERO));
            Ok((gone, ()))
        });
        self.in_time(end).await
    }

    /// The spell that an outcome falls in.
    pub(super) async fn join_spell(&self, body: &Body) -> Result<u64, LedgerError> {
        let window = body.action.repeats.as_ref().map_or(0, |it| it.window_ms);
        let ttl = Duration::from_millis(window).saturating_add(MARGIN);
        records::update(self.store(), key_for(&body.action), |spell| {
            let spell = spell.filter(|_| body.state != Status::Done);
            let spell = spell.map_or(Ok(Version::fresh().0), records::decode)?;
            Ok((Some(records::encode(&spell).expires_in(ttl)), spell))
        })
        .await
    }

    /// Whether the record is of a spell that has ended.
    async fn is_past(&self, body: &Body) -> Result<bool, LedgerError> {
        if body.spell.is_none() {
            return Ok(false);
        }
        let current = self.store().get(key_for(&body.action)).await?;
        Ok(current.as_ref().map(records::decode).transpose()? != body.spell)
    }

    pub(super) async fn admit_repeat(
        &self,
        witness: &Witness,
        call: &Target,
        found: &Found,
        matches: bool,
    ) -> Result<Admission, LedgerError> {
        let (body, now) = (&found.body, call.action.repeats.as_ref());
        let then = body.action.repeats.as_ref();
        let in_window = then.is_none_or(|it| !it.time_left(found.quiet).is_zero());
        let is_new_turn = now.is_some_and(|now| {
            now.turn.is_some() && then.is_some_and(|then| then.turn != now.turn)
        });
        let holds_back = match (body.state, body.spell) {
            _ if !in_window => false,
            (Status::InDoubt, Some(_)) if is_new_turn => false,
            (Status::InDoubt, _) => !self.is_past(body).await?,
            _ => body.unread,
        };
        let is_stale = body.state == Status::Done && body.unread && self.is_past(body).await?;
        let same_words = then.zip(now).is_some_and(|(a, b)| a.words == b.words);
        Ok(witness.admit(Last {
            attempt: body.attempt,
            state: body.state,
            matches,
            same_words: matches && same_words && !is_stale,
            holds_back,
        }))
    }
}
