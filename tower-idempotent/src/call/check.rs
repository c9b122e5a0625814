//! Asking a status check about an attempt in doubt.

use std::time::Duration;

use serde::Serialize;

use crate::{
    DownstreamKey, Inquiry, Recovery, Verdict,
    body::StoredAction,
    config::Config,
    ledger::{Found, Target},
    transition::Finding,
    wait::at_most,
};

pub(crate) enum Checked<Res> {
    /// It happened, with this result if that is known.
    Applied(Option<Res>),
    Open(Finding),
}

/// Asks about `found`, which was sent as `request`, and records an effect that can only be its own.
pub(crate) async fn check<Req, Res: Serialize>(
    config: &Config<Req, Res>,
    recovery: &Recovery<Req, Res>,
    target: &Target,
    found: &Found,
    request: Req,
    limit: Duration,
) -> Checked<Res> {
    let response = match ask(config, recovery, target, found, request, limit).await {
        Some(Verdict::Applied(response)) => Some(response),
        Some(Verdict::AppliedWithoutResult) => None,
        Some(Verdict::NotApplied) => {
            return Checked::Open(Finding::NotApplied(found.unsettled(recovery.settling_time)));
        }
        Some(Verdict::Unknown) => return Checked::Open(Finding::Unknown),
        None => return Checked::Open(Finding::NoCheck),
    };
    accept(config, target, found, response).await
}

/// `None` if there is no check.
pub(super) async fn ask<Req, Res>(
    config: &Config<Req, Res>,
    recovery: &Recovery<Req, Res>,
    target: &Target,
    found: &Found,
    mut request: Req,
    limit: Duration,
) -> Option<Verdict<Res>> {
    let check = recovery.check.as_ref()?;
    let key = DownstreamKey::new(found.key, found.body.attempt);
    if let Some(with_key) = &config.with_key {
        with_key(&mut request, key);
    }
    let verdict = at_most(limit, check(Inquiry { request, key }).as_mut()).await;
    Some(match verdict.and_then(Result::ok) {
        Some(Verdict::NotApplied) if may_miss(recovery, target, &found.body.action) => {
            tracing::debug!(record = %found.key, tool = &*found.body.action.tool, "the status check may have missed the effect, for want of its attachment or key, or because of a fallback");
            Verdict::Unknown
        }
        verdict => verdict.unwrap_or(Verdict::Unknown),
    })
}

/// Whether the check may look in vain for an effect that `sent` has had. The policy of that time
/// counts, and not today's.
fn may_miss<Req, Res>(recovery: &Recovery<Req, Res>, call: &Target, sent: &StoredAction) -> bool {
    call.lacks_attachment_of(sent)
        || sent.has_fallback
        || recovery.checks_by_key && sent.resend_ms.is_none()
}

/// Records the effect that a check has found, if it can only be that of `found`.
pub(super) async fn accept<Req, Res: Serialize>(
    config: &Config<Req, Res>,
    target: &Target,
    found: &Found,
    response: Option<Res>,
) -> Checked<Res> {
    let ledger = &config.ledger;
    // If it was overtaken, the effect may be from before or after the call that reverses it.
    match ledger.in_time(ledger.has_lookalike(found, target)).await {
        Ok(false) if !found.is_overtaken() => {}
        Ok(_) => return Checked::Open(Finding::Inconclusive),
        Err(_) => return Checked::Open(Finding::Unknown),
    }
    tracing::debug!(record = %found.key, tool = &*found.body.action.tool, "the status check found the effect");
    let marked = ledger.in_time(ledger.mark_shared_success(found, target));
    if marked.await.is_err() {
        return Checked::Open(Finding::Unknown);
    }
    let mut done = found.clone();
    done.body.succeed(
        response
            .as_ref()
            .and_then(|response| ledger.keepable(response)),
    );
    done.body.unread &= target.has_left();
    let is_shared = done.body.share_with(target.action.run.as_ref());
    match ledger.in_time(ledger.end_doubt(&mut done)).await {
        // Another run may only be given the action once its record says so.
        Ok(false) | Err(_) if is_shared => Checked::Open(Finding::Unknown),
        // Someone else has ended the doubt, and that answer must be marked as read.
        Ok(false) if target.repeats() => Checked::Open(Finding::Unknown),
        // If the write failed, the next call's check finds the same.
        _ => Checked::Applied(response),
    }
}
