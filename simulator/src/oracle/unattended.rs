//! With no caller, a doubt that a status check can end does end, and only an operator sends a write.

use super::{Evidence, Verdict};
use crate::{
    history::{Action, Request},
    setup::Check,
};

pub(super) fn check(evidence: Evidence<'_>, verdict: &mut Verdict) {
    let history = evidence.history;
    for request in history.requests.iter().filter(|it| it.call.is_none()) {
        if evidence.saga_of(&request.action.owner).is_none() && !evidence.is_resent(request) {
            let details = format!("nobody was waiting for request {}", request.id);
            verdict.flag("unasked/sent-by-nobody", details);
        }
    }
    for resend in history.resends.iter().filter(|it| it.succeeded) {
        if !evidence
            .effects()
            .any(|it| it.key.as_ref() == Some(&resend.key) && it.took_effect() < resend.ended)
        {
            let details = "an operator was told that it had happened".to_owned();
            verdict.flag("dropped/resend-had-no-effect", details);
        }
    }
    let listed = (history.listing.as_ref()).filter(|_| history.background_has_finished);
    let listed = listed.map_or(&[][..], |(_, listed)| listed);
    for action in listed.iter().filter(|it| can_be_asked_about(evidence, it)) {
        let details = format!("a `{}` in {}", action.tool.name(), action.owner);
        verdict.flag("stuck/doubt-left-open", details);
    }
}

impl Evidence<'_> {
    pub(super) fn is_resent(self, request: &Request) -> bool {
        let mut resends = self.history.resends.iter();
        request.call.is_none()
            && resends.any(|it| {
                request.key.as_ref() == Some(&it.key)
                    && (it.began..it.ended).contains(&request.sent)
            })
    }
}

/// Whether its check says "not applied", or an "applied" that nothing else would explain.
fn can_be_asked_about(evidence: Evidence<'_>, action: &Action) -> bool {
    let rules = evidence.setup.rules(action.tool);
    let mut effects = evidence.effects_on(action.tool, action);
    let was_reversed = evidence
        .calls()
        .any(|it| rules.reopened_by.contains(&it.action.tool))
        || !rules.reopened_by.is_empty() && !evidence.history.sagas.is_empty();
    let is_only_call = || {
        let related = evidence.calls();
        let related = related.filter(|it| evidence.may_lead_to(&it.action, action));
        related.count() == 1 && evidence.history.sagas.is_empty()
    };
    match rules.check {
        None => false,
        Some(_) if effects.next().is_none() => true,
        Some(Check::ByKey) => !was_reversed,
        Some(_) => !was_reversed && is_only_call(),
    }
}
