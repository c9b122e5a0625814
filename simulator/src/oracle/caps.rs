//! A write's `max_calls` holds over every process, and only a call that was sent uses one.

use super::{Evidence, Verdict};
use crate::{
    history::{At, Call, Request},
    setup::{RETENTION, Tool},
};

pub(super) fn check(evidence: Evidence<'_>, verdict: &mut Verdict) {
    // Another run may be the first to send what this one claimed, so such an effect may be either's.
    let is_counted = |effect: &&Request| {
        let action = &effect.action;
        let may_be_anothers = effect.key.is_some()
            && evidence.ever_forever(action.tool, 1)
            && evidence.is_shared(action);
        action.owner.run.is_some() && !evidence.is_undo(effect) && !may_be_anothers
    };
    for last in evidence.effects().filter(is_counted) {
        let action = &last.action;
        let in_run = evidence.effects().filter(is_counted).filter(|it| {
            (it.action.tool, &it.action.owner) == (action.tool, &action.owner) && it.id <= last.id
        });
        let cap = evidence.setup.rules(action.tool).max_calls;
        if cap.is_some_and(|cap| in_run.count() > cap)
            && last.sent.at_most_since(At::default()) < RETENTION
        {
            let details = format!("request {} is one too many for {}", last.id, action.owner);
            verdict.flag("twice/over-the-cap", details);
        }
    }
}

impl Evidence<'_> {
    /// Whether enough other calls may have been sent, or been about to be, to leave `call` no place.
    pub(super) fn may_be_over_cap(self, call: &Call) -> bool {
        let action = &call.action;
        let had_faults = self.store_faults(At::default(), call.ended).count() > 0;
        let places = |other: &Call| {
            let mut requests = self.history.requests.iter();
            let was_sent = requests.any(|it| it.call == Some(other.id));
            let is_over = other.ended < call.began
                && (other.answer.success().is_some() || other.answer.is_definite_failure());
            match had_faults {
                // Its record is no proof, so a place that the store would not take back stays taken.
                true if action.tool == Tool::Click => 2,
                _ => usize::from(was_sent || !is_over || had_faults),
            }
        };
        let others = self.calls().filter(|it| {
            (it.action.tool, &it.action.owner) == (action.tool, &action.owner)
                && it.id != call.id
                && it.began < call.ended
        });
        let cap = self.setup.rules(action.tool).max_calls;
        action.owner.run.is_some()
            && cap.is_some_and(|cap| others.map(places).sum::<usize>() >= cap)
    }
}
