//! Turns what a model asked for into an invocation of a tool, or a refusal.

use std::{future::ready, sync::Arc};

use futures_util::FutureExt;
use serde_json::{Map, Value, json};
use tower_schema::{Limits, numbers};

use crate::{
    Code, Effect, Failure, Harness, Invocation, ToolCall,
    call::{Arguments, CallFuture, Parts},
    run::RunState,
    stack::refuse,
};

/// The metric label of every name that a model made up.
const UNKNOWN: &str = "unknown";
const MAX_NAME_SHOWN: usize = 128;

impl Harness {
    pub(crate) fn dispatch(&self, mut call: ToolCall, run: Option<Arc<RunState>>) -> CallFuture {
        let in_flight = (run.as_ref()).and_then(|run| run.enter_turn(&mut call.context));
        let outcome = self.invoke(call, run);
        match in_flight {
            Some(in_flight) => outcome.inspect(|outcome| in_flight.end(outcome)).boxed(),
            None => outcome,
        }
    }

    fn invoke(&self, call: ToolCall, run: Option<Arc<RunState>>) -> CallFuture {
        let ToolCall {
            name,
            arguments,
            context,
            ..
        } = call;
        let working = run.as_ref().and_then(|run| {
            run.check_time();
            run.progress().work()
        });
        let only_asks = context.only_asks;
        let refuse = |call, failure| match only_asks {
            true => ready(Err(failure)).boxed(),
            false => refuse(call, failure, &self.shared.guard),
        };
        let invoke = |name, arguments| {
            Invocation::new(Parts {
                name,
                arguments,
                run,
                context,
            })
        };

        let Some(stack) = self.tools.get(&name) else {
            let name: String = name.chars().take(MAX_NAME_SHOWN).collect();
            let failure =
                Failure::new(Code::UnknownTool, format!("there is no tool {name:?}")).never_sent();
            return refuse(invoke(UNKNOWN.into(), json!(name)), failure);
        };
        let (name, policy) = (stack.spec.name.clone(), &stack.spec.policy);
        let limits = self.shared.policy.arguments.limits();
        let mut arguments = match parse(arguments, &limits, policy.effect) {
            Ok(arguments) => arguments,
            Err((seen, failure)) => return refuse(invoke(name, seen), failure.never_sent()),
        };
        if let Some(key) = &policy.key_argument {
            arguments.remove(key);
        }
        let stage = stack.ask.as_ref().filter(|_| only_asks);
        // With serde_json's `preserve_order`, a repeat could otherwise send other bytes under the same key.
        let mut arguments = Value::Object(arguments);
        arguments.sort_all_objects();
        let outcome = (stage.unwrap_or(&stack.service)).send(invoke(name, arguments));
        match working {
            Some(working) => outcome.inspect(|_| drop(working)).boxed(),
            None => outcome,
        }
    }
}

/// A refusal comes with what the loop guard can compare of the arguments, or null.
fn parse(
    arguments: Arguments,
    limits: &Limits,
    effect: Effect,
) -> Result<Map<String, Value>, (Value, Failure)> {
    let invalid = |message: String| Failure::new(Code::InvalidArguments, message);
    let value = match arguments {
        Arguments::Unusable(reason) => return Err((Value::Null, invalid(reason))),
        Arguments::Text(text) => limits.parse(&text).map_err(|fault| {
            (
                if fault.is_too_large() {
                    Value::Null
                } else {
                    text.into()
                },
                fault.into(),
            )
        })?,
        Arguments::Parsed(value) => {
            limits
                .check(&value)
                .map_err(|fault| (Value::Null, fault.into()))?;
            // With the text gone this can only be a suspicion, and a read changes nothing.
            if effect != Effect::Read
                && let Err(fault) = numbers::check_parsed(&value)
            {
                return Err((value, fault.into()));
            }
            value
        }
    };
    match value {
        Value::Object(arguments) => Ok(arguments),
        Value::Null => Ok(Map::new()),
        other => Err((
            other,
            invalid("the arguments must be a JSON object".to_owned()),
        )),
    }
}
