//! Ending a doubt that no caller is waiting for.

use serde::{Serialize, de::DeserializeOwned};
use tower_classify::{BoxError, Class, Failure};
use tower_service::Service;

use super::{
    InnerService, LedgerCall,
    check::{accept, ask},
};
use crate::{LedgerError, Status, Verdict, config::Config, ledger::Found};

/// Asks the status check about `found`, and records an answer that ends the doubt. An answer that
/// does not costs the store nothing.
pub(crate) async fn ask_about<Req, Res: Serialize>(
    config: &Config<Req, Res>,
    mut found: Found,
    context: Req,
) -> Result<(), Failure> {
    let ledger = &config.ledger;
    let recovery = config.recovery(&found.body.action.tool);
    let Some((recovery, request)) =
        recovery.and_then(|it| Some((it, it.original(&found, &context)?)))
    else {
        return Ok(());
    };
    let (target, limit) = (config.target(&request)?, ledger.wait_budget().left());
    let response = match ask(config, recovery, &target, &found, request, limit).await {
        Some(Verdict::Applied(response)) => Some(response),
        Some(Verdict::AppliedWithoutResult) => None,
        Some(Verdict::NotApplied) if found.unsettled(recovery.settling_time).is_zero() => {
            tracing::debug!(record = %found.key, tool = &*found.body.action.tool, "the status check shows that it did not happen");
            (found.body.state, found.body.request) = (Status::NotDone, None);
            ledger.in_time(ledger.end_doubt(&mut found)).await?;
            return Ok(());
        }
        _ => {
            tracing::debug!(record = %found.key, tool = &*found.body.action.tool, "the status check leaves the doubt open");
            return Ok(());
        }
    };
    found.reopening = ledger.in_time(ledger.reopening(&found, &target)).await?;
    accept(config, &target, &found, response).await;
    Ok(())
}

/// Sends the request of `found` once more with its key, on the word of the operator `by`.
///
/// The outer error says that nothing was sent, and the inner one that the doubt stays.
pub(crate) async fn resend<S, Req, Res>(
    config: &Config<Req, Res>,
    inner: S,
    mut found: Found,
    context: Req,
    by: String,
) -> Result<Result<Res, Failure>, LedgerError>
where
    S: Service<Req, Response = Res, Error: Into<BoxError>> + Clone,
    Res: Serialize + DeserializeOwned,
{
    let (ledger, unsafe_since) = (&config.ledger, LedgerError::UnsafeToResend);
    if found.body.state != Status::InDoubt {
        return Err(LedgerError::NotInDoubt);
    }
    let recovery = config.recovery(&found.body.action.tool);
    let keyed = recovery.and_then(|it| Some((it.key_lifetime?, it.original(&found, &context)?)));
    let Some((lifetime, mut request)) = keyed.filter(|_| found.body.action.resend_ms.is_some())
    else {
        return Err(unsafe_since(
            "it was sent with no key that its downstream honours",
        ));
    };
    let ready = async {
        let mut call = LedgerCall::new(config, &request, InnerService::unready(inner), None)?;
        call.retarget(&mut request).await?;
        call.inner.ready().await?;
        Ok::<_, Failure>(call)
    };
    let mut call = match ready.await {
        Ok(call) => call,
        Err(failure) => return Ok(Err(failure)),
    };
    let target = &call.target;
    if target.lacks_attachment_of(&found.body.action) {
        return Err(unsafe_since(
            "it was sent with an attachment or a client's `_meta`, which is not stored",
        ));
    }
    // Without its own keys, there is no looking for a record that it may have by another recipe.
    if target.has_other_keys() && target.keys().all(|key| key != found.key) {
        return Err(unsafe_since("its tool's identity has changed"));
    }
    found.reopening = ledger.in_time(ledger.reopening(&found, target)).await?;
    if found.is_overtaken() {
        return Err(unsafe_since("a call that reverses it has come after it"));
    }
    if !found.can_resend(lifetime) {
        return Err(unsafe_since("its downstream may have forgotten the key"));
    }
    found.body.resent_by = Some(by);
    let mut claim = ledger.take_over(found).await?.ok_or(LedgerError::Changed)?;
    match call.prepare(&mut claim, &mut request).await {
        Ok(true) => {}
        Ok(false) => {
            claim.end(Err(Class::Retryable)).await;
            return Err(unsafe_since("the action may have another record"));
        }
        Err(failure) => return Ok(Err(failure)),
    }
    Ok(call.send(&mut claim, request).await)
}
