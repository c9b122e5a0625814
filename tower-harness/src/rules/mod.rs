//! A call's risk, by its tool's rules.

mod checker;
mod inputs;
mod names;
mod reach;
mod types;

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
    thread,
    time::Duration,
};

use cel::{Context, Deadline, Env, ExecutionError, Program, RuntimeOptions, extensions};
use serde_json::Value;
use tower_classify::warning::WarningLimit;

pub(crate) use self::names::unknown_arguments;
use self::types::Type;
use crate::{
    ToolDefinition,
    policy::{Risk, RiskRule, ToolPolicy},
};

/// A rule runs on the call's own thread, over lists that a model wrote.
const MAX_ITERATIONS: u64 = 10_000;
/// For all of a call's rules, since one iteration can be costly too.
const MAX_TIME: Duration = Duration::from_millis(250);
/// In a debug build, the parser overflows a usual stack at a dozen nested brackets. It allows 96.
const PARSER_STACK: usize = 64 << 20;

static CEL: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(extensions::strings)
        .expect("it adds only names of its own");
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

/// A tool's rules, compiled.
pub(crate) struct Rules {
    tool: String,
    rules: Vec<(Program, Risk)>,
    otherwise: Risk,
    arguments: Type,
    /// The only arguments that the rules can read, if that is known.
    inputs: Option<BTreeSet<String>>,
    warnings: WarningLimit,
}

impl Rules {
    /// `None` if the tool has no rules, or one has [faults] of syntax.
    pub(crate) fn compile(definition: &ToolDefinition, policy: &ToolPolicy) -> Option<Self> {
        if policy.rules.is_empty() {
            return None;
        }
        let compile = |rule: &RiskRule| Some((parse(&rule.when).ok()?, rule.risk));
        let rules: Vec<_> = policy.rules.iter().map(compile).collect::<Option<_>>()?;
        Some(Self {
            tool: definition.name.clone(),
            inputs: inputs::named_arguments(rules.iter().map(|rule| rule.0.expression())),
            rules,
            otherwise: policy.risk,
            arguments: Type::of_arguments(&definition.parameters),
            warnings: WarningLimit::per_minute(1),
        })
    }

    /// The risk of the first rule that matches, or else the tool's own.
    ///
    /// A rule that fails might have matched or not, so the call gets the higher of the two risks.
    pub(crate) fn risk(&self, mut arguments: Value, caller: Option<&str>) -> Risk {
        if names::has_lookalike(&self.arguments, &arguments) {
            if let Some(suppressed) = self.warnings.admit() {
                let cause = "an argument has another spelling of a name in the schema";
                tracing::warn!(
                    tool = self.tool,
                    cause,
                    suppressed,
                    "no rule can judge a call"
                );
            }
            return (self.rules.iter()).fold(self.otherwise, |most, rule| most.max(rule.1));
        }
        if let (Some(inputs), Value::Object(members)) = (&self.inputs, &mut arguments) {
            members.retain(|name, _| inputs.contains(name));
        }
        let deadline = Deadline::after(MAX_TIME);
        let mut context = Context::with_env(CEL.clone());
        context.add_variable_from_value("args", self.arguments.convert(&arguments));
        context.add_variable_from_value("caller", caller);
        context.set_interrupt(&deadline);

        let (tool, mut least) = (self.tool.as_str(), Risk::Auto);
        for (rule, (condition, risk)) in (1..).zip(&self.rules) {
            match condition.execute(&context) {
                Ok(cel::Value::Bool(false)) => {}
                Ok(cel::Value::Bool(true)) => {
                    tracing::debug!(tool, rule, %risk, "a rule matched");
                    return least.max(*risk);
                }
                outcome => {
                    least = least.max(*risk);
                    let cause = cause(outcome.err());
                    match self.warnings.admit() {
                        Some(suppressed) => {
                            tracing::warn!(tool, rule, cause, suppressed, "a rule failed");
                        }
                        None => tracing::debug!(tool, rule, cause, "a rule failed"),
                    }
                }
            }
        }
        tracing::debug!(tool, risk = %self.otherwise, "no rule matched");
        least.max(self.otherwise)
    }
}

/// The error's own text may quote arguments.
fn cause(error: Option<ExecutionError>) -> &'static str {
    match error {
        None => "it gave neither true nor false",
        Some(ExecutionError::NoSuchKey(_) | ExecutionError::IndexOutOfBounds(_)) => {
            "it reads something that the call left out; test for that with `has`"
        }
        Some(ExecutionError::Interrupted | ExecutionError::IterationBudgetExceeded { .. }) => {
            "the arguments are too large for it"
        }
        Some(_) => "a value does not fit what is done with it",
    }
}

/// The error is one line, for a policy's list of faults.
fn parse(condition: &str) -> Result<Program, String> {
    let compile = || {
        CEL.compile(condition).map_err(|errors| {
            let first = errors.errors.first();
            let cause = first.map(|it| format!(" at column {}: {}", it.pos.1, it.msg));
            format!("is not CEL{}", cause.unwrap_or_default()).replace(char::is_control, " ")
        })
    };
    thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(PARSER_STACK);
        let parser = parser.spawn_scoped(scope, compile);
        let parser = parser.map_err(|error| format!("could not be read: {error}"))?;
        parser.join().unwrap_or_else(|_| Err("is not CEL".into()))
    })
}

/// Why some of a tool's rules cannot work, given the `schema` of its arguments, or null, and
/// the names of all `callers`, if those are known.
pub(crate) fn faults(rules: &[RiskRule], schema: &Value, callers: Option<&[&str]>) -> Vec<String> {
    let arguments = Type::of_arguments(schema);
    let (mut faults, mut earlier) = (Vec::new(), Vec::new());
    for (number, RiskRule { when, .. }) in (1..).zip(rules) {
        let checked = parse(when).and_then(|condition| {
            checker::check(condition.expression(), &arguments, callers)?;
            reach::check(condition.expression(), &earlier)?;
            Ok(condition)
        });
        match checked {
            Ok(condition) => earlier.push(condition),
            Err(why) => faults.push(format!("rule {number}, {when:?}, {why}")),
        }
    }
    faults
}
