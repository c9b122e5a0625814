//! The file under restarts, crashes, other gateways and a full disk.

use super::{desk::NEVER_ANSWERED, *};

#[cfg(unix)]
#[test]
fn the_file_is_private_and_no_other_file_is_written_to() {
    use std::{fs, os::unix::fs::PermissionsExt};

    let site = site(RULES);
    let path = site.0.path().join(FILE);
    for _ in 0..2 {
        let mut gateway = observer(&site);
        gateway.ask(&refund(1));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        stop(gateway);
        fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).unwrap();
    }

    let policy = site.read("harness.toml");
    for (options, cause) in [
        ("--record harness.toml", "something other than a recording"),
        ("--record .", "not a regular file"),
        ("--record missing/calls", "cannot record in it"),
        ("--observe", "--record"),
    ] {
        Output::of(&mut command(&site, &format!("gateway {options}"))).assert_fails_with(cause);
    }
    assert_eq!(site.read("harness.toml"), policy);
}

#[test]
fn a_crash_leaves_a_lost_answer_and_a_torn_line_which_the_next_gateway_follows() {
    let site = site(RULES);
    let mut gateway = observer(&site);
    gateway.ask(&refund(1));
    gateway.send(&call("refund", json!({ "order": NEVER_ANSWERED }), 600_000));
    until(|| {
        site.read(FILE).matches(r#""call":{"#).count() == 2 && site.read(FILE).ends_with('\n')
    });
    drop(gateway);
    site.write(FILE, &(site.read(FILE) + r#"{"gateway":"0","at":"20"#));
    assert!(
        replay(&site)
            .stderr
            .contains("1 damaged line, the first at line 5")
    );

    let mut gateway = observer(&site);
    gateway.ask(&refund(1));
    gateway.ask(&call("refund", json!({ "order": NEVER_ANSWERED }), 2000));
    stop(gateway);
    assert_eq!(verdicts(&site), ["ran", "ran", "replayed", "IN_PROGRESS"]);
    let notes = replay(&site).stderr;
    assert!(
        notes.contains("1 damaged line") && notes.contains("no answer for 1 call"),
        "{notes}"
    );
    assert!(!notes.contains("in doubt"), "no store has it: {notes}");

    // Such a store would have forgotten at the restart.
    set_rules(&site, &format!("[store]\nurl = 'memory:'\n{RULES}"));
    assert_eq!(verdicts(&site), ["ran"; 4]);
}

#[test]
fn gateways_share_a_file_and_it_may_be_emptied_under_them() {
    let site = site(RULES);
    let mut gateways = [observer(&site), observer(&site)];
    for gateway in &mut gateways {
        gateway.ask(&refund(0));
    }
    until(|| site.read(FILE).matches(r#""answer":{"#).count() == 2);
    site.write(FILE, "");

    let reason = "x".repeat(20_000);
    for order in 1..=20 {
        for gateway in &mut gateways {
            gateway.send(&call(
                "refund",
                json!({ "order": order, "reason": reason }),
                60_000,
            ));
        }
    }
    for mut gateway in gateways {
        (0..20).for_each(|_| drop(gateway.receive()));
        stop(gateway);
    }
    let output = replay(&site);
    assert_eq!(output.stderr, "");
    let headline = "Of 40 calls, 20 duplicate `refund` calls would have been stopped, and no good call refused.\n";
    assert!(output.stdout.ends_with(headline), "{}", output.stdout);
}

#[cfg(unix)]
#[test]
fn calls_go_on_when_the_disk_is_full_and_the_file_tells_of_the_gap() {
    let site = site(RULES);
    let mut shell = Command::new("sh");
    let limited = r#"trap '' XFSZ; ulimit -f 64; exec "$0" gateway --observe --record calls.jsonl"#;
    shell.args(["-c", limited]).arg(program().get_program());
    let mut gateway = Gateway::start(shell.current_dir(site.0.path()));
    gateway.ask(&refund(1));
    // The limit is 32 or 64 KiB, as the shell counts. One such call fits in the server's own file.
    let long = json!({ "order": 2, "reason": "x".repeat(24_000) });
    let mut asked = 0;
    while !gateway.log().contains("the recording is losing lines") {
        assert!(
            gateway
                .ask(&call("refund", long.clone(), 60_000))
                .contains("ok")
        );
        site.remove("received");
        asked += 1;
        assert!(asked < 100);
    }
    assert!(gateway.ask(&refund(1)).contains("ok"));
    stop(gateway);

    let notes = replay(&site).stderr;
    assert!(
        notes.contains("could not write") && !notes.contains("damaged"),
        "{notes}"
    );
    assert_eq!(verdicts(&site).last().unwrap(), "replayed");
}

#[test]
fn a_recording_that_an_editor_has_saved_replays_as_before() {
    let site = site(RULES);
    let mut gateway = observer(&site);
    gateway.ask(&refund(1));
    gateway.ask(&refund(1));
    stop(gateway);
    site.write(
        FILE,
        &format!("\u{feff}{}", site.read(FILE).replace('\n', "\r\n")),
    );
    assert_eq!(verdicts(&site), ["ran", "replayed"]);
}
