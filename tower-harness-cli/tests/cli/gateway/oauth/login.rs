use std::io::Write;

use super::*;

#[test]
fn a_gateway_names_the_command_and_then_finds_the_sign_in() {
    let user = User::new("");
    let mut gateway = user.gateway();
    until(|| gateway.log().contains("`tower-harness login crm`"));
    until(|| ask(&mut gateway, "pay", 7).contains("UNAUTHORIZED"));
    assert!(user.sign_in("crm").success().contains("Signed in"));
    until(|| ask(&mut gateway, "find", 7).contains("it worked"));
    assert_works(&mut gateway, "pay", 7);
    assert_eq!(user.provider.state().effects, 1);
}

#[cfg(unix)]
#[test]
fn only_the_user_can_read_the_tokens() {
    use std::os::unix::fs::PermissionsExt;
    let user = User::signed_in();
    let file = user.token_file();
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&file), mode(file.parent().unwrap())), (0o600, 0o700));

    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    let mut gateway = user.gateway();
    assert_works(&mut gateway, "find", 1);
    assert_eq!(mode(&file), 0o600);
    user.provider.state().revoke_access();
    assert_works(&mut gateway, "find", 2);
    assert_eq!(mode(&file), 0o600);
}

#[test]
fn a_stray_visit_does_not_end_the_sign_in_and_its_address_can_be_pasted() {
    let user = User::new("");
    let (mut login, back) = user.begin_login("crm");
    for query in ["code=other&state=other", "error=access_denied"] {
        let mut stray = back.clone();
        stray.set_query(Some(query));
        assert!(visit(&stray).starts_with("HTTP/1.1 404"));
    }
    assert_eq!(user.provider.state().token_requests, 0);
    writeln!(login.stdin.as_mut().unwrap(), "nonsense\n{back}").unwrap();
    ended(login).success();
    assert_works(&mut user.gateway(), "find", 7);
}

#[test]
fn a_login_that_cannot_work_says_why() {
    let user = User::new("");
    user.provider.state().denies = true;
    user.sign_in("crm").assert_fails_with("access_denied");
    for (more, server, cause) in [
        ("", "typo", "no such server"),
        (
            "headers.authorization = 'x'",
            "crm",
            "no `Authorization` header",
        ),
        ("oauth.client_secret = 'x'", "crm", "needs a `client_id`"),
        ("oauth.client_id = '${NOT_SET}'", "crm", "NOT_SET"),
        (
            "oauth.grant = 'client_credentials'",
            "crm",
            "`client_secret`",
        ),
        ("oauth.redirect_uri = 'ftp://127.0.0.1/'", "crm", "loopback"),
        ("oauth.issuer = 'http://127.0.0.1/another'", "crm", "issuer"),
    ] {
        let user = User::new(more);
        Output::of(&mut user.command(&["login", server, "--no-browser"])).assert_fails_with(cause);
    }
}

#[test]
fn tokens_go_to_no_other_url_and_a_damaged_file_is_not_quoted() {
    let user = User::new("oauth.token_file = 'tokens.json'");
    user.sign_in("crm").success();
    let tools = || Output::of(&mut user.command(&["tools"]));
    assert!(tools().success().contains("pay"));

    let policy = user.site.read("harness.toml");
    user.site
        .write("harness.toml", &policy.replace("/mcp", "/mcp?tenant=2"));
    tools().assert_fails_with("`tower-harness login crm`");

    user.site.write("tokens.json", &format!("{SECRET:?}"));
    let output = tools();
    output.assert_fails_with("damaged");
    assert!(!output.stderr.contains(SECRET));
}

#[test]
fn a_client_signs_in_as_itself_and_again_when_its_token_is_refused() {
    let user = User::new(
        "oauth = { grant = 'client_credentials', client_id = 'app', client_secret = '${KEY}' }",
    );
    let with = |key, words: &[&str]| {
        let mut command = user.command(words);
        command.env("KEY", key);
        command
    };
    Output::of(&mut with(SECRET, &["login", "crm"])).success();
    let mut gateway = Gateway::start(&mut with(SECRET, &["gateway"]));
    for order in 0..3 {
        assert_works(&mut gateway, "pay", order);
        user.provider.state().revoke_access();
    }
    assert_eq!(user.provider.state().effects, 3);
    assert!(!user.site.0.path().join(".tower-harness").exists());

    for words in [&["login", "crm"][..], &["tools"]] {
        let output = Output::of(&mut with("hunter2-mistyped", words));
        output.assert_fails_with("invalid_client");
        assert!(!output.stderr.contains(SECRET), "{}", output.stderr);
    }
}

#[test]
fn init_writes_a_server_that_asks_for_a_sign_in_and_lists_its_tools_after_one() {
    let user = User::new("");
    let url = &user.provider.url;
    let init =
        || Output::of(&mut user.command(&["init", "--force", "--name", "crm", "--url", url]));
    let first = init();
    assert!(
        first.passed && first.stderr.contains("`tower-harness login crm"),
        "{}",
        first.stderr
    );
    user.sign_in("crm").success();
    let answer = ask(&mut user.gateway(), "pay", 7);
    assert!(answer.contains("APPROVAL_PENDING"), "{answer}");

    assert!(!init().stderr.contains("tower-harness login"));
    assert!(user.site.read("harness.toml").contains("[tools.pay]"));
}

#[test]
fn init_keeps_a_client_s_registration_and_not_its_secret() {
    let user = User::new("");
    let oauth = json!({ "clientId": "app", "clientSecret": SECRET, "scopes": ["shop"] });
    let servers = json!({ "mcpServers": { "crm": { "url": user.provider.url, "oauth": oauth } } });
    user.site.write("servers.json", &servers.to_string());
    let entry = Output::of(&mut user.command(&["init", "--force", "servers.json"])).success();
    assert!(
        entry.contains(&format!(r#""CRM_CLIENT_SECRET": "{SECRET}""#)),
        "{entry}"
    );
    let policy = user.site.read("harness.toml");
    assert!(!policy.contains(SECRET), "{policy}");

    user.site.write(
        "harness.toml",
        &policy.replace("${CRM_CLIENT_SECRET}", SECRET),
    );
    user.sign_in("crm").success();
    user.provider.state().revoke_access();
    assert!(
        Output::of(&mut user.command(&["tools"]))
            .success()
            .contains("pay")
    );
    assert!(
        !fs::read_to_string(user.token_file())
            .unwrap()
            .contains(&format!("{SECRET:?}"))
    );
}
