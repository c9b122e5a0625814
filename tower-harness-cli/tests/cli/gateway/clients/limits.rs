//! What the user had not allowed stays so.

use tower_harness::policy::Risk;

use super::*;

#[test]
fn a_tool_that_the_client_hides_is_neither_listed_nor_callable() {
    let shop = |more: &str| format!(r#"{{"mcpServers": {{"my-shop": {{<SHOP>{more}}}}}}}"#);
    let deny = |rule: &str| format!(r#"{{"permissions": {{"deny": ["Bash(rm *)", "{rule}"]}}}}"#);
    let codex = |more: &str| format!("[mcp_servers.shop]\n<SHOP>\n{more}");
    let (gemini, claude) = ("project/.gemini/settings.json", "project/.mcp.json");
    for files in [
        vec![(gemini, shop(r#", "excludeTools": ["refund"]"#))],
        vec![(gemini, shop(r#", "includeTools": ["environment"]"#))],
        vec![
            (gemini, shop("")),
            (
                ".gemini/settings.json",
                r#"{"tools": {"exclude": ["refund"]}}"#.into(),
            ),
        ],
        vec![
            (gemini, shop("")),
            (
                ".gemini/settings.json",
                r#"{"excludeTools": ["my-shop__refund"]}"#.into(),
            ),
        ],
        vec![("other.json", shop(r#", "disabledTools": ["refund"]"#))],
        vec![(".codex/config.toml", codex("disabled_tools = ['refund']"))],
        vec![(
            ".codex/config.toml",
            codex("enabled_tools = ['environment']"),
        )],
        vec![
            (claude, shop("")),
            (
                "project/.claude/settings.local.json",
                deny("mcp__my-shop__refund"),
            ),
        ],
        vec![
            (claude, shop("")),
            (".claude/settings.json", deny("mcp__*__ref*")),
        ],
        vec![
            (".cursor/mcp.json", shop("")),
            (".cursor/cli-config.json", deny("Mcp(my-shop:refund)")),
        ],
    ] {
        let home = files
            .iter()
            .fold(Home::new(), |home, (file, text)| home.with(file, text));
        let key = if files[0].0.ends_with("toml") {
            "mcp_servers"
        } else {
            "mcpServers"
        };
        let entry = entry(&home.init(files[0].0, &[]).success(), key);
        assert!(home.policy().tools.keys().eq(["environment"]), "{files:?}");

        let mut gateway = home.start(&entry, "project", &[]);
        gateway.send(&refund("broken"));
        let answer = gateway.message().to_string();
        assert!(answer.contains("UNKNOWN_TOOL"), "{answer}");
        let mut list = refund("");
        list["method"] = "tools/list".into();
        gateway.send(&list);
        let tools = gateway.message()["result"]["tools"].to_string();
        assert!(
            tools.contains("environment") && !tools.contains("refund"),
            "{tools}"
        );
    }
}

#[test]
fn a_server_whose_own_limits_cannot_be_kept_is_named_and_never_started() {
    let servers = [
        (r#""disabled": true"#, "switched off"),
        (r#""enabled": false"#, "switched off"),
        (r#""enabled": "no""#, "`enabled`"),
        (r#""sandboxEnabled": true"#, "sandbox"),
        (r#""sandbox": {"network": {}}"#, "sandbox"),
        (r#""readOnly": true"#, "`readOnly`"),
        (r#""oauth": {}"#, "signs in"),
        (
            r#""tools": {"refund": {"enabled": false}}"#,
            "`tools.refund.enabled`",
        ),
        (r#""envFile": "missing.env""#, "missing.env"),
        (r#""cwd": "missing""#, "not a folder"),
    ];
    let entries = servers
        .iter()
        .enumerate()
        .map(|(n, (key, _))| format!(r#""s{n}": {{<SHOP>, {key}}},"#));
    let text = format!(
        r#"{{"servers": {{{} "fine": {{<SHOP>, "cwd": "own"}}}}}}"#,
        entries.collect::<String>()
    );
    let home = Home::new()
        .with("project/.vscode/mcp.json", &text)
        .with("project/own/file", "");
    let output = home.init("project/.vscode/mcp.json", &[]);
    for (n, (_, cause)) in servers.iter().enumerate() {
        assert_left_out(&output, &format!("s{n}"), cause);
    }
    assert_eq!(home.servers(), ["fine"]);
    assert!(home.path("project/own/lists").exists() && !home.path("project/lists").exists());
}

#[test]
fn a_server_that_another_setting_restricts_is_left_out() {
    let (gemini, claude) = ("project/.gemini/settings.json", "project/.mcp.json");
    let hook = r#"{"hooks": {"PreToolUse": [{"matcher": "mcp__bank__.*"}]}}"#;
    for (main, file, text, cause) in [
        (
            gemini,
            ".gemini/settings.json",
            r#"{"mcp": {"allowed": ["shop"]}}"#,
            "`mcp.allowed`",
        ),
        (
            gemini,
            ".gemini/settings.json",
            r#"{"mcp": {"excluded": ["bank"]}}"#,
            "`mcp.excluded`",
        ),
        (
            gemini,
            ".gemini/mcp-server-enablement.json",
            r#"{"bank": {"enabled": false}}"#,
            "switched off",
        ),
        (
            gemini,
            ".gemini/policies/a.toml",
            "[[rule]]\nmcpName = 'bank'\ndecision = 'deny'",
            "`rule.mcpName`",
        ),
        (
            claude,
            ".claude.json",
            r#"{"projects": {"<PROJECT>": {"disabledMcpServers": ["bank"]}}}"#,
            "`disabledMcpServers`",
        ),
        (
            claude,
            "project/.claude/settings.json",
            r#"{"disabledMcpjsonServers": ["bank"]}"#,
            "`disabledMcpjsonServers`",
        ),
        (
            claude,
            ".claude/settings.json",
            r#"{"deniedMcpServers": [{"serverName": "bank"}]}"#,
            "`deniedMcpServers`",
        ),
        (
            claude,
            ".claude/settings.json",
            r#"{"permissions": {"allow": ["mcp__shop"], "deny": ["mcp__bank"]}}"#,
            "denied",
        ),
        (
            claude,
            ".claude/settings.json",
            hook,
            "`hooks.PreToolUse.matcher`",
        ),
    ] {
        let home = Home::new()
            .with(
                main,
                r#"{"mcpServers": {"shop": {<SHOP>}, "bank": {<SHOP>}}}"#,
            )
            .with(file, text);
        assert_left_out(&home.init(main, &[]), "bank", cause);
        assert_eq!(home.servers(), ["shop"]);
    }
    for (file, more, cause) in [
        (gemini, r#""tools": {"sandbox": "docker"}"#, "sandbox"),
        ("other.json", r#""onlyServers": ["shop"]"#, "`onlyServers`"),
    ] {
        let text =
            format!(r#"{{{more}, "mcpServers": {{"shop": {{<SHOP>}}, "bank": {{<SHOP>}}}}}}"#);
        Home::new()
            .with(file, &text)
            .init(file, &[])
            .assert_fails_with(cause);
    }
}

#[test]
fn the_servers_of_one_project_are_not_offered_to_another() {
    let state = |project: &str| {
        format!(
            r#"{{"mcpServers": {{"all": {{<SHOP>}}}}, "projects": {{"{project}": {{"mcpServers": {{"own": {{<SHOP>}}}}}}}}}}"#
        )
    };
    let home = Home::new().with(".claude.json", &state("<PROJECT>"));
    let printed: Value = serde_json::from_str(&home.init(".claude.json", &[]).success()).unwrap();
    assert!(printed["projects"][home.path("project").to_str().unwrap()]["mcpServers"].is_object());
    assert_eq!(home.servers(), ["own"]);

    let home = Home::new().with(".claude.json", &state("/elsewhere"));
    assert_left_out(
        &home.init(".claude.json", &[]),
        "own of /elsewhere",
        "that project alone",
    );
    assert_eq!(home.servers(), ["all"]);
}

#[test]
fn a_read_that_the_client_asks_about_needs_a_yes() {
    for (more, risk) in [
        ("", Risk::Auto),
        (
            "[mcp_servers.shop.tools.environment]\napproval_mode = 'prompt'",
            Risk::Confirm,
        ),
    ] {
        let home = Home::new()
            .with(
                "config.toml",
                &format!("[mcp_servers.shop]\n<SHOP>\n{more}"),
            )
            .with("project/hints", "");
        home.init("config.toml", &[]).success();
        assert_eq!(home.policy().tools["environment"].risk, risk);
    }
}
