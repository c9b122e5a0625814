//! Limits that hold for a server without spelling out its name or its tool's.

use tower_harness::policy::Risk;

use super::*;

const TWO: &str = r#"{"mcpServers": {"shop": {<SHOP>}, "bank": {<SHOP>}}}"#;
const CLAUDE: &str = "project/.mcp.json";

/// The shop in `file`, with two reads.
fn reads(file: &str) -> Home {
    let tool = |name| json!({ "name": name, "inputSchema": { "type": "object" }, "annotations": { "readOnlyHint": true } });
    let page = json!({ "tools": (["read.secret", "list"].map(tool)) });
    Home::new()
        .with(file, r#"{"mcpServers": {"shop": {<SHOP>}}}"#)
        .with("project/page", &page.to_string())
}

#[test]
fn a_rule_holds_for_the_tool_that_the_client_renames() {
    let claude = |list| {
        let rules = format!(r#"{{"permissions": {{"{list}": ["mcp__shop__read_secret"]}}}}"#);
        (CLAUDE, ".claude/settings.json", rules)
    };
    let gemini = |decision, keys| {
        let rule = format!("[[rule]]\ndecision = '{decision}'\n{keys}");
        (
            "project/.gemini/settings.json",
            ".gemini/policies/a.toml",
            rule,
        )
    };
    let any = "mcpName = '*'\ntoolName = 'read_secret'";
    for ((main, file, text), risk) in [
        (claude("deny"), None),
        (claude("ask"), Some(Risk::Confirm)),
        (gemini("deny", any), None),
        (gemini("ask_user", any), Some(Risk::Confirm)),
        (gemini("allow", any), Some(Risk::Auto)),
        (gemini("deny", "toolName = ['mcp_*_read.secret']"), None),
        (gemini("deny", "mcpName = 'bank'"), Some(Risk::Auto)),
        (gemini("deny", "commandPrefix = 'rm'"), Some(Risk::Auto)),
    ] {
        let home = reads(main).with(file, &text);
        home.init(main, &[]).success();
        let tools = home.policy().tools;
        assert_eq!(tools.get("read.secret").map(|it| it.risk), risk, "{text}");
        assert_eq!(tools["list"].risk, Risk::Auto);
    }
}

#[test]
fn a_server_that_a_hook_may_guard_is_left_out() {
    let claude = |event: &str, matcher: &str| {
        let hooks = json!({ "hooks": { event: [{ "matcher": matcher }] } });
        (CLAUDE, ".claude/settings.json", hooks)
    };
    let before = |matcher| claude("PreToolUse", matcher);
    let cursor = |event: &str| {
        let hooks = json!({ "hooks": { event: [{ "command": "./check" }] } });
        ("project/.cursor/mcp.json", ".cursor/hooks.json", hooks)
    };
    for ((main, file, hooks), guards) in [
        (before("mcp__.*__list"), true),
        (before("Bash|sh[aeo]p"), true),
        (before("(Edit)?.*list"), true),
        (before("*"), true),
        (cursor("beforeMCPExecution"), true),
        (before("^(Edit|Write)$|Notebook.*"), false),
        (before("mcp__bank__.*"), false),
        (claude("Stop", ""), false),
        (cursor("afterFileEdit"), false),
    ] {
        let output = reads(main).with(file, &hooks.to_string()).init(main, &[]);
        assert_eq!(output.passed, !guards, "{hooks}");
        if guards {
            assert_left_out(&output, "shop", "a hook");
        }
    }
}

#[test]
fn a_server_that_is_not_approved_or_is_replaced_is_left_out() {
    let state = |table| format!(r#"{{"projects": {{"<PROJECT>": {table}}}}}"#);
    let approved = r#"{"enabledMcpjsonServers": ["shop"]}"#;
    let bank = r#"{"mcpServers": {"bank": {"command": "bank", "args": ["--read-only"]}}}"#;
    let local = "project/.claude/settings.local.json";
    for (main, file, text, cause) in [
        (CLAUDE, local, approved.into(), "approve it"),
        (CLAUDE, ".claude.json", state(approved), "approve it"),
        (CLAUDE, ".claude.json", state(bank), "in its place"),
        (".claude.json", CLAUDE, bank.into(), "in its place"),
        (
            ".cursor/mcp.json",
            "project/.cursor/mcp.json",
            bank.into(),
            "in its place",
        ),
    ] {
        let home = Home::new().with(main, TWO).with(file, &text);
        assert_left_out(&home.init(main, &[]), "bank", cause);
        assert_eq!(home.servers(), ["shop"]);
    }
    for (main, more) in [
        (CLAUDE, r#"{"enableAllProjectMcpServers": true}"#),
        (CLAUDE, r#"{"enabledMcpjsonServers": ["bank"]}"#),
        (".claude.json", "{}"),
    ] {
        let home = Home::new()
            .with(main, TWO)
            .with(local, approved)
            .with(".claude/settings.json", more);
        home.init(main, &[]).success();
        assert_eq!(home.servers(), ["bank", "shop"]);
    }
}
