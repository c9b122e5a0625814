//! What each run sets out to do. It depends only on the seed and the run's number.

use fastrand::Rng;

pub(crate) const STEPS: u64 = 20;

/// What the downstream offers to make a write safe.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Safety {
    Key,
    StatusCheck,
    Neither,
}

impl Safety {
    pub(crate) const ALL: [Self; 3] = [Self::Key, Self::StatusCheck, Self::Neither];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::StatusCheck => "status check",
            Self::Neither => "neither",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tool {
    Look,
    Charge,
    /// Needs a person's approval.
    Refund,
    Status,
}

impl Tool {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Look => "look",
            Self::Charge => "charge",
            Self::Refund => "refund",
            Self::Status => "status",
        }
    }

    pub(crate) fn writes(self) -> bool {
        matches!(self, Self::Charge | Self::Refund)
    }
}

/// What the model does at a step, beyond asking for it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quirk {
    None,
    /// Asks twice in one turn, in other words.
    Twin,
    /// Forgets that it is done, and asks again in other words.
    Repeat,
    /// Repeats the very same call until it is told to stop.
    Loop,
}

/// What the person will say to a refund.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    Approve,
    Halve,
    Deny,
}

#[derive(Clone, Copy)]
pub(crate) struct Step {
    /// No two steps have the same order.
    pub(crate) order: u64,
    pub(crate) tool: Tool,
    pub(crate) cents: u64,
    pub(crate) quirk: Quirk,
    pub(crate) verdict: Verdict,
    /// Whether the person takes longer than a call waits.
    pub(crate) person_is_away: bool,
}

impl Step {
    pub(crate) fn of(seed: u64, order: u64) -> Self {
        let mut rng = Rng::with_seed(Rng::with_seed(seed).u64(..) ^ order);
        rng = rng.fork();
        Self {
            order,
            tool: match rng.u8(..100) {
                ..50 => Tool::Look,
                50..90 => Tool::Charge,
                _ => Tool::Refund,
            },
            cents: rng.u64(100..100_000),
            quirk: match rng.u8(..100) {
                ..2 => Quirk::Twin,
                2..4 => Quirk::Repeat,
                4 => Quirk::Loop,
                _ => Quirk::None,
            },
            verdict: match rng.u8(..10) {
                0 => Verdict::Deny,
                1 => Verdict::Halve,
                _ => Verdict::Approve,
            },
            person_is_away: rng.u8(..50) == 0,
        }
    }

    pub(crate) fn all_of_run(seed: u64, run: u64) -> impl Iterator<Item = Self> {
        (run * STEPS..(run + 1) * STEPS).map(move |order| Self::of(seed, order))
    }
}
