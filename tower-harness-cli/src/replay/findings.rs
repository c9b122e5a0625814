//! Says in plain words what a policy would have done to a gateway's calls.

use std::collections::BTreeMap;

use tower_harness::{
    Code,
    mcp::recording::{Answered, ReplayedCall, Verdict},
};

use crate::terminal;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Finding {
    Duplicate,
    /// The server carried it out, and it repeats nothing.
    GoodCallRefused,
    RepeatInDoubt,
    Loop,
    BadCallRefused,
    AnswerWithheld,
    Approval,
    LetThrough,
}

impl Finding {
    fn of(call: &ReplayedCall) -> Option<Self> {
        let was_sent = call.answered != Answered::NotSent;
        let succeeded = call.answered == Answered::Success;
        Some(match call.verdict {
            Verdict::Ran if !was_sent => Self::LetThrough,
            Verdict::Ran if succeeded && call.failure.is_some() => Self::AnswerWithheld,
            Verdict::Ran => return call.approved.then_some(Self::Approval),
            Verdict::Replayed | Verdict::Refused(Code::ResultUnavailable) => Self::Duplicate,
            Verdict::Refused(Code::InProgress | Code::OutcomeUnknown) => Self::RepeatInDoubt,
            Verdict::Refused(Code::LoopDetected) => Self::Loop,
            Verdict::Refused(Code::ApprovalPending | Code::ApprovalUnavailable | Code::Denied) => {
                Self::Approval
            }
            Verdict::Refused(_) | Verdict::Degraded if succeeded => Self::GoodCallRefused,
            Verdict::Refused(_) | Verdict::Degraded => Self::BadCallRefused,
        })
    }

    fn label(self) -> &'static str {
        match self {
            Self::Duplicate => "duplicate stopped",
            Self::GoodCallRefused => "good call refused",
            Self::RepeatInDoubt => "repeat held back",
            Self::Loop => "loop stopped",
            Self::BadCallRefused => "refused",
            Self::AnswerWithheld => "good answer withheld",
            Self::Approval => "needs approval",
            Self::LetThrough => "let through",
        }
    }

    /// What follows "3 calls" in the summary. The first two are in its headline.
    fn consequence(self) -> Option<&'static str> {
        Some(match self {
            Self::Duplicate | Self::GoodCallRefused => return None,
            Self::RepeatInDoubt => {
                "would have been held back, because an earlier try may have taken effect"
            }
            Self::Loop => "would have been refused for going round in a loop",
            Self::BadCallRefused => "that did not succeed anyway would have been refused",
            Self::AnswerWithheld => "that succeeded would have been reported as a failure",
            Self::Approval => "would have waited for a person",
            Self::LetThrough => "that the gateway stopped would have been sent",
        })
    }
}

#[derive(Default)]
pub(super) struct Findings {
    calls: u64,
    counts: BTreeMap<Finding, u64>,
    /// By tool. Only a tool that exists has duplicates, which bounds this.
    duplicates: BTreeMap<String, u64>,
}

impl Findings {
    /// Counts a call, and gives its line if the policy does more than pass it on.
    pub(super) fn add(&mut self, call: &ReplayedCall) -> Option<String> {
        self.calls += 1;
        let finding = Finding::of(call)?;
        *self.counts.entry(finding).or_default() += 1;
        if finding == Finding::Duplicate {
            *self.duplicates.entry(call.tool.clone()).or_default() += 1;
        }
        let (at, line) = (terminal::timestamp(call.at), call.line);
        let mut text = format!("{at} line {line}, {}", call.tool);
        for (word, name) in [("by", &call.caller), ("in run", &call.run)] {
            text.extend(name.iter().map(|name| format!(" {word} {name}")));
        }
        text += &format!(": {}", finding.label());
        // The failure of a call that runs is its server's, or the recording's.
        let is_ours = !matches!(finding, Finding::Approval | Finding::LetThrough);
        if let Some(failure) = call.failure.as_ref().filter(|_| is_ours) {
            text += &format!(" ({}: {})", failure.code(), failure.message());
        }
        Some(text)
    }

    pub(super) fn summary(&self) -> Vec<String> {
        let of = |finding| self.counts.get(&finding).copied().unwrap_or(0);
        let duplicates = match Vec::from_iter(&self.duplicates)[..] {
            [(tool, &calls)] => count(calls, &format!("duplicate `{tool}` call")),
            _ => count(of(Finding::Duplicate), "duplicate call"),
        };
        let mut lines = Vec::from_iter((!self.counts.is_empty()).then(String::new));
        lines.push(format!(
            "Of {}, {duplicates} would have been stopped, and {} refused.",
            count(self.calls, "call"),
            count(of(Finding::GoodCallRefused), "good call"),
        ));
        if self.duplicates.len() > 1 {
            let each = self.duplicates.iter();
            let each = Vec::from_iter(each.map(|(tool, calls)| format!("{calls} of `{tool}`")));
            lines.push(format!("The duplicates: {}.", each.join(", ")));
        }
        for (finding, &calls) in &self.counts {
            let calls = count(calls, "call");
            lines.extend(finding.consequence().map(|it| format!("{calls} {it}.")));
        }
        lines
    }
}

pub(super) fn count(number: u64, noun: &str) -> String {
    match number {
        0 => format!("no {noun}"),
        1 => format!("1 {noun}"),
        _ => format!("{number} {noun}s"),
    }
}
