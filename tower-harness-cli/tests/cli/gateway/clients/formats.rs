use std::{
    io::{self, Write},
    net::TcpListener,
    thread,
};

use super::*;

const VSCODE: &str = r#"{
    // Asked for once.
    "inputs": [{ "id": "api-key", "type": "promptString", "password": true }],
    "servers": {
        "shop": {
            "type": "stdio", <SHOP>,
            /* As the manual has it. */
            "env": {
                "KEY": "${input:api-key}", "PORT": 8080, "ROOT": "${workspaceFolder}/src",
                "AUTH": "Bearer ${env:MY_TOKEN}", "GONE": null, "BOTH": "entry",
            },
            "envFile": "${workspaceFolder}/.env",
        },
        "unasked": { <SHOP>, "env": { "KEY": "${input:other}" } },
    },
}"#;

#[test]
fn vs_code_s_file_gives_an_entry_that_works_and_a_policy_with_no_secret() {
    let env =
        "\u{feff}# Secrets\r\nexport PASSWORD=pa$word hunter2\r\nBOTH=file\r\nDIR=C:\\new\\dir\r\n";
    let home = Home::new()
        .with("project/.vscode/mcp.json", VSCODE)
        .with("project/.env", env);
    let output = home.init(
        "project/.vscode/mcp.json",
        &[("INPUT_API_KEY", "hunter2"), ("MY_TOKEN", "hunter2")],
    );
    assert_left_out(&output, "unasked", "INPUT_OTHER is not set");
    assert!(
        !format!("{}{}{}", home.policy_text(), output.stdout, output.stderr).contains("hunter2")
    );

    let entry = entry(&output.success(), "servers");
    let seen = home.environment(
        &entry,
        "",
        &[("${input:api-key}", "typed"), ("${env:MY_TOKEN}", "set")],
    );
    let root = format!("{}/src", home.path("project").display());
    assert_has(
        &seen,
        &[
            ("KEY", "typed"),
            ("AUTH", "Bearer set"),
            ("PORT", "8080"),
            ("ROOT", &root),
            ("BOTH", "entry"),
        ],
    );
    assert_has(
        &seen,
        &[("PASSWORD", "pa$word hunter2"), ("DIR", "C:\\new\\dir")],
    );
    assert!(!home.path("lists").exists() && home.path("project/lists").exists());
}

#[test]
fn claude_desktop_s_secrets_move_to_the_entry_as_they_are() {
    let file = "claude_desktop_config.json";
    let text = r#"{"globalShortcut": "", "mcpServers": {"shop": {<SHOP>, "env": {"KEY": "hunter2${x}", "HTTPS_PROXY": "a b"}}}}"#;
    let home = Home::new().with(file, text);
    let entry = entry(&home.init(file, &[]).success(), "mcpServers");
    assert!(!home.policy_text().contains("hunter2") && entry["env"]["HTTPS_PROXY"].is_null());
    assert_has(
        &home.environment(&entry, "", &[]),
        &[("KEY", "hunter2${x}"), ("HTTPS_PROXY", "a b")],
    );
}

#[test]
fn claude_code_s_and_gemini_s_variables_are_left_for_the_client_to_fill_in() {
    for (file, written) in [
        ("project/.mcp.json", "${SHOP_KEY}"),
        (".gemini/settings.json", "$SHOP_KEY"),
    ] {
        let env = format!(
            r#"{{"TOKEN": "{written}", "KEY": "hunter2", "DSN": "db://u:pw@{written}/x"}}"#
        );
        let home = Home::new().with(
            file,
            &format!(r#"{{"mcpServers": {{"shop": {{<SHOP>, "env": {env}}}}}}}"#),
        );
        let entry = entry(
            &home.init(file, &[("SHOP_KEY", "then")]).success(),
            "mcpServers",
        );
        let seen = home.environment(&entry, "", &[(written, "now")]);
        assert_has(
            &seen,
            &[
                ("TOKEN", "now"),
                ("KEY", "hunter2"),
                ("DSN", "db://u:pw@now/x"),
            ],
        );
    }
}

#[test]
fn codex_gets_an_entry_in_toml() {
    let text = "model = 'm'\n[mcp_servers.shop]\n<SHOP>\nenv_vars = ['MINE', { name = 'UNSET' }]\n\
        tool_timeout_sec = 1200\nstartup_timeout_sec = 45.5\n[mcp_servers.shop.env]\nKEY = 'hunter2'";
    let home = Home::new().with(".codex/config.toml", text);
    let entry = entry(
        &home.init(".codex/config.toml", &[]).success(),
        "mcp_servers",
    );
    assert_eq!(entry["tool_timeout_sec"], 1200);
    assert_eq!(home.policy().approval.wait.as_secs(), 30);
    assert_eq!(home.policy().servers["shop"].start_timeout.as_secs(), 46);
    assert!(home.policy_text().contains(r#"timeout = "20m""#));
    assert_has(
        &home.environment(&entry, "", &[("MINE", "set")]),
        &[("MINE", "set"), ("KEY", "hunter2")],
    );
}

#[test]
fn a_server_for_all_projects_follows_the_client_to_each() {
    let text = r#"{"mcpServers": {"shop": {<SHOP>, "env": {"ROOT": "${workspaceFolder}"}}}}"#;
    let home = Home::new()
        .with(".cursor/mcp.json", text)
        .with("other/file", "");
    let entry = entry(&home.init(".cursor/mcp.json", &[]).success(), "mcpServers");
    let seen = home.environment(&entry, "other", &[("${workspaceFolder}", "/other")]);
    assert_has(&seen, &[("ROOT", "/other")]);
    assert!(home.path("other/calls").exists());
}

#[test]
fn a_server_that_fails_costs_only_itself() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().take(10).flatten() {
            let _ = io::Read::read(&mut stream, &mut [0; 4096]);
            let _ = stream.write_all(
                b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
            );
            let _ = io::copy(&mut stream, &mut io::sink());
        }
    });
    let text = format!(
        r#"{{"mcpServers": {{"shop": {{<SHOP>}}, "locked": {{"url": "{url}"}}, "old": {{"type": "sse", "url": "{url}"}},
        "missing": {{"command": "no-such-program-here"}}, "empty": {{}}, "odd": {{"command": "x", "args": "hunter2"}}}}}}"#
    );
    let home = Home::new().with("servers.json", &text);
    let output = home.init("servers.json", &[]);
    for (server, cause) in [
        ("locked", "401"),
        ("old", "SSE"),
        ("missing", "cannot run"),
        ("empty", "`command`"),
        ("odd", "`args`"),
    ] {
        assert_left_out(&output, server, cause);
    }
    assert!(output.passed && !output.stderr.contains("hunter2"));
    assert!(output.stderr.contains(r#"in place of "shop", and"#));
    assert_eq!(home.servers(), ["shop"]);
    assert_eq!(home.policy().approval.wait.as_secs(), 2);
}

#[test]
fn a_file_that_cannot_be_read_gets_its_line_and_is_not_quoted() {
    for (file, text, cause) in [
        ("a.json", "{}", "no server"),
        ("a.json", r#"{"mcpServers": {}}"#, "no server"),
        ("a.json", "{\n\"mcpServers\": {\"a\": hunter2", "line 2"),
        ("a.toml", "[mcp_servers.a]\nenv = hunter2", "line 2"),
    ] {
        let output = Home::new().with(file, text).init(file, &[]);
        output.assert_fails_with(cause);
        assert!(!output.stderr.contains("hunter2"));
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..10 {
        let home = Home::new().with("mcp.json", &VSCODE[..random.usize(1..VSCODE.len())]);
        home.init("mcp.json", &[])
            .assert_fails_with("not valid JSON");
    }
}
