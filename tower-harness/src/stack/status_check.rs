use std::{borrow::Cow, sync::Arc};

use futures_util::TryFutureExt;
use serde_json::Value;
use tower_idempotent::{Inquiry, Verdict};

use tower_schema::Schema;

use super::Sender;
use crate::{
    Invocation, ToolOutput,
    tool::{Spec, json_text::parse_object},
};

/// Asks a read tool whether a call in doubt was applied.
#[derive(Clone)]
pub(super) struct StatusCheck {
    checker: Sender,
    /// The arguments that the checker takes.
    names: Arc<[String]>,
    key_argument: Option<String>,
    applied_at: Arc<str>,
    result: Option<Schema>,
}

impl StatusCheck {
    pub(super) fn new(spec: &Spec, checker: &Sender) -> Self {
        let names = checker.spec.definition.argument_names();
        Self {
            checker: checker.clone(),
            names: names.into_iter().map(str::to_owned).collect(),
            key_argument: spec.policy.key_argument.clone(),
            applied_at: spec.policy.verdict_pointer().into(),
            result: spec.result.clone(),
        }
    }

    pub(super) fn takes_key(&self) -> bool {
        (self.key_argument.as_ref()).is_some_and(|key| self.names.contains(key))
    }

    pub(super) fn ask(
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
        let (schema, checker) = (self.result.clone(), self.checker.spec.name.clone());
        tracing::debug!(
            checker = &*self.checker.spec.name,
            "asking the status check"
        );
        self.checker.send_checked(question).map_ok(move |answer| {
            let answer = payload(answer.value());
            let answer = unwrapped(&answer, &applied_at);
            if !matches!(
                answer.pointer(&applied_at),
                Some(Value::Bool(_) | Value::Null)
            ) {
                tracing::warn!(
                    checker = &*checker,
                    applied_at = &*applied_at,
                    "the status check's answer has no true or false there, so the doubt stays"
                );
            }
            verdict(&answer, &applied_at, schema.as_ref())
        })
    }
}

/// A tool may give its JSON as a string, and Python's MCP SDK puts what a tool returns in
/// `{"result": …}` unless its type names the fields.
fn unwrapped<'a>(answer: &'a Value, applied_at: &str) -> Cow<'a, Value> {
    if answer.pointer(applied_at).is_some_and(Value::is_boolean) {
        return Cow::Borrowed(answer);
    }
    let is_lone = answer.as_object().is_some_and(|members| members.len() == 1);
    let inner = answer.get("result").filter(|_| is_lone).unwrap_or(answer);
    match inner.as_str().and_then(parse_object) {
        Some(object) => Cow::Owned(object.into()),
        None => Cow::Borrowed(inner),
    }
}

/// The answer's `result` stands for the call's own; without one, the whole answer does.
fn verdict(answer: &Value, applied_at: &str, schema: Option<&Schema>) -> Verdict<ToolOutput> {
    match answer.pointer(applied_at) {
        Some(Value::Bool(true)) => {
            let result = answer.get("result").unwrap_or(answer);
            if schema.is_some_and(|schema| schema.check(result).is_err()) {
                return Verdict::AppliedWithoutResult;
            }
            let mut output = ToolOutput::new(result.clone());
            output.is_stand_in = schema.is_none() && answer.get("result").is_none();
            Verdict::Applied(output)
        }
        Some(Value::Bool(false)) => Verdict::NotApplied,
        _ => Verdict::Unknown,
    }
}
