//! What the policy's check says of rules.

use serde_json::json;
use tower_harness::{
    Policy, ToolDefinition,
    policy::{Risk, RiskRule, ToolPolicy},
};

fn refund(conditions: &[&str]) -> ToolPolicy {
    let rules = conditions.iter().map(|&it| RiskRule::new(it, Risk::Auto));
    let tool = ToolPolicy::write(Risk::Review).identity(["cents"]);
    tool.key_argument("key").rules(rules)
}

fn faults(conditions: &[&str]) -> Vec<String> {
    let schema = json!({
        "type": "object",
        "properties": {
            "cents": { "type": "integer" },
            "rate": { "type": "number" },
            "to": { "anyOf": [{ "type": "string" }, { "type": "null" }] },
            "limit": { "anyOf": [{ "type": "integer" }, { "const": "none" }] },
            "urgent": { "type": "boolean" },
            "lines": { "type": "array", "items": { "$ref": "#/$defs/line" } },
            "labels": { "type": "object", "additionalProperties": { "type": "string" } },
            "key": { "type": "string" },
        },
        "$defs": { "line": { "type": "object", "properties": {
            "count": { "type": "integer" },
            "parts": { "type": "array", "items": { "$ref": "#/$defs/line" } },
        } } },
    });
    let policy = Policy::new().tool("refund", refund(conditions));
    let error = policy.check_against(&[ToolDefinition::new("refund", "", schema)]);
    let faults = error.err().into_iter().flat_map(|it| it.faults().to_vec());
    faults.map(|fault| fault.message).collect()
}

#[test]
fn a_rule_that_cannot_work_is_refused_once_with_its_cause() {
    let cases: &[(&[&str], &str)] = &[
        (&["args.cents <"], "is not CEL at column"),
        (&[""], "is not CEL"),
        (&["cents < 5000"], "unknown variable, `cents`"),
        (&["args.lines.all(x, true) && x == 1"], "variable, `x`"),
        (&["args.to.beginsWith('a')"], "function, `beginsWith`"),
        (&["args.to.startsWith()"], "in a form that it lacks"),
        (&["args.cents.startsWith('1')"], "with (an int, a string)"),
        (&["args.to.matches('(')"], "not a regular expression"),
        (&["args.cent < 5000"], r#"reads "cent""#),
        (&["args['cent'] < 5000"], r#"reads "cent""#),
        (&["has(args.cent)"], r#"reads "cent""#),
        (&["args.key == 'k'"], r#"reads "key""#),
        (&["args.lines.all(x, x.cuont < 3)"], r#"reads "cuont""#),
        (&["caller.name == 'al'"], "of a string"),
        (&["args.cents"], "gives an int"),
        (&["size(args.lines)"], "gives an int"),
        (&["args.to && args.urgent"], "has a string where"),
        (&["args.cents == '5000'"], "compares an int with a string"),
        (&["args.to in [1, 2]"], "compares a string with an int"),
        (&["args.cents * args.rate < 9"], "an int and a double"),
        (&["1 > 2"], "is never true"),
        (&["args.cents < 5 && args.cents > 9"], "is never true"),
        (&["true", "args.urgent"], "never reached"),
        (&["args.urgent", "(args.urgent)"], "never reached"),
        (&["args.cents < 5000", "1000 >= args.cents"], "rule 2"),
        (
            &["caller == 'al'", "args.urgent && caller == 'al'"],
            "never reached",
        ),
        (
            &["args.cents < 9", "args.cents >= 9", "args.urgent"],
            "rule 3",
        ),
    ];
    for (conditions, cause) in cases {
        let faults = faults(conditions);
        assert!(
            matches!(&faults[..], [fault] if fault.contains(cause) && !fault.contains('\n')),
            "{conditions:?}: {faults:?}"
        );
    }
}

#[test]
fn rules_that_can_work_pass() {
    let cases: &[&[&str]] = &[
        &["args.cents < 1000", "args.cents < 5000", "true"],
        &["args.cents < 9", "args.cents <= 9", "args.cents != 10"],
        &["args.urgent && caller == 'al'", "caller == 'al'"],
        &["args.cents < 0.5", "args.rate < 5", "args.cents > -5"],
        &["double(args.cents) * args.rate < 9"],
        &[
            "caller == null",
            "args.to != null && args.to.endsWith('.eu')",
        ],
        &["args.limit == 'none'", "args.limit < 5"],
        &["args.labels.team == 'a'", "'env' in args.labels"],
        &["args.labels.all(name, args.labels[name].size() < 9)"],
        &["args.lines.map(x, x.count).exists_one(n, n > 1)"],
        &["args.lines.filter(x, x.parts[0].parts[0].count > 1) == []"],
        &["args.?to.orValue('').trim().split('@')[1] in ['a', 'b']"],
        &["optional.of(args.cents).hasValue()"],
        &["type(args.limit) == int ? args.urgent : !has(args.to)"],
        &["{'al': 5}[caller] > args.cents", "size(args) > 3"],
    ];
    for conditions in cases {
        assert_eq!(faults(conditions), [""; 0], "{conditions:?}");
    }
}

#[test]
fn a_rule_names_only_callers_that_the_policy_lists() {
    for (when, is_misspelt) in [
        ("caller == 'suport'", true),
        ("'suport' != caller", true),
        ("args.urgent || caller in ['support', 'suport']", true),
        ("caller in ['support'] && args.to == 'suport'", false),
        ("caller == null || caller.startsWith('sup')", false),
        ("args.lines.all(caller, caller == 'suport')", false),
    ] {
        let mut policy = Policy::new().tool("refund", refund(&[when]));
        policy.check().unwrap();
        policy.gateway.token_env = [("support".into(), "TOKEN".into())].into();
        let error = policy.check().err().map(|it| it.to_string());
        let is_named = error.map(|it| it.contains(r#"names the caller "suport""#));
        assert_eq!(is_named, is_misspelt.then_some(true), "{when}");
    }
}

#[test]
fn no_nesting_overflows_the_stack() {
    let nested = |depth| format!("{}args.urgent{}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(faults(&[&nested(30)]), [""; 0]);
    assert!(faults(&[&nested(300)])[0].contains("is not CEL"));
}

#[test]
fn no_rule_gets_round_what_the_policy_forbids() {
    let small = || refund(&["args.cents < 5000"]);
    let plain = ToolPolicy::write(Risk::Review).identity(["cents"]);
    let check = ToolPolicy::read().rules([RiskRule::new("args.cents > 1", Risk::Confirm)]);
    for (tool, other, cause) in [
        (small().irreversible(), small(), "irreversible tool"),
        (small().fallback(["other"]), plain, "has a higher risk"),
        (small().status_check("other"), check, r#"risk = "auto""#),
    ] {
        let policy = Policy::new().tool("refund", tool).tool("other", other);
        let error = policy.check().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let alike = Policy::new().tool("refund", small().fallback(["other"]));
    alike.tool("other", small()).check().unwrap();
}
