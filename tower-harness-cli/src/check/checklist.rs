//! What a policy means for one tool, point by point.

use std::fmt;

use humantime::format_duration;
use tower_harness::{
    Effect, Policy, ToolDefinition,
    policy::{Fault, Identity, Risk, Scope, ToolPolicy},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grade {
    Ok,
    /// Safe, but worth a look.
    Warn,
    Fail,
}

pub(super) struct Item {
    pub(super) grade: Grade,
    topic: &'static str,
    finding: String,
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let grade = match self.grade {
            Grade::Ok => "ok",
            Grade::Warn => "warn",
            Grade::Fail => "FAIL",
        };
        write!(f, "{grade:<6}{:<19}{}", self.topic, self.finding)
    }
}

type Finding = (Grade, String);
type Judge = fn(&Subject<'_>) -> Finding;

/// Each topic, the policy keys whose faults fail it, and what judges it otherwise.
const TOPICS: &[(&str, &[&str], Judge)] = &[
    ("attempt timeout", &["timeout"], attempt_timeout),
    (
        "total budget",
        &["total_timeout", "max_attempts"],
        total_budget,
    ),
    ("classification", &["effect", "stale_for"], classification),
    (
        "duplicates",
        &["identity", "free_text", "scope", "reopened_by"],
        duplicates,
    ),
    (
        "ambiguous retries",
        &["key_argument", "status_check"],
        ambiguous_retries,
    ),
    ("result schema", &[], result_schema),
    ("bounded repair", &[], bounded_repair),
    ("risk", &["risk", "rules", "irreversible"], risk),
];

pub(super) struct Subject<'a> {
    policy: &'a Policy,
    tool: ToolPolicy,
    listed: bool,
    tools_given: bool,
    definition: Option<&'a ToolDefinition>,
}

impl<'a> Subject<'a> {
    pub(super) fn new(
        name: &str,
        policy: &'a Policy,
        definition: Option<&'a ToolDefinition>,
        tools_given: bool,
    ) -> Self {
        let listed = policy.tools.get(name);
        Self {
            policy,
            tool: policy.for_tool(name),
            listed: listed.is_some(),
            tools_given,
            definition,
        }
    }

    /// `faults` are those about this tool.
    pub(super) fn checklist(&self, faults: &[&Fault]) -> Vec<Item> {
        let item = |topic, (grade, finding)| Item {
            grade,
            topic,
            finding,
        };
        if !self.tool.enabled {
            return vec![item("switched off", ok("neither listed nor callable"))];
        }
        let mut faults: Vec<_> = faults.iter().copied().map(key_and_finding).collect();
        let mut items = Vec::new();
        for &(topic, keys, judge) in TOPICS {
            let failed = faults.extract_if(.., |(key, _)| keys.contains(key));
            let mut findings: Vec<_> = failed.map(|(_, finding)| finding).collect();
            if findings.is_empty() {
                findings.push(judge(self));
            }
            items.extend(findings.into_iter().map(|finding| item(topic, finding)));
        }
        items.extend(
            faults
                .into_iter()
                .map(|(_, finding)| item("policy", finding)),
        );
        if self.tools_given && self.definition.is_none() {
            items.push(item(
                "definition",
                warn("not among the tools; is the name misspelt?"),
            ));
        }
        items
    }
}

fn key_and_finding(fault: &Fault) -> (&str, Finding) {
    let key = fault.key.as_deref().unwrap_or_default();
    (key, (Grade::Fail, fault.message.clone()))
}

fn ok(finding: impl Into<String>) -> Finding {
    (Grade::Ok, finding.into())
}

fn warn(finding: impl Into<String>) -> Finding {
    (Grade::Warn, finding.into())
}

fn attempt_timeout(Subject { tool, .. }: &Subject<'_>) -> Finding {
    let timeout = format_duration(tool.timeout);
    if tool.timeout > tool.time_budget() {
        return warn(format!("{timeout}, but the total budget ends first"));
    }
    ok(timeout.to_string())
}

fn total_budget(Subject { tool, policy, .. }: &Subject<'_>) -> Finding {
    let (total, run) = (
        format_duration(tool.time_budget()),
        format_duration(policy.run.deadline),
    );
    if tool.time_budget() > policy.run.deadline {
        return warn(format!("{total}, but a whole turn has only {run}"));
    }
    ok(format!(
        "{total}; attempts: {}; a turn has {run}",
        tool.max_attempts
    ))
}

fn classification(Subject { tool, listed, .. }: &Subject<'_>) -> Finding {
    match tool.effect {
        _ if !listed => warn("not in the policy, so taken for a write"),
        Effect::Read => ok("read: no failure leaves doubt"),
        Effect::Idempotent => ok("idempotent: a repeat changes nothing more"),
        Effect::Write if tool.errors_change_nothing => {
            ok("write: a timeout leaves doubt, an error that it reports does not")
        }
        Effect::Write => ok("write: a timeout or an error that it reports leaves doubt"),
    }
}

fn duplicates(Subject { tool, .. }: &Subject<'_>) -> Finding {
    let scope = match tool.scope {
        Scope::Run => "once a run",
        Scope::Forever => "once ever",
        Scope::Call if tool.effect == Effect::Write && tool.lowest_risk() == Risk::Auto => {
            return warn("meant to repeat: after a success, the same call runs again unasked");
        }
        Scope::Call => return ok("meant to repeat: after a success, the same call runs again"),
    };
    match &tool.identity {
        Some(Identity::All) => ok(format!("{scope} for the same arguments")),
        Some(Identity::Fields(fields)) => ok(format!("{scope} for each {}", fields.join(" and "))),
        None if tool.effect == Effect::Write => warn("no identity, so only the reviewer stops one"),
        None => ok("harmless"),
    }
}

fn ambiguous_retries(Subject { tool, .. }: &Subject<'_>) -> Finding {
    match (tool.effect, &tool.key_argument, &tool.status_check) {
        (Effect::Read | Effect::Idempotent, ..) => ok("allowed, since a repeat is harmless"),
        (_, Some(key), _) => ok(format!("only with the same key, in `{key}`")),
        (_, None, Some(check)) => ok(format!("only once `{check}` says that it was not applied")),
        (_, None, None) if tool.scope == Scope::Call => {
            ok("never; a repeat is refused for `run.window`, and is then a new action")
        }
        (_, None, None) => {
            warn("never; with no `key_argument` or `status_check`, a person settles doubt")
        }
    }
}

fn result_schema(subject: &Subject<'_>) -> Finding {
    match subject.definition {
        Some(ToolDefinition {
            result: Some(_), ..
        }) => ok("every result is checked"),
        Some(_) => warn("none, so any answer counts as a success"),
        None if subject.tools_given => warn("unknown"),
        None => warn("unknown without --tools"),
    }
}

fn bounded_repair(Subject { policy, .. }: &Subject<'_>) -> Finding {
    let steps = policy.run.max_steps;
    ok(format!(
        "an invalid call is refused with its faults, and uses one of {steps} steps"
    ))
}

fn risk(Subject { tool, listed, .. }: &Subject<'_>) -> Finding {
    let irreversible = if tool.irreversible {
        ", irreversible"
    } else {
        ""
    };
    match tool.risk {
        _ if !listed => warn("review: not in the policy, so a person sees every call"),
        own if !tool.rules.is_empty() => {
            let rules = tool.rules.iter();
            let rules: Vec<_> = rules
                .map(|it| format!("{} if {:?}", it.risk, it.when))
                .collect();
            let text = format!("{}, else {own}{irreversible}", rules.join(", "));
            match own == Risk::Auto && tool.effect == Effect::Write {
                true => warn(format!(
                    "{text}: what no rule foresees writes with nobody's approval"
                )),
                false => ok(text),
            }
        }
        Risk::Auto if tool.effect == Effect::Write => {
            warn("auto: it writes with nobody's approval")
        }
        Risk::Auto => ok("auto"),
        Risk::Confirm => ok(format!("confirm{irreversible}: needs a yes")),
        Risk::Review => ok(format!(
            "review{irreversible}: a person sees the full arguments"
        )),
    }
}
