use std::process::Output;

use serde_json::Value;

use super::rig::*;

fn run(site: &Site, arguments: &[&str]) -> Output {
    let mut command = program();
    command.current_dir(site.0.path()).args(arguments);
    command.output().unwrap()
}

#[test]
fn tools_prints_the_list_that_check_takes() {
    let more = format!("{}\nprefix = 'b_'", Site::server("branch"));
    let site = Site::new(&more);
    // `check` needs the argument that a gateway would hide from its clients.
    let policy = site.read("harness.toml");
    let keyed = policy.replace("free_text = ['reason']", "key_argument = 'reason'");
    site.write("harness.toml", &keyed);

    let printed = String::from_utf8(run(&site, &["tools"]).stdout).unwrap();
    let tools: Vec<Value> = serde_json::from_str(&printed).unwrap();
    let names: Vec<_> = tools.iter().map(|tool| &tool["name"]).collect();
    assert_eq!(
        names,
        ["b_refund", "b_environment", "refund", "environment"]
    );
    assert!(!site.0.path().join("harness.db").exists());

    site.write("tools.json", &printed);
    let checked = run(&site, &["check", "--tools", "tools.json"]);
    assert!(checked.status.success(), "{checked:?}");
}

#[test]
fn tools_prints_nothing_unless_every_server_answers() {
    let site = Site::new("[servers.gone]\ncommand = 'no-such-program-here'");
    site.write("empty.toml", "");
    for (policy, cause) in [("harness.toml", "\"gone\""), ("empty.toml", "names none")] {
        let output = run(&site, &["tools", "--policy", policy]);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && output.stdout.is_empty());
        assert!(said.contains(cause), "{said}");
    }
}
