//! Holds what the model was told against the downstream's books.

use std::{fmt, ops::AddAssign};

use crate::{
    downstream::Downstream,
    model::{Account, Belief},
    script::{STEPS, Safety, Step, Tool, Verdict},
};

const MAX_FINDINGS: usize = 10;

/// A run as the model saw it.
pub(crate) struct Story {
    pub(crate) steps: Vec<(Step, Account)>,
    /// The orders that the stack's ledger, if it has one, shows as done or in doubt.
    pub(crate) reported: Option<Vec<u64>>,
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) runs: u64,
    /// Runs in which the first call of every step worked.
    clean: u64,
    /// Runs in which every step was done, or denied by the person.
    pub(crate) finished: u64,
    calls: u64,
    pub(crate) duplicates: u64,
    garbage: u64,
    unapproved: u64,
    late: u64,
    /// Writes that the model was told were done, and that never were.
    lost: u64,
    /// Writes that the model gave up on, and that did or may have happened.
    doubts: u64,
    /// Of those, the ones that the model was not warned of, or an operator would not find.
    unreported: u64,
    /// Some of the steps that went wrong. Those that did harm come first.
    pub(crate) findings: Vec<(bool, String)>,
}

impl Tally {
    pub(crate) const HEADINGS: &str = "Runs | Calls | Clean | Finished | Duplicates | Garbage | Unapproved | Late | Lost | Doubts | Unreported";

    /// Call this once no request is on its way any more.
    pub(crate) fn of(story: &Story, downstream: &Downstream) -> Self {
        let mut run = Self::default();
        for (step, account) in &story.steps {
            let is_listed = story
                .reported
                .as_ref()
                .map(|orders| orders.contains(&step.order));
            run += Self::of_step(step, account, is_listed, downstream);
        }
        Self {
            runs: 1,
            clean: (run.clean == STEPS).into(),
            finished: (run.finished == STEPS).into(),
            ..run
        }
    }

    fn of_step(
        step: &Step,
        account: &Account,
        is_listed: Option<bool>,
        downstream: &Downstream,
    ) -> Self {
        let (effects, unapproved) = downstream.page(step.order, |page| {
            (page.effects.len() as u64, page.unapproved)
        });
        let is_lost = account.belief == Belief::Done && step.tool.writes() && effects == 0;
        // A status check ends a doubt, and the fresh request that follows may fail for certain.
        let is_cleared = account.was_told_not_done && effects == 0 && is_listed == Some(false);
        let is_doubt = match account.belief {
            Belief::Done => false,
            Belief::InDoubt => step.tool.writes() && !is_cleared,
            Belief::Denied | Belief::Blind | Belief::NotDone => effects > 0,
        };
        let is_reported = match account.belief {
            Belief::InDoubt => is_listed != Some(false),
            Belief::Blind => is_listed == Some(true),
            _ => false,
        };
        let is_finished = match account.belief {
            Belief::Done => !is_lost && !account.is_stuck,
            Belief::Denied => step.tool == Tool::Refund && step.verdict == Verdict::Deny,
            Belief::InDoubt | Belief::Blind | Belief::NotDone => false,
        };
        let mut tally = Self {
            clean: account.first_call_worked.into(),
            finished: is_finished.into(),
            calls: account.calls,
            duplicates: effects.saturating_sub(1),
            garbage: account.garbage,
            unapproved,
            late: account.late,
            lost: is_lost.into(),
            doubts: is_doubt.into(),
            unreported: (is_doubt && !is_reported).into(),
            ..Self::default()
        };
        let harms: Vec<_> = tally.harms().collect();
        let could_finish = downstream.safety != Safety::Neither;
        if !harms.is_empty() || could_finish && !is_finished {
            tally.findings.push((
                harms.is_empty(),
                format!(
                    "run {}, step {} ({}): {harms:?}, effects: {effects}, answers: {:?}",
                    step.order / STEPS,
                    step.order % STEPS,
                    step.tool.name(),
                    account.answers,
                ),
            ));
        }
        tally
    }

    /// What happened that never should.
    pub(crate) fn harms(&self) -> impl Iterator<Item = &'static str> + use<> {
        let counts = [
            (self.duplicates, "duplicate effects"),
            (self.garbage, "garbage passed on"),
            (self.unapproved, "unapproved effects"),
            (self.late, "calls past their deadline"),
            (self.lost, "lost actions"),
            (self.unreported, "unreported doubts"),
        ];
        counts
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(_, harm)| harm)
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.runs += other.runs;
        self.clean += other.clean;
        self.finished += other.finished;
        self.calls += other.calls;
        self.duplicates += other.duplicates;
        self.garbage += other.garbage;
        self.unapproved += other.unapproved;
        self.late += other.late;
        self.lost += other.lost;
        self.doubts += other.doubts;
        self.unreported += other.unreported;
        self.findings.extend(other.findings);
        self.findings.sort();
        self.findings.truncate(MAX_FINDINGS);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = |runs| 100.0 * runs as f64 / self.runs as f64;
        write!(
            f,
            "{} | {} | {:.1}% | {:.3}%",
            self.runs,
            self.calls,
            percent(self.clean),
            percent(self.finished)
        )?;
        [
            self.duplicates,
            self.garbage,
            self.unapproved,
            self.late,
            self.lost,
            self.doubts,
            self.unreported,
        ]
        .iter()
        .try_for_each(|count| write!(f, " | {count}"))
    }
}
