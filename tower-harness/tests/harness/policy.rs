use std::fs;

use serde_json::json;
use tower_harness::{BuildError, Harness, Policy, Tool, ToolDefinition};

use crate::shop::Shop;

fn faults(text: &str) -> String {
    text.parse::<Policy>()
        .and_then(|policy| policy.check())
        .unwrap_err()
        .to_string()
}

#[tokio::test]
async fn building_lists_every_fault_with_its_file_and_line() {
    let text = "\
[tools.pay]
effect = 'write'
risk = 'auto'
irreversible = true

[tools.refund]
effect = 'write'
risk = 'review'
identity = ['order_id']

[tools.search]
effect = 'read'
risk = 'auto'
fallback = ['archive']
";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.toml");
    // As Notepad saves it, too.
    for text in [
        text.to_owned(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
    ] {
        fs::write(&path, text).unwrap();
        let tools = ["pay", "refund", "search"].map(|name| Shop::default().tool(name));
        let built = Harness::builder(Policy::from_file(&path).unwrap().store("memory:"))
            .tools(tools)
            .build()
            .await;
        let Err(BuildError::Policy(error)) = built else {
            panic!("the policy is unsafe")
        };
        let expected = [
            "line 1: tools.pay.identity: a write needs an identity",
            "line 3: tools.pay.risk: an irreversible tool cannot be \"auto\"",
            "line 9: tools.refund.identity: the tool has no argument \"order_id\"",
            "line 14: tools.search.fallback: the policy lists no tool \"archive\"",
        ];
        assert_eq!(error.faults().len(), expected.len(), "{error}");
        for (line, expected) in error.to_string().lines().zip(expected) {
            assert!(
                line.starts_with(&format!("{}, {expected}", path.display())),
                "{line}"
            );
        }
    }
}

#[test]
fn a_mistake_in_the_text_names_its_line_and_quotes_no_secret() {
    for (text, expected) in [
        ("[run]\nmax_step = 5", "line 2: unknown field `max_step`"),
        ("[tools.a]\neffect = 'read'", "line 1: missing field `risk`"),
        (
            "[tools.a]\neffect = 'reed'\nrisk = 'auto'",
            "line 2: unknown variant `reed`",
        ),
        (
            "[tools.a]\neffect = 'write'\nrisk = 'auto'\nidentity = 'id'",
            "line 4: `identity` is",
        ),
        ("[run]\ndeadline = 5", "line 2: invalid type"),
        ("\n[store]\nurl = \"postgres://u:hunter2@db", "line 3: "),
    ] {
        let faults = faults(text);
        assert!(
            faults.starts_with(expected) && !faults.contains("hunter2"),
            "{faults}"
        );
    }
}

#[test]
fn keys_that_would_be_unsafe_together_are_refused() {
    let others = "[tools.look]\neffect = 'read'\nrisk = 'auto'\n\
                  [tools.wire]\neffect = 'write'\nrisk = 'review'\nidentity = 'all'\nundo = 'pay'\n\
                  [tools.pay]\neffect = 'write'\nrisk = 'confirm'\nidentity = ['id']\n";
    for (keys, expected) in [
        (
            "stale_for = '1h'",
            "only a read may be served from the cache",
        ),
        ("fallback = ['look']", "cannot stand in"),
        ("fallback = ['wire']", "has a higher risk"),
        (
            "fallback = ['wire']\nstatus_check = 'look'",
            "would miss what the fallback did",
        ),
        ("status_check = 'wire'", "must have effect = \"read\""),
        ("reopened_by = ['pay']", "is this tool itself"),
        ("undo = 'look'", "reverses nothing"),
        ("undo = 'wire'", "has an undo of its own"),
        ("free_text = ['id']", "is already in `identity`"),
        ("timeout = '0s'", "more than zero"),
        ("max_per_second = nan", "more than zero"),
    ] {
        let faults = faults(&format!("{others}{keys}"));
        assert!(faults.contains(expected), "{keys}: {faults}");
    }
}

#[tokio::test]
async fn a_broken_schema_or_a_repeated_name_is_a_fault() {
    let definition = ToolDefinition::new("odd", "", json!({ "type": 5 }));
    let odd = Tool::from_service(
        definition,
        tower::service_fn(async |_| Ok::<_, String>(json!(1))),
    );
    let twins = [Shop::default().tool("twin"), Shop::default().tool("twin")];
    let error = Harness::builder(Policy::new())
        .tool(odd)
        .tools(twins)
        .build()
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("tools.twin: two tools") && error.contains("tools.odd: for its arguments"),
        "{error}"
    );
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_relative_database_lies_beside_the_policy() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.toml");
    fs::write(&path, "[store]\nurl = 'sqlite:harness.db'").unwrap();
    Harness::builder(Policy::from_file(&path).unwrap())
        .build()
        .await
        .unwrap();
    assert!(folder.path().join("harness.db").exists());
}
