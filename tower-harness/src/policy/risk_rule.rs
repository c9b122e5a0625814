use serde::Deserialize;
use serde_json::Value;

use super::{GatewayPolicy, Risk, ToolPolicy, complaints::Table};
use crate::{ToolDefinition, rules};

/// One of a tool's [`rules`](ToolPolicy#structfield.rules).
///
/// ```
/// use tower_harness::policy::{Risk, RiskRule, ToolPolicy};
///
/// let refund = ToolPolicy::write(Risk::Review).identity(["order_id"]).rules([
///     RiskRule::new("args.cents < 5000", Risk::Auto),
///     RiskRule::new("caller == 'support' && args.cents < 20000", Risk::Confirm),
/// ]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RiskRule {
    /// A condition in [CEL](https://cel.dev), over the call's `args` and its `caller`, which is null
    /// if the call names none.
    pub when: String,
    /// What it takes for such a call to run.
    pub risk: Risk,
}

impl RiskRule {
    /// Gives `risk` to the calls that meet `when`. The policy's check refuses one that cannot work.
    pub fn new(when: impl Into<String>, risk: Risk) -> Self {
        Self {
            when: when.into(),
            risk,
        }
    }
}

impl ToolPolicy {
    /// The least that a call may need, by the tool's own risk or a rule's.
    pub fn lowest_risk(&self) -> Risk {
        (self.rules.iter()).fold(self.risk, |risk, rule| risk.min(rule.risk))
    }

    /// The most that a call may need, by the tool's own risk or a rule's.
    pub fn highest_risk(&self) -> Risk {
        (self.rules.iter()).fold(self.risk, |risk, rule| risk.max(rule.risk))
    }

    /// More is found with the tool's `definition`.
    pub(super) fn check_rules(
        &self,
        definition: Option<&ToolDefinition>,
        gateway: &GatewayPolicy,
        table: &mut Table<'_>,
    ) {
        if self.rules.is_empty() {
            return;
        }
        table.when(
            self.irreversible && self.rules.iter().any(|rule| rule.risk == Risk::Auto),
            "rules",
            r#"a rule cannot make an irreversible tool "auto"; use "confirm" or "review""#,
        );
        let schema = definition.cloned().map_or(Value::Null, |mut definition| {
            definition.retain_arguments(|name| self.key_argument.as_deref() != Some(name));
            definition.parameters
        });
        // Unless the policy lists its callers, a program names them as it likes.
        let is_listed = gateway.token_env != GatewayPolicy::default().token_env;
        let callers: Vec<_> = gateway.token_env.keys().map(String::as_str).collect();
        for fault in rules::faults(&self.rules, &schema, is_listed.then_some(&callers[..])) {
            table.when(true, "rules", fault);
        }
    }

    /// Whether some call might need more here than it does with `other`.
    pub(super) fn may_be_riskier_than(&self, other: &Self) -> bool {
        match self.rules == other.rules {
            true => self.risk > other.risk,
            false => self.highest_risk() > other.lowest_risk(),
        }
    }
}
