use serde_json::json;

use crate::folder::{Folder, POLICY, parameters};

const CHECK: &str = "check --policy policy.toml --tools tools.json";

/// The checklist's line about one topic of one tool, with its spacing collapsed.
fn row(report: &str, tool: &str, topic: &str) -> String {
    let block = report
        .split("\n\n")
        .find(|block| block.lines().next() == Some(tool));
    let line = block
        .unwrap()
        .lines()
        .find(|line| line.get(8..).is_some_and(|rest| rest.starts_with(topic)));
    line.unwrap_or_else(|| panic!("no {topic} in {report}"))
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn the_policy_is_by_default_the_one_that_init_writes() {
    let folder = Folder::shop()
        .with("harness.toml", POLICY)
        .with("runs.jsonl", r#"{"id": "a", "messages": []}"#);
    assert!(folder.run("check").success().contains("Tools: 2."));
    folder.run("replay --tools tools.json runs.jsonl").success();
}

#[test]
fn each_tool_gets_the_whole_checklist() {
    let policy = format!("{POLICY}timeout = '4s'\n");
    let report = Folder::shop()
        .with("policy.toml", policy)
        .run(CHECK)
        .success();
    for (tool, topic, start) in [
        ("refund", "attempt timeout", "ok attempt timeout 4s"),
        ("refund", "total budget", "ok total budget 12s"),
        ("refund", "classification", "ok classification write"),
        (
            "refund",
            "duplicates",
            "ok duplicates once a run for each order",
        ),
        (
            "refund",
            "ambiguous retries",
            "warn ambiguous retries never",
        ),
        ("refund", "result schema", "warn result schema none"),
        ("refund", "bounded repair", "ok bounded repair"),
        ("refund", "risk", "ok risk review"),
        ("find", "ambiguous retries", "ok ambiguous retries allowed"),
    ] {
        assert!(row(&report, tool, topic).starts_with(start), "{report}");
    }
    assert!(
        report.ends_with("The policy is safe. Tools: 2. Warnings: 3.\n"),
        "{report}"
    );
}

#[test]
fn a_key_allows_ambiguous_retries_and_tools_are_optional() {
    let folder = Folder::shop().with("policy.toml", format!("{POLICY}key_argument = 'key'\n"));
    let report = folder.run("check --policy policy.toml").success();
    assert!(row(&report, "refund", "ambiguous").ends_with("only with the same key, in `key`"));
    folder
        .run(CHECK)
        .assert_fails_with(r#"line 10: tools.refund.key_argument: the tool has no argument "key""#);
}

#[test]
fn an_unsafe_policy_fails_with_every_fault_and_its_line() {
    let policy = "[tools.refund]\neffect = 'write'\nrisk = 'auto'\nirreversible = true\nfallback = ['gone']\n";
    let output = Folder::shop().with("policy.toml", policy).run(CHECK);
    for fault in [
        "line 1: tools.refund.identity",
        "line 3: tools.refund.risk",
        "line 5: tools.refund.fallback",
    ] {
        output.assert_fails_with(&format!("policy.toml, {fault}"));
    }
    for topic in ["duplicates", "risk", "policy"] {
        assert!(row(&output.stdout, "refund", topic).starts_with("FAIL"));
    }
    assert!(!output.stdout.contains("is safe"));
}

#[test]
fn a_tool_that_only_one_file_has_is_pointed_out() {
    let tools = json!({"tools": [
        {"name": "find", "inputSchema": parameters(), "outputSchema": {"type": "object"}},
        {"name": "wipe\u{1b}[2J", "input_schema": parameters()},
    ]});
    let report = Folder::shop()
        .with("tools.json", tools.to_string())
        .run(CHECK)
        .success();
    assert!(row(&report, "find", "result schema").starts_with("ok"));
    assert!(row(&report, "refund", "definition").contains("misspelt"));
    assert!(row(&report, r"wipe\u001b[2J", "risk").contains("not in the policy"));
}

#[test]
fn a_bad_file_gets_its_name_line_and_cause() {
    for (file, text, error) in [
        (
            "policy.toml",
            "[run]\n\nmax_step = 3\n",
            "policy.toml, line 3: unknown field `max_step`",
        ),
        (
            "tools.json",
            "[\n{\"name\": \"a\"},\n]",
            "tools.json, line 3: not valid JSON at column 1: trailing comma",
        ),
        (
            "tools.json",
            "[\n{\"name\": \"a\"},\n{\n\"name\": 7}]",
            "tools.json, line 4: /1/name must be a string",
        ),
        (
            "tools.json",
            "[{\"name\": \"b\"},\n{\"name\": \"a\", \"parameters\": {\"type\": \"thing\"}}]",
            r#"tools.json, line 2: for the arguments of "a", the schema is not valid at /type"#,
        ),
    ] {
        Folder::shop()
            .with(file, text)
            .run(CHECK)
            .assert_fails_with(error);
    }
    Folder::shop()
        .run("check --policy policy.toml --tools gone.json")
        .assert_fails_with("gone.json: cannot read");
}

#[test]
fn what_a_gateway_does_not_enforce_is_named() {
    let policy = format!(
        "{POLICY}undo = 'charge'\n[tools.charge]\neffect = 'write'\nrisk = 'review'\nidentity = ['order']\n\
         [run]\nmax_cost = 1.0\nmax_tokens = 100\n"
    );
    let check = |policy: String| {
        Folder::shop()
            .with("harness.toml", policy)
            .run("check")
            .success()
    };
    let report = check(format!("{policy}[servers.shop]\ncommand = 'shop'"));
    for key in ["run.max_cost", "run.max_tokens", "tools.refund.undo"] {
        assert!(
            report.contains(&format!("{key}: nothing enforces it")),
            "{report}"
        );
    }
    assert!(!report.contains("The policy is safe."));
    assert!(!check(policy).contains("enforce"));
}

#[test]
fn tools_that_powershell_saved_are_read() {
    let folder = Folder::shop();
    let text = std::fs::read_to_string(folder.path().join("tools.json")).unwrap();
    let bytes: Vec<_> = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let report = folder.run(CHECK).success();
    assert_eq!(
        folder.with("tools.json", bytes).run(CHECK).success(),
        report
    );
}

#[test]
fn rules_are_listed_and_checked_against_the_tools() {
    let check = |when: &str| {
        let rules = format!("rules = [{{ when = '{when}', risk = 'auto' }}]");
        // Its variable is not set, which only a process that delivers minds.
        let policy = format!("{POLICY}{rules}\n[[notify]]\nurl_env = 'NO_SUCH_HOOK'");
        Folder::shop().with("policy.toml", policy).run(CHECK)
    };
    assert_eq!(
        row(&check("args.cents < 5000").success(), "refund", "risk"),
        r#"ok risk auto if "args.cents < 5000", else review"#
    );
    check("args.cent < 5000").assert_fails_with("line 10: tools.refund.rules: rule 1");
}
