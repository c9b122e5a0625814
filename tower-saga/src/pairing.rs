//! Which of a run's steps it has already tried to reverse by itself.

use std::collections::HashMap;

use tower_classify::Failure;

use crate::{Compensator, Step};

/// A later step of the run that bears on an earlier one's undo.
pub(crate) struct OwnUndo {
    /// Its place among the steps.
    pub(crate) at: usize,
    /// A failure if it may have reversed only a part.
    pub(crate) outcome: Result<(), Failure>,
}

/// The run's own undo of each step that has one, by the step's place. `has_undo` says which steps a
/// rollback would undo; any other may itself be an undo.
pub(crate) fn pair(
    steps: &[&Step],
    has_undo: &[bool],
    compensator: &dyn Compensator,
) -> HashMap<usize, OwnUndo> {
    let (mut pairs, mut unpaired) = (HashMap::new(), Vec::<usize>::new());
    // Exact reversals go first, each to the last step before it that it fits.
    for (at, step) in steps.iter().enumerate().rev() {
        if !has_undo[at] {
            unpaired.push(at);
            continue;
        }
        let is_exact =
            |&later: &usize| matches!(compensator.reversed_by(step, steps[later]), Some(Ok(())));
        if let Some(found) = unpaired.iter().rposition(is_exact) {
            let later = unpaired.remove(found);
            let outcome = step.check_sent_before(steps[later].began_at);
            pairs.insert(at, OwnUndo { at: later, outcome });
        }
    }
    let mut open: Vec<_> = (0..steps.len())
        .filter(|at| has_undo[*at] && !pairs.contains_key(at))
        .collect();
    for later in unpaired {
        open.retain(|&at| at < later);
        let partial = |&at: &usize| {
            let failure = compensator.reversed_by(steps[at], steps[later])?.err()?;
            Some((compensator.likeness(steps[at], steps[later]), at, failure))
        };
        let candidates: Vec<_> = open.iter().filter_map(partial).collect();
        let best = candidates.iter().map(|(likeness, ..)| *likeness).max();
        for (_, at, failure) in candidates
            .into_iter()
            .filter(|(likeness, ..)| Some(*likeness) == best)
        {
            pairs.insert(
                at,
                OwnUndo {
                    at: later,
                    outcome: Err(failure),
                },
            );
        }
    }
    pairs
}
