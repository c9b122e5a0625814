//! A gauge of how many records each tool has, for counts that are read from a store.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

/// Remembers the tools that it has reported, so that one whose last record has gone is set to zero.
#[derive(Debug)]
pub struct ToolGauge {
    name: &'static str,
    reported: Mutex<Vec<String>>,
}

impl ToolGauge {
    /// A gauge with the label `tool`.
    pub fn new(name: &'static str) -> Self {
        let reported = Mutex::default();
        Self { name, reported }
    }

    /// Reports `counts` in place of the last ones, and gives their sum.
    pub fn replace(&self, counts: HashMap<String, usize>) -> usize {
        let set = |tool: String, count| {
            metrics::gauge!(self.name, "tool" => tool).set(count as f64);
        };
        let mut reported = self.reported.lock().unwrap_or_else(PoisonError::into_inner);
        for tool in reported.drain(..).filter(|it| !counts.contains_key(it)) {
            set(tool, 0);
        }
        for (tool, &count) in &counts {
            set(tool.clone(), count);
            reported.push(tool.clone());
        }
        counts.values().sum()
    }
}
