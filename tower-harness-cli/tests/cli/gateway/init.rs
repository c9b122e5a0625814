use std::process::Output;

use serde_json::json;

use super::{rig::*, shop};

fn init(site: &Site, arguments: &[&str]) -> (Output, String) {
    let output = program()
        .current_dir(site.0.path())
        .arg("init")
        .args(arguments)
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    (output, said)
}

#[test]
fn init_writes_a_policy_that_passes_check_and_never_overwrites_one_unasked() {
    let (site, command) = (Site::new(""), shop::command());
    let mut arguments = vec!["--force", "--"];
    arguments.extend(command.iter().map(String::as_str));
    let before = site.read("harness.toml");
    let (refused, said) = init(&site, &arguments[1..]);
    assert!(
        !refused.status.success()
            && said.contains("--force")
            && site.read("harness.toml") == before
    );

    assert!(init(&site, &arguments).0.status.success());
    assert_eq!(
        site.read("harness.toml")
            .matches("risk = \"review\"")
            .count(),
        2
    );
    let check = program()
        .current_dir(site.0.path())
        .args(["check", "--policy", "harness.toml"])
        .output();
    assert!(check.unwrap().status.success());
    assert!(
        site.start()
            .ask(&call("refund", json!({}), 500))
            .contains("APPROVAL_PENDING")
    );
}

#[test]
fn init_copies_no_secret() {
    let (site, command) = (Site::new(""), shop::command());
    let env = json!({
        "API_KEY": "hunter2",
        "DSN": "postgres://u:hunter2@localhost/db",
        "MYSQL_PWD": "hunter2",
        "TOKEN": "${NOT_SET_ANYWHERE:-hunter2}",
        "MODE": "test",
    });
    let secrets = [
        r#"{"region":"eu","apiKey":"hunter2"}"#,
        "Authorization: Bearer hunter2",
        "sk-hunter2aaaaaaaaaaaaaaaa",
    ];
    let args = [&command[1..], &secrets.map(String::from)].concat();
    let shop = json!({ "command": command[0], "args": args, "env": env });
    site.write(
        "servers.json",
        &json!({ "mcpServers": { "shop": shop } }).to_string(),
    );
    let (output, said) = init(&site, &["servers.json", "--output", "-"]);
    let policy = String::from_utf8(output.stdout).unwrap();
    assert!(
        policy.contains(r#"API_KEY = "${API_KEY}""#) && policy.contains(r#"MODE = "test""#),
        "{policy}"
    );
    assert!(said.contains("Set DSN") && !(policy + &said).contains("hunter2"));
}

#[test]
fn init_names_the_server_that_does_not_start_and_writes_nothing() {
    let site = Site::new("");
    let (output, said) = init(
        &site,
        &[
            "--output",
            "new.toml",
            "--name",
            "shop",
            "--",
            "no-such-program-here",
        ],
    );
    assert!(
        !output.status.success() && said.contains("\"shop\": cannot run no-such-program-here"),
        "{said}"
    );
    assert!(!site.0.path().join("new.toml").exists());
}
