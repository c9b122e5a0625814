//! How doubts ended. An action's record may soon expire or be written over, so this is kept apart.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tower_state_store::{
    Filter, Key, Record, StoreError, Version,
    records::{self, MAX_PAGE},
};

use super::{Doubt, Ledger, MARKED, PageToken};
use crate::{
    LedgerError,
    body::{Body, SPACE},
    transition::Status,
};

const RESOLUTIONS: &str = "ledger-resolution";
const SETTLED: &str = "settled";
const KEPT: Duration = Duration::from_hours(90 * 24);

/// How one doubt ended, if an operator ended it or a person had approved its call.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resolution {
    /// The [id](crate::ActionRecord::id) of the action's record.
    pub record: String,
    /// The [revision](crate::ActionRecord::revision) of that record when the doubt ended.
    pub revision: u64,
    /// The tool that was called.
    pub tool: String,
    /// The run that called it.
    pub run: Option<String>,
    /// Whose action it is.
    pub caller: Option<String>,
    /// The identity fields, as JSON.
    pub identity: Vec<Box<RawValue>>,
    /// The request for approval that the call was sent under.
    pub approval: Option<String>,
    /// Whether the action happened.
    pub happened: bool,
    /// The operator who said so. `None` if a status check or a resend found out.
    pub by: Option<String>,
    /// The operator who last had it resent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resent_by: Option<String>,
    /// When, on the store's clock.
    #[serde(skip, default = "epoch")]
    pub at: SystemTime,
}

fn epoch() -> SystemTime {
    SystemTime::UNIX_EPOCH
}

impl Ledger {
    /// A page of what operators have settled or resent in the last 90 days, newest first, and where the next
    /// page starts.
    pub async fn settlements(
        &self,
        after: Option<PageToken>,
        limit: usize,
    ) -> Result<(Vec<Resolution>, Option<PageToken>), LedgerError> {
        let (filter, after) = (Filter::TagNewestFirst(SETTLED.into()), after.map(|it| it.0));
        let limit = limit.min(MAX_PAGE);
        let (page, next) =
            records::page(self.store(), RESOLUTIONS, filter, after, limit, read).await?;
        Ok((page, next.map(PageToken)))
    }

    /// How the doubts of the record with this [id](crate::ActionRecord::id) ended, oldest first.
    pub async fn resolutions(&self, id: &str) -> Result<Vec<Resolution>, LedgerError> {
        let filter = Filter::Group(group_of(Key::parse(SPACE, id)?));
        let (mut all, _) =
            records::page(self.store(), RESOLUTIONS, filter, None, MAX_PAGE, read).await?;
        all.sort_by_key(|it| it.at);
        Ok(all)
    }

    /// Notes that `body` has ended the doubt of the record's version `seen`. The end stands even if
    /// this fails.
    pub(super) async fn note_resolution(&self, key: Key, seen: Version, body: &Body) {
        let resolution = Resolution {
            record: key.to_string(),
            revision: seen.0 & !MARKED,
            tool: body.action.tool.to_string(),
            run: body.action.run.clone(),
            caller: body.action.caller.clone(),
            identity: body.action.identity.clone(),
            approval: body.approval.clone(),
            happened: body.state == Status::Done,
            by: body.settled_by.clone(),
            resent_by: body.resent_by.clone(),
            at: epoch(),
        };
        // A request knows the record of the call as it was asked, before any edit.
        let original = (body.action.edit.as_ref())
            .and_then(|edit| Key::parse(SPACE, &edit.original.id).ok())
            .filter(|&original| original != key);
        for record in [key].into_iter().chain(original) {
            let mut entry = records::encode(&resolution).expires_in(KEPT);
            entry.tag = (record == key && body.had_operator()).then_some(SETTLED.into());
            let place = Key {
                space: RESOLUTIONS,
                group: group_of(record),
                id: key.id ^ u128::from(body.attempt),
            };
            if let Err(error) = self.store().insert(place, entry).await {
                tracing::warn!(record = %key, %error, "the end of a doubt is not in the history");
            }
        }
    }
}

impl Body {
    fn had_operator(&self) -> bool {
        self.settled_by.is_some() || self.resent_by.is_some()
    }

    /// Whether this body ends a doubt in which a person had a part.
    pub(super) fn is_resolution(&self) -> bool {
        matches!(self.state, Status::Done | Status::NotDone)
            && (self.had_operator() || self.approval.is_some() && self.doubt != Doubt::None)
    }
}

fn group_of(record: Key) -> u64 {
    record.group ^ (record.id >> 64) as u64
}

fn read(record: &Record) -> Result<Option<Resolution>, StoreError> {
    Ok(Some(Resolution {
        at: record.created_at,
        ..records::decode(record)?
    }))
}

// Arguments must stay out of logs.
impl fmt::Debug for Resolution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resolution")
            .field("record", &self.record)
            .field("happened", &self.happened)
            .field("by", &self.by)
            .finish_non_exhaustive()
    }
}
