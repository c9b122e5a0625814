//! Ending doubts that have no caller: in the background, or by an operator's resend.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::{
    FutureExt, StreamExt,
    future::{Either, select},
    stream::FuturesUnordered,
};
use serde_json::Value;
use tokio::time::{Instant, sleep};
use tower_idempotent::{ActionRecord, Intent, Ledger, until};
use tower_loop_guard::LoopGuard;

use super::background::LatestHarness;
use crate::{
    Failure, Harness, Invocation, RecordRef, RunId, RunStatus, SettleError, ToolOutput,
    call::{CallContext, Parts},
    identity::owned_by,
    run::RunState,
    stack::Reversal,
    tool::Spec,
};

/// A process with this many questions unanswered leaves its turns to others.
const MOST_ASKING: usize = 64;

/// Asks the status checks about open doubts, for as long as it is polled.
pub(super) async fn ask_in_turns(latest: LatestHarness) {
    let (mut asking, mut asked) = (FuturesUnordered::new(), HashSet::new());
    let mut has_room = true;
    loop {
        let mut turn = Box::pin(take_turn(&latest, has_room));
        let due = loop {
            if asking.is_empty() {
                break turn.await;
            }
            match select(&mut turn, asking.next()).await {
                Either::Left((due, _)) => break due,
                Either::Right((answered, _)) => asked.retain(|id| Some(id) != answered.as_ref()),
            }
        };
        for record in due.into_iter().filter(|it| asked.insert(it.id())) {
            let id = record.id();
            asking.push(latest.get().ask_about(record).map(|()| id).boxed());
        }
        has_room = asking.len() < MOST_ASKING;
    }
}

async fn take_turn(latest: &LatestHarness, has_room: bool) -> Vec<ActionRecord> {
    sleep(Ledger::SWEEP_PERIOD).await;
    if !has_room {
        return Vec::new();
    }
    let harness = latest.get();
    let due = harness.ledger().sweep(&harness.checked_tools()).await;
    due.unwrap_or_else(|error| {
        tracing::debug!(%error, "the doubts could not be read");
        Vec::new()
    })
}

impl Harness {
    /// Sends a write in doubt once more, with its idempotency key, on the word of the operator `by`.
    ///
    /// If the first request arrived, the downstream answers as it did then. If not, the write happens
    /// now. Either way the doubt ends, and a repeat of the call gets the result as a replay. The call
    /// has its caller and run.
    ///
    /// # Errors
    ///
    /// If a resend might do it twice, as when the tool has no key or the key has expired, or the write
    /// had an [attachment](crate::ToolCall::with_attachment). A step of a durable run that has not
    /// finished is left to that run.
    pub async fn resend(
        &self,
        record: &RecordRef,
        by: impl Into<String>,
    ) -> Result<ToolOutput, SettleError> {
        let record = self.read_as_seen(record).await?;
        let (spec, reversal) = (self.sender_of(&record))
            .ok_or_else(|| SettleError::UnknownTool(record.tool().to_owned()))?;
        // A rollback might not know of its effect, or might be over.
        if let Some((_, run)) = record.step().zip(record.run()) {
            let (caller, run) = (record.caller().map(str::to_owned), run.to_owned());
            let report = self.sagas().report(RunId { caller, run }).await?;
            if report.is_none_or(|it| it.run.status != RunStatus::Finished) {
                return Err(SettleError::StepOfRun);
            }
        }
        let call = call_for(spec, &record).map_err(SettleError::StillInDoubt)?;
        let resend = reversal.claim.resend(record, call, by.into());
        (until(limit(spec), resend).await?).map_err(SettleError::StillInDoubt)
    }

    async fn ask_about(self, record: ActionRecord) {
        let Some((spec, reversal)) = self.sender_of(&record) else {
            return;
        };
        let id = record.id();
        let ask = async {
            let call = call_for(spec, &record)?;
            until(limit(spec), reversal.claim.ask_about(record, call)).await
        };
        if let Err(failure) = ask.await {
            tracing::debug!(record = id, code = %failure.code(), "a doubt stays open for now");
        }
    }

    /// The names under which the tools with a status check are recorded, and their settling times.
    fn checked_tools(&self) -> Vec<(String, Duration)> {
        let mut checked = Vec::new();
        for stack in &self.tools.stacks {
            let undo = stack.reversal.as_ref().and_then(|it| it.undo.as_ref());
            let undo = undo.map(|(undo, _)| (UNDO, undo));
            for (prefix, spec) in undo.into_iter().chain([("", &stack.spec)]) {
                if spec.policy.status_check.is_some() {
                    let name = format!("{prefix}{}", stack.spec.name);
                    checked.push((name, spec.policy.settle_after));
                }
            }
        }
        checked.sort();
        checked
    }

    /// The tool that the record's request went to.
    pub(super) fn sender_of(&self, record: &ActionRecord) -> Option<(&Spec, &Reversal)> {
        let stack = self.tools.get(record.tool()).or_else(|| {
            let step = self.tools.get(record.tool().strip_prefix(UNDO)?)?;
            self.tools.get(step.spec.policy.undo.as_ref()?)
        })?;
        Some((&stack.spec, stack.reversal.as_ref()?))
    }
}

/// What a rollback puts before the name of a step, to record its undo.
pub(crate) const UNDO: &str = "undo:";

fn limit(spec: &Spec) -> Option<Instant> {
    Instant::now().checked_add(spec.policy.time_with_recovery())
}

/// The record's call, which the ledger gives its arguments. It uses none of the run's budgets.
fn call_for(spec: &Spec, record: &ActionRecord) -> Result<Invocation, Failure> {
    let caller = record.caller().map(str::to_owned);
    let open =
        |id: &str| RunState::open(&LoopGuard::new(), Duration::MAX, caller.clone(), id.into());
    let run = record.run().map(open).transpose()?;
    let mut call = Invocation::new(Parts {
        name: spec.name.clone(),
        arguments: Value::Null,
        run: run.map(|run| Arc::new(run.unmeasured())),
        context: CallContext {
            caller,
            step: record.step(),
            // No model reads the answer.
            is_withdrawn: Some(Arc::new(|| true)),
            ..CallContext::default()
        },
    });
    if *spec.name != *record.tool() {
        let undo = Intent::new(record.tool().to_owned()).identity(&record.id());
        call.parts_mut().context.undo = Some(Arc::new(owned_by(undo, &call)));
    }
    Ok(call)
}
