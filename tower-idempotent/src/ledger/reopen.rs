//! Actions that become new again once another has succeeded.
//!
//! A marker record names the last success that reopened a tool. An action notes that name when it
//! is done, and is reopened once the marker holds another. No clocks are compared.

use serde::{Deserialize, Serialize};
use tower_classify::Fingerprint;
use tower_state_store::{
    Key, Version,
    records::{self, decode, encode},
};

use super::{Ledger, target::key_of};
use crate::{Intent, LedgerError, body::StoredAction};

const SPACE: &str = "ledger_reopening";

#[derive(Clone)]
pub(super) struct Rule {
    tool: String,
    by: String,
}

#[derive(Serialize, Deserialize)]
struct Marker {
    last: Option<u64>,
}

impl Ledger {
    /// Once a call to `by` succeeds, the actions of `tool` that were done before it are new again:
    /// book, cancel and book makes two bookings.
    ///
    /// It reopens those of the same caller: in the same run, or in any if they are once-ever or in
    /// a window. That is all of them, unless both intents name a [subject](Intent::subject). An
    /// action in doubt is never reopened.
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
        self.move_markers(&self.markers_moved(intent), Version::fresh().0)
            .await
    }

    pub(super) fn marker_watched(&self, intent: &Intent, run: Option<&str>) -> Option<String> {
        let rule = self
            .0
            .reopenings
            .iter()
            .find(|rule| *rule.tool == *intent.action.tool)?;
        marker(&rule.tool, intent, run, intent.naming.subject.as_ref())
    }

    pub(super) fn markers_moved(&self, intent: &Intent) -> Vec<String> {
        let mut markers = Vec::new();
        for rule in self
            .0
            .reopenings
            .iter()
            .filter(|rule| *rule.by == *intent.action.tool)
        {
            for run in [None, intent.action.run.as_deref()] {
                for subject in [None, intent.naming.subject.as_ref()] {
                    markers.extend(marker(&rule.tool, intent, run, subject));
                }
            }
        }
        markers.sort_unstable();
        markers.dedup();
        markers
    }

    pub(super) async fn last_reopening(&self, marker: &str) -> Result<Option<u64>, LedgerError> {
        match self.store().get(Key::parse(SPACE, marker)?).await? {
            Some(record) => Ok(decode::<Marker>(&record)?.last),
            None => Ok(None),
        }
    }

    /// Reopens what `action` does, and gives the last reopening of `action` itself.
    pub(super) async fn mark_success(
        &self,
        action: &StoredAction,
        attempt: u64,
    ) -> Result<Option<u64>, LedgerError> {
        self.move_markers(&action.reopens, attempt).await?;
        self.watch(action).await
    }

    /// Makes the action's marker last as long as the action, and gives its last reopening.
    pub(super) async fn watch(&self, action: &StoredAction) -> Result<Option<u64>, LedgerError> {
        let Some(marker) = &action.watches else {
            return Ok(None);
        };
        records::update(self.store(), Key::parse(SPACE, marker)?, |record| {
            let (mut last, mut ttl) = (None, action.keep());
            if let Some(record) = record {
                last = decode::<Marker>(record)?.last;
                ttl = ttl.zip(record.entry.ttl).map(|(ours, its)| ours.max(its));
            }
            Ok((Some(encode(&Marker { last }).expires_in(ttl)), last))
        })
        .await
    }

    /// A marker that is absent has no action to reopen, and stays absent.
    async fn move_markers(&self, markers: &[String], attempt: u64) -> Result<(), LedgerError> {
        let moved = Marker {
            last: Some(attempt),
        };
        for marker in markers {
            records::update(self.store(), Key::parse(SPACE, marker)?, |record| {
                let entry = record.map(|record| encode(&moved).expires_in(record.entry.ttl));
                Ok::<_, LedgerError>((entry, ()))
            })
            .await?;
        }
        Ok(())
    }
}

fn marker(
    tool: &str,
    intent: &Intent,
    run: Option<&str>,
    subject: Option<&Fingerprint>,
) -> Option<String> {
    let caller = &intent.action.caller;
    let hash = Fingerprint::of(&(tool, caller, run, subject)).ok()?;
    Some(key_of(hash, run).to_string())
}
