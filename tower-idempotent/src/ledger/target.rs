//! From an intent to the record that it names.

use std::{iter, sync::Arc};

use tower_classify::Fingerprint;
use tower_state_store::Key;
use tracing::{Span, level_filters::LevelFilter};

use super::Ledger;
use crate::{
    Intent, LedgerError,
    body::{Edit, Json, Link, SPACE, StoredAction, millis},
    intent::{Proof, Scope},
    marker::Mark,
    repetition::Witness,
};

/// A valid intent, with its key.
#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) key: Key,
    pub(crate) action: Arc<StoredAction>,
    /// The intent before an edit, if it has another key.
    pub(super) original: Option<Box<Target>>,
    pub(super) marks: Vec<Mark>,
    /// The same call by other recipes, as of `revision`.
    earlier: Vec<Target>,
    pub(crate) revision: u64,
    pub(super) proof: Proof,
    pub(super) exact: Vec<String>,
    /// Present if the action is meant to repeat.
    pub(super) witness: Option<Witness>,
}

impl Target {
    pub(crate) fn new(key: Key, action: Arc<StoredAction>) -> Self {
        Self {
            key,
            action,
            original: None,
            marks: Vec::new(),
            earlier: Vec::new(),
            revision: 0,
            proof: Proof::Always,
            exact: Vec::new(),
            witness: None,
        }
    }

    pub(super) fn link(&self) -> Link {
        Link {
            id: self.key.to_string(),
            matches: self.action.matches,
        }
    }

    /// Says that this call was made out of `original` on the way, if it differs or has a `change`.
    pub(crate) fn note_edit_of(&mut self, original: &Self, change: Option<Json>) -> bool {
        let is_same = (self.key, self.action.matches) == (original.key, original.action.matches);
        let is_edit = self.action.edit.is_none() && (change.is_some() || !is_same);
        if is_edit {
            let edit = Edit {
                original: original.link(),
                change,
                was_not_sent: false,
                result: None,
            };
            Arc::make_mut(&mut self.action).edit = Some(Box::new(edit));
            self.original = (original.key != self.key).then(|| Box::new(original.clone()));
        }
        is_edit
    }

    /// Says that this is the call that was `looked_up`, though a gate may have changed it since.
    pub(crate) fn go_on_from(&mut self, looked_up: &Self) {
        if self.repeats() {
            let repeats = &mut Arc::make_mut(&mut self.action).repeats;
            repeats.clone_from(&looked_up.action.repeats);
            if self.key == looked_up.key {
                self.witness.clone_from(&looked_up.witness);
            }
        }
    }

    pub(crate) fn repeats(&self) -> bool {
        self.witness.is_some()
    }

    /// Whether `sent` had an attachment and this call has none. It may then reach another account,
    /// which knows neither the effect nor the key.
    pub(crate) fn lacks_attachment_of(&self, sent: &StoredAction) -> bool {
        sent.attached && !self.action.attached
    }

    pub(super) fn has_looked(&self) {
        self.witness.iter().for_each(Witness::has_looked);
    }

    /// Whether the action is meant to repeat, and this call's answer would reach nobody.
    pub(crate) fn has_left(&self) -> bool {
        self.witness.as_ref().is_some_and(Witness::has_left)
    }

    /// Each key that the action may be recorded under, its own first.
    pub(crate) fn keys(&self) -> impl Iterator<Item = Key> {
        let is_new = |&(at, other): &(usize, &Self)| {
            other.key != self.key && self.earlier[..at].iter().all(|it| it.key != other.key)
        };
        let earlier = self.earlier.iter().enumerate().filter(is_new);
        iter::once(self.key).chain(earlier.map(|(_, other)| other.key))
    }

    pub(crate) fn has_other_keys(&self) -> bool {
        self.keys().nth(1).is_some()
    }

    /// The same call by `recipe`.
    pub(super) fn by_recipe(&self, recipe: Option<u64>) -> impl Iterator<Item = &Self> {
        let all = iter::once(self).chain(&self.earlier);
        all.filter(move |it| it.action.recipe == recipe)
    }

    /// Says that this is the very call that was recorded, whatever recipe that was by.
    pub(crate) fn take_as_recorded(&mut self) {
        for earlier in &mut self.earlier {
            earlier.proof = Proof::Always;
        }
    }

    /// The action as it is recorded under one of its keys.
    pub(super) fn action_under(&self, key: Key) -> Option<Arc<StoredAction>> {
        if key == self.key {
            return Some(self.action.clone());
        }
        let other = &self.earlier.iter().find(|it| it.key == key)?.action;
        Some(Arc::new(StoredAction {
            recipe: other.recipe,
            matches: other.matches,
            fields: other.fields.clone(),
            keep_ms: other.keep_ms,
            held: self.action.held && other.keep_ms == self.action.keep_ms,
            ..(*self.action).clone()
        }))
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
        let marks = self.marks(&intent, run);
        let mut action = intent.action;
        action.held &= in_run;
        action.lease_ms = self.lease_ms();
        // A reviewer is shown the doubt about an action that repeats after its window too.
        let least = action.repeats.as_ref().map(|_| self.0.retention);
        action.keep_ms = keep.map(|keep| millis(keep.max(least.unwrap_or_default())));
        let naming = *intent.naming;
        let by_recipe = |(intent, proof)| self.target(intent).ok().map(|it| Target { proof, ..it });
        let mut target = Target {
            marks,
            earlier: naming.earlier.into_iter().filter_map(by_recipe).collect(),
            revision: naming.revision,
            exact: naming.exact,
            witness: naming.has_left.map(Witness::new),
            ..Target::new(key, action.into())
        };
        if let Some(edited_from) = naming.original {
            let (original, change) = *edited_from;
            target.note_edit_of(&self.target(original)?, Some(change));
        }
        Ok(target)
    }
}

/// FNV-1a, which is stable and costs next to nothing. A group only keeps records together, so
/// runs that collide come to no harm.
pub(super) fn group_of(run: &str) -> u64 {
    run.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}
