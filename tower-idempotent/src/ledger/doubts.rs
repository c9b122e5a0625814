//! The `tool_records_in_doubt` gauge.

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tower_state_store::Key;

use crate::{body::Body, transition::Status};

/// Where a tool's count stops, so that memory is bounded.
pub(super) const MAX_COUNTED: usize = 100_000;

pub(super) type ByTool = HashMap<String, HashSet<Key>>;

/// The records that this process has seen in doubt. Keeping their keys lets it see one twice, or
/// see the end of one that it never counted, and still be right.
#[derive(Default)]
pub(super) struct Doubts {
    /// Spares healthy calls the lock.
    any: AtomicBool,
    by_tool: Mutex<ByTool>,
}

impl Doubts {
    pub(super) fn observe(&self, key: Key, body: &Body) {
        // A tool's own error at an action that is meant to repeat needs no operator.
        let state = body.spell.map_or(body.state, |_| Status::NotDone);
        if state == Status::InDoubt || self.any.load(Relaxed) {
            self.count(key, &body.action.tool, state);
        }
    }

    fn count(&self, key: Key, tool: &str, state: Status) {
        match state {
            Status::Running => {}
            Status::InDoubt => {
                let mut by_tool = self.by_tool.lock();
                let keys = by_tool.entry(tool.to_owned()).or_default();
                if keys.len() < MAX_COUNTED && keys.insert(key) {
                    report(tool, keys.len());
                }
                self.any.store(true, Relaxed);
            }
            _ => {
                let mut by_tool = self.by_tool.lock();
                if let Some(keys) = by_tool.get_mut(tool)
                    && keys.remove(&key)
                {
                    report(tool, keys.len());
                    by_tool.retain(|_, keys| !keys.is_empty());
                    self.any.store(!by_tool.is_empty(), Relaxed);
                }
            }
        }
    }

    pub(super) fn replace(&self, counted: ByTool) {
        let mut by_tool = self.by_tool.lock();
        for tool in by_tool.keys().chain(counted.keys()) {
            report(tool, counted.get(tool).map_or(0, HashSet::len));
        }
        self.any.store(!counted.is_empty(), Relaxed);
        *by_tool = counted;
    }
}

fn report(tool: &str, count: usize) {
    metrics::gauge!("tool_records_in_doubt", "tool" => tool.to_owned()).set(count as f64);
}
