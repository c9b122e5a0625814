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
    // `init` cannot know that this argument is no secret.
    assert!(
        Gateway::start(site.command().env("MAIN_ARG_2", &command[2]))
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
        "DB_PW": "hunter2",
        "UNHEARD_OF": "hunter2",
        "REPLICA": "postgres://u:hunter2@${PATH}/db",
        "SK": "/9fXk2Lq/hunter2/7cYh3JdA0",
        "WEBHOOK_URL": "https://ntfy.example/hunter2",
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
        policy.contains(r#"API_KEY = "${SHOP_API_KEY}""#) && policy.contains(r#"MODE = "test""#),
        "{policy}"
    );
    assert!(said.contains("Set SHOP_DSN") && !(policy + &said).contains("hunter2"));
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

/// The arguments that `init` writes for `program`, with `?` for each that it withholds.
#[cfg(unix)]
fn copied(program: &str, arguments: &[&str]) -> Vec<String> {
    let site = Site::new("");
    let script = format!("#!/bin/sh\nexec '{}'", shop::command().join("' '"));
    site.write("script", &script);
    // A file that this process had open for writing might still be busy in a sibling test's child.
    let mut install = std::process::Command::new("install");
    install.current_dir(site.0.path()).args(["script", program]);
    assert!(install.status().unwrap().success());

    let server = json!({ "command": site.0.path().join(program), "args": arguments });
    let servers = json!({ "mcpServers": { "shop": server } });
    site.write("servers.json", &servers.to_string());
    let (output, said) = init(&site, &["servers.json", "--output", "-"]);
    assert!(output.status.success(), "{said}");
    let policy: tower_harness::Policy = str::from_utf8(&output.stdout).unwrap().parse().unwrap();
    let mark = |arg: &String| match arg.starts_with("${SHOP_ARG_") {
        true => "?".into(),
        false => arg.clone(),
    };
    policy.servers["shop"].args.iter().map(mark).collect()
}

#[cfg(unix)]
#[test]
fn init_copies_only_the_arguments_that_it_knows_to_be_harmless() {
    for (command, expected) in [
        ("db -p abc -P 1234 -a abc -w abc", "-p ? -P ? -a ? -w ?"),
        ("db -pabc -p=abc -password /abc", "? ? ? ?"),
        ("db --pw /abc --pin=1234 --login abc", "--pw ? ? --login ?"),
        (
            "db --password --abc -p -abc -p ./abc",
            "--password ? -p ? -p ?",
        ),
        ("db admin abc -u admin:abc YWJjZGU=", "? ? -u ? ?"),
        ("db --host u:abc@db scott/abc@db.py", "--host ? ?"),
        ("db ${PATH}:abc $${abc} ${NOT_SET:-abc}", "? ? ?"),
        (
            "db https://u:abc@db https://db?k=abc https://db#abc",
            "? ? ?",
        ),
        (
            "db --host https://db/0b7e6c1a-5d2f-4c3b-9a8e-1f2d3c4b5a69/sse https://db/0b7e6c1a-5d2f-4c3b-9a8e-1f2d3c4b5a69/mcp.json",
            "--host ? ?",
        ),
        (
            "db --bearer /k3J9x/Qm2LpZ8vT/aB7cD1eF0gH --bearer /abc",
            "--bearer ? --bearer ?",
        ),
        (
            "db /9fXk2Lq/8ZpT4mWv1RbN -x /kJx/QmLpZ aB7cD1.js",
            "? -x ? ?",
        ),
        (
            "db https://db/s3cr3tT0pic9 https://db/topic https://a-1a2b3c4d.db/ sql://h:1,sa,abc",
            "? ? ? ?",
        ),
        ("npx -y shop abc", "-y shop ?"),
        ("uvx --unheard-of shop abc", "--unheard-of ? ?"),
        (
            "docker run -e PW=abc -e pw=abc shop abc",
            "run -e ? -e ? shop ?",
        ),
        (
            "python3 -u shop.py --port 80 --log-level=info -x abc",
            "-u shop.py --port 80 --log-level=info -x ?",
        ),
    ] {
        let words: Vec<_> = command.split(' ').collect();
        assert_eq!(copied(words[0], &words[1..]).join(" "), expected);
    }
    assert_eq!(copied("sh", &["-c", "./db -p abc"]), ["-c", "?"]);

    for command in [
        "npx -y @scope/shop@1.2 /srv/files ~/files .",
        "uvx --from shop shop-server --repository ./here",
        "docker run -i --rm -e SHOP_TOKEN -v /a:/b ghcr.io/shop/shop:1 stdio",
        "python3 -m shop --url https://shop.example/mcp --token ${PATH} --key=${PATH}",
    ] {
        let words: Vec<_> = command.split(' ').collect();
        assert_eq!(copied(words[0], &words[1..]), words[1..]);
    }
}

#[cfg(unix)]
#[test]
fn a_program_is_looked_up_on_its_own_path() {
    let site = Site::new("");
    std::fs::create_dir(site.0.path().join("bin")).unwrap();
    let command = shop::command();
    std::os::unix::fs::symlink(&command[0], site.0.path().join("bin/shop")).unwrap();
    let path = site.0.path().join("bin");
    let server = json!({ "command": "shop", "args": command[1..], "env": { "PATH": path } });
    site.write(
        "servers.json",
        &json!({ "mcpServers": { "shop": server } }).to_string(),
    );
    let (_, said) = init(&site, &["servers.json", "--force"]);
    assert!(said.contains("(tools: 2)"), "{said}");
}

#[test]
fn init_s_policy_lets_a_run_poll_and_click_until_the_guard_is_switched_on() {
    for is_guarded in [false, true] {
        let (site, command) = (Site::new(""), shop::command());
        site.write("hints", "");
        let mut arguments = vec!["--force", "--"];
        arguments.extend(command.iter().map(String::as_str));
        assert!(init(&site, &arguments).0.status.success());
        let mut policy = site.read("harness.toml").replace("\"review\"", "\"auto\"");
        if is_guarded {
            policy = policy.replace("\npolled = true", "\n");
        }
        site.write("harness.toml", &policy);
        let mut gateway = Gateway::start(site.command().env("MAIN_ARG_2", &command[2]));
        for tool in ["environment", "refund"] {
            let mut request = call(tool, json!({}), 60_000);
            request["params"]["_meta"]["tower-harness/run"] = tool.into();
            let is_refused = (0..8).any(|_| gateway.ask(&request).contains("LOOP_DETECTED"));
            assert_eq!(is_refused, is_guarded, "{tool}");
        }
        assert_eq!(site.effects() == 8, !is_guarded);
    }
}
