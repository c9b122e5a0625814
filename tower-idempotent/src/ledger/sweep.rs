//! Going through the open records with no caller, at a cost that does not grow with their number.
//!
//! The processes that can ask the same status checks take turns, by one record. A turn reads the
//! newest open records, so that a fresh doubt is seen at once, and the next stretch of a lap through
//! all of them.

use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tower_classify::Fingerprint;
use tower_state_store::{Cursor, Filter, Key, Query, Record, Written, records};

use super::{Found, Ledger, target::key_of};
use crate::{
    ActionRecord, LedgerError,
    body::{OPEN, SPACE, millis, unix_millis},
    transition::Status,
};

const NEWEST: usize = 16;
const STRETCH: usize = 48;
const PROGRESS_LIFE: Duration = Duration::from_hours(24);

/// Where the turns have got to. Its times are the store's.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    turn_ms: u64,
    /// When the last lap began, and when this one did.
    laps_ms: (u64, u64),
    after: Option<String>,
}

/// Some open records, and the stretch of time that this look at them answers for.
type Look = (Vec<Record>, (u64, u64));

#[doc(hidden)]
impl Ledger {
    /// How often a turn can be taken.
    pub const SWEEP_PERIOD: Duration = Duration::from_secs(1);

    /// Takes a turn if one is due, and gives the doubts that it is time to ask about. It also marks
    /// as a doubt each claim that it sees whose owner has died.
    ///
    /// `checked` has the tools with a status check, each with its settling time, in a fixed order.
    pub async fn sweep(
        &self,
        checked: &[(String, Duration)],
    ) -> Result<Vec<ActionRecord>, LedgerError> {
        let settling = |found: &Found| {
            let tool = checked.iter().find(|it| it.0 == *found.body.action.tool);
            tool.map(|(_, settling)| *settling)
        };
        let newest = Filter::TagNewestFirst(OPEN.into());
        let newest = self.in_time(self.list(newest, None, NEWEST)).await?;
        let is_work = |found: Found| found.is_abandoned() || settling(&found).is_some();
        if newest.len() < NEWEST && !self.doubts_among(&newest).any(is_work) {
            return Ok(Vec::new());
        }
        let team = Fingerprint::of(checked).expect("names and times have a fingerprint");
        let key = Key {
            space: "ledger_sweep",
            ..key_of(team, None)
        };
        let mut doubts: Vec<(Found, bool)> = Vec::new();
        for (records, (from, until)) in self.in_time(self.take_turn(key, newest)).await? {
            for found in self.doubts_among(&records) {
                let ago = |ms| Duration::from_millis(unix_millis(found.read_at).saturating_sub(ms));
                let age = settling(&found).map(|settling| found.age(settling));
                let is_due = age.is_some_and(|age| age.is_due(ago(from), ago(until)));
                if doubts.iter().all(|(other, _)| other.key != found.key) {
                    doubts.push((found, is_due));
                }
            }
        }
        let abandoned = doubts.iter_mut().filter(|(found, _)| found.is_abandoned());
        // One that fails is still abandoned at the next look.
        join_all(abandoned.map(|(found, _)| self.in_time(self.mark_abandoned(found)))).await;
        let due = doubts.into_iter().filter(|(_, is_due)| *is_due);
        Ok(due.map(|(found, _)| ActionRecord::new(found)).collect())
    }

    /// Gives nothing if another process has had this turn.
    async fn take_turn(&self, key: Key, newest: Vec<Record>) -> Result<Vec<Look>, LedgerError> {
        let now = unix_millis(
            newest
                .first()
                .map_or(SystemTime::UNIX_EPOCH, |it| it.read_at),
        );
        let held = self.store().get(key).await?;
        // After damage, or a step back of the calendar, the turns start again.
        let mut progress = (held.as_ref())
            .and_then(|held| {
                let progress = records::decode::<Progress>(held).ok();
                progress.filter(|it| it.turn_ms <= unix_millis(held.read_at))
            })
            .unwrap_or_default();
        if now.saturating_sub(progress.turn_ms) < millis(Self::SWEEP_PERIOD) * 9 / 10 {
            return Ok(Vec::new());
        }
        let has_more = newest.len() == NEWEST;
        let mut looks = vec![(newest, (progress.turn_ms, now))];
        progress.turn_ms = now;
        // A stretch that reaches the end of a lap goes on into the next.
        let mut room = if has_more { STRETCH } else { 0 };
        while room > 0 {
            let after = progress.after.take();
            let after = after.and_then(|text| Cursor::parse(SPACE, &text));
            if after.is_none() {
                progress.laps_ms = (progress.laps_ms.1, now);
            }
            let records = self.list(Filter::Tag(OPEN.into()), after, room).await?;
            let last = records.last().filter(|_| records.len() >= room);
            progress.after = last.map(|last| Cursor::from(last).to_string());
            room = after.map_or(0, |_| room.saturating_sub(records.len()));
            looks.push((records, progress.laps_ms));
        }
        let entry = records::encode(&progress).expires_in(PROGRESS_LIFE);
        let over = held.map(|held| held.entry.version);
        Ok(match records::put(self.store(), key, over, entry).await? {
            Written::Stored { .. } => looks,
            Written::Refused(_) => Vec::new(),
        })
    }

    async fn list(
        &self,
        filter: Filter,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Vec<Record>, LedgerError> {
        let query = Query {
            space: SPACE,
            filter,
            after,
            limit,
        };
        let asked = Instant::now();
        let records = self.store().list(query).await?;
        if let Some(record) = records.first() {
            self.0.clock.observe(asked, record.read_at);
        }
        Ok(records)
    }

    fn doubts_among(&self, records: &[Record]) -> impl Iterator<Item = Found> {
        let readable = records.iter().filter_map(|it| self.decode(it).ok());
        readable.filter(|found| found.body.state == Status::InDoubt)
    }
}
