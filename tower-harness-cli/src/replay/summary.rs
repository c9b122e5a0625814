use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;
use tower_harness::mcp::recording::Verdict;

use super::stand_in::Outcome;
use crate::terminal;

/// What a policy would have done to the runs so far.
#[derive(Default)]
pub(super) struct Summary {
    verdicts: BTreeMap<&'static str, usize>,
    runs: Tally,
    /// Absent unless some record says whether it was solved.
    solved: Option<Tally>,
    details: Vec<String>,
}

#[derive(Default)]
struct Tally {
    all: usize,
    changed: usize,
}

impl Tally {
    fn add(&mut self, changed: bool) {
        self.all += 1;
        self.changed += usize::from(changed);
    }
}

impl Summary {
    pub(super) fn add(&mut self, id: &Value, solved: Option<bool>, outcomes: &[Outcome]) {
        for outcome in outcomes {
            *self.verdicts.entry(outcome.verdict.as_str()).or_default() += 1;
        }
        let changes: Vec<_> = outcomes.iter().enumerate().filter_map(change).collect();
        self.runs.add(!changes.is_empty());
        if let Some(solved) = solved {
            let tally = self.solved.get_or_insert_default();
            if solved {
                tally.add(!changes.is_empty());
            }
        }
        if !changes.is_empty() {
            let id = id.as_str().map_or_else(|| id.to_string(), Into::into);
            let mark = if solved == Some(true) {
                " (solved)"
            } else {
                ""
            };
            self.details.push(format!("{id}{mark}"));
            self.details.extend(changes);
            self.details.push(String::new());
        }
    }

    pub(super) fn print(&self) -> Result<()> {
        terminal::lines(&self.details)?;
        terminal::line(format!("Calls: {}", self.verdicts.values().sum::<usize>()))?;
        for (verdict, calls) in &self.verdicts {
            terminal::line(format!("  {verdict}: {calls}"))?;
        }
        for (label, tally) in [
            ("Runs", Some(&self.runs)),
            ("Solved runs", self.solved.as_ref()),
        ] {
            if let Some(Tally { all, changed }) = tally {
                terminal::line(format!(
                    "{label} that the policy would change: {changed} of {all}"
                ))?;
            }
        }
        Ok(())
    }
}

fn change(
    (
        call,
        Outcome {
            tool,
            verdict,
            change,
        },
    ): (usize, &Outcome),
) -> Option<String> {
    let ran = if *verdict == Verdict::Ran {
        "ran, then "
    } else {
        ""
    };
    Some(format!("  call {call}, {tool}: {ran}{}", change.as_ref()?))
}
