//! From an intent to the record that it names.

use std::sync::Arc;

use tower_classify::Fingerprint;
use tower_state_store::Key;
use tracing::{Span, level_filters::LevelFilter};

use super::Ledger;
use crate::{
    Intent, LedgerError,
    body::{Edit, Link, SPACE, StoredAction, millis},
    intent::Scope,
};

/// A valid intent, with its key.
pub(crate) struct Target {
    pub(crate) key: Key,
    pub(crate) action: Arc<StoredAction>,
    /// The intent before an edit, if it has another key.
    pub(crate) original: Option<Box<Target>>,
}

impl Target {
    pub(super) fn link(&self) -> Link {
        Link {
            id: self.key.to_string(),
            matches: self.action.matches,
        }
    }
}

pub(crate) fn record_on_span(key: Key) {
    if LevelFilter::current() != LevelFilter::OFF {
        Span::current().record("tool.idempotency_key", tracing::field::display(key));
    }
}

/// The key of the record that `hash` names, among those of its run if it has one.
pub(crate) fn key_of(hash: Fingerprint, run: Option<&str>) -> Key {
    Key {
        space: SPACE,
        group: run.map_or(hash.to_u64(), group_of),
        id: hash.to_u128(),
    }
}

impl Ledger {
    pub(crate) fn target(&self, mut intent: Intent) -> Result<Target, LedgerError> {
        let invalid = |tool: &str, fault: &str| {
            LedgerError::InvalidIntent(format!("the call to `{tool}` has {fault}"))
        };
        if let Some(fault) = intent.fault() {
            return Err(invalid(&intent.action.tool, fault));
        }
        let (scope, run, keep) = match intent.naming.scope {
            Scope::Run => (0, intent.action.run.as_deref(), Some(self.0.retention)),
            Scope::Forever => (1, None, None),
            Scope::Window(window) => (2, None, Some(window)),
        };
        let caller = &intent.action.caller;
        let hash = (intent.naming.hash)
            .add(&(
                &*intent.action.tool,
                caller,
                scope,
                run,
                intent.naming.sequence,
            ))
            .map_err(|_| invalid(&intent.action.tool, "no fingerprint"))?
            .finish();
        let key = key_of(hash, run);
        let in_run = run.is_some();
        if !self.0.reopenings.is_empty() {
            intent.action.watches = self.marker_watched(&intent, run);
            intent.action.reopens = self.markers_moved(&intent);
        }
        let mut action = intent.action;
        action.held &= in_run;
        action.lease_ms = self.lease_ms();
        action.keep_ms = keep.map(millis);
        let mut original = None;
        if let Some(edited_from) = intent.naming.original.take() {
            let (unedited, change) = *edited_from;
            let unedited = self.target(unedited)?;
            action.edit = Some(Box::new(Edit {
                original: unedited.link(),
                change: Some(change),
                result: None,
            }));
            original = (unedited.key != key).then(|| Box::new(unedited));
        }
        Ok(Target {
            key,
            action: action.into(),
            original,
        })
    }
}

/// FNV-1a, which is stable and costs next to nothing. A group only keeps records together, so
/// runs that collide come to no harm.
pub(super) fn group_of(run: &str) -> u64 {
    run.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}
