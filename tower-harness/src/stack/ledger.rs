//! The ledger's look-up and claim, and how a doubt is recovered.

use std::{future::ready, sync::Arc};

use futures_util::{FutureExt, TryFutureExt};
use serde_json::Value;
use tower::{Layer, Service, service_fn};
use tower_idempotent::{
    Idempotent, IdempotentLayer, Inquiry, Intent, Ledger, Recovery, ReplayLayer, Replayed, Verdict,
};

use super::{Sender, Stage};
use crate::{
    Effect, Invocation, ToolOutput,
    intent::{Roles, owned_by},
    spec::Spec,
};

pub(crate) type Claim = Idempotent<Stage, Invocation, ToolOutput>;

impl Stage {
    /// Lets each action through once.
    pub(super) fn claimed(claim: Claim, spec: &Spec) -> Self {
        // A stage is always ready, and the ledger's future is already boxed.
        Self::from_boxed_fn(move |call| claim.clone().call(call)).recovering_within(&spec.policy)
    }

    /// This stage inside the ledger's claim, with the tool's ways of ending a doubt.
    pub(super) fn claim(
        self,
        spec: &Arc<Spec>,
        ledger: &Ledger,
        status_check: Option<&Sender>,
    ) -> Claim {
        let tool = spec.clone();
        let layer = IdempotentLayer::new(ledger.clone(), move |call| tool.intent(call))
            .with_key(|call: &mut Invocation, key| call.key = Some(key))
            .on_replay(mark_replay);
        // Only the arguments are stored, since the rest of a call may hold credentials.
        let mut recovery = Recovery::saving_json(Invocation::arguments, Invocation::with_arguments)
            .settling_time(spec.policy.settle_after);
        // With a fallback, the doubt may be about another downstream, which has not seen the key.
        if spec.policy.effect_of_retry() == Effect::Idempotent && spec.policy.fallback.is_empty() {
            recovery = recovery.resend_within(spec.policy.key_lifetime);
        }
        if let Some(checker) = status_check {
            let check = StatusCheck::new(spec, checker);
            recovery = recovery.status_check(service_fn(move |inquiry| check.ask(inquiry)));
        }
        layer.recover(recovery).layer(self)
    }

    /// Answers from the ledger where it can, so that nobody is asked about a known action.
    pub(super) fn looked_up(self, spec: &Arc<Spec>, ledger: &Ledger) -> Self {
        let spec = spec.clone();
        self.under(
            ReplayLayer::new(ledger.clone(), move |call| spec.intent(call)).on_replay(mark_replay),
        )
    }

    /// Refuses a call that does not say which action it is.
    pub(super) fn identified(self, roles: &Arc<Roles>) -> Self {
        let roles = roles.clone();
        Self::from_boxed_fn(move |call| match roles.check(call.arguments()) {
            Ok(()) => self.send(call),
            Err(failure) => ready(Err(failure)).boxed(),
        })
    }

    /// Reopens other tools' actions after each success of a tool that has no records of its own.
    pub(super) fn reopening(self, ledger: &Ledger) -> Self {
        let ledger = ledger.clone();
        Self::from_fn(move |call: Invocation| {
            let (ledger, intent) = (
                ledger.clone(),
                owned_by(Intent::new(call.parts.name.clone()), &call),
            );
            self.send(call).and_then(async move |output| {
                if let Err(error) = ledger.reopen_after(&intent).await {
                    tracing::warn!(%error, "a success could not reopen the actions that it reverses");
                }
                Ok(output)
            })
        })
    }
}

fn mark_replay(output: &mut ToolOutput, replayed: &Replayed<'_>) {
    output.replayed = true;
    if let Some(change) = replayed.change() {
        output.edit = serde_json::from_str(change.get()).ok();
    }
}

/// Asks a read tool whether a call in doubt was applied.
#[derive(Clone)]
struct StatusCheck {
    checker: Sender,
    /// The arguments that the checker takes.
    names: Arc<[String]>,
    key_argument: Option<String>,
    applied_at: Arc<str>,
}

impl StatusCheck {
    fn new(spec: &Spec, checker: &Sender) -> Self {
        let names = checker.spec.definition.argument_names();
        Self {
            checker: checker.clone(),
            names: names.into_iter().map(str::to_owned).collect(),
            key_argument: spec.policy.key_argument.clone(),
            applied_at: spec
                .policy
                .applied_at
                .as_deref()
                .unwrap_or("/applied")
                .into(),
        }
    }

    fn ask(
        &self,
        Inquiry { request, key, .. }: Inquiry<Invocation>,
    ) -> impl Future<Output = Result<Verdict<ToolOutput>, crate::Failure>> + use<> {
        let argument = |name: &String| match &self.key_argument {
            Some(key_argument) if key_argument == name => Some(key.to_string().into()),
            _ => request.arguments().get(name).cloned(),
        };
        let arguments = self
            .names
            .iter()
            .filter_map(|name| Some((name, argument(name)?)));
        let question = request.with_arguments(arguments.collect());
        let (applied_at, payload) = (self.applied_at.clone(), self.checker.payload);
        self.checker
            .send_checked(question)
            .map_ok(move |answer| verdict(&payload(answer.value()), &applied_at))
    }
}

/// The answer's `result` stands for the call's own; without one, the whole answer does.
fn verdict(answer: &Value, applied_at: &str) -> Verdict<ToolOutput> {
    match answer.pointer(applied_at) {
        Some(Value::Bool(true)) => {
            let result = answer.get("result").unwrap_or(answer);
            Verdict::Applied(ToolOutput::new(result.clone()))
        }
        Some(Value::Bool(false)) => Verdict::NotApplied,
        _ => Verdict::Unknown,
    }
}
