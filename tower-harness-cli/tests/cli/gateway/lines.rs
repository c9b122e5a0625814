//! Lines on stdio, as clients and servers really write them.

use std::{io::Write, thread, time::Duration};

use serde_json::{Value, json};

use super::rig::*;

/// A read to which the shop answers with `lines`, where `ID` is the request's id, `TOKEN` its
/// progress token and `FILL` that many bytes.
fn recite(lines: &str, fill: usize) -> Value {
    call(
        "environment",
        json!({ "lines": lines, "fill": fill }),
        60_000,
    )
}

fn says(text: &str) -> String {
    let result = json!({ "content": [{ "type": "text", "text": text }] });
    format!(r#"{{"jsonrpc":"2.0","id":ID,"result":{result}}}"#)
}

#[test]
fn a_call_is_answered_however_its_line_is_written() {
    let site = Site::new("[arguments]\nmax_bytes = 4000000");
    let mut gateway = site.start();
    let plain = recite(&says("heard"), 0).to_string();
    let long = plain.replace(
        r#""fill""#,
        &format!(r#""pad":"{}","fill""#, "x".repeat(3 << 20)),
    );
    let (start, end) = plain.split_at(40);
    let ways: [&[&str]; 7] = [
        &[&plain, "\n"],
        &[&plain, "\r\n"],
        &["\u{feff}", &plain, "\n"],
        &[start, end, "\n"],
        &["\nnot JSON\n", &plain, "\n"],
        &[r#"{"extra":1,"#, &plain[1..], "\n"],
        &[&long, "\n"],
    ];
    for (way, pieces) in ways.into_iter().enumerate() {
        for piece in pieces {
            let mut input = gateway.child.stdin.as_ref().unwrap();
            input.write_all(piece.as_bytes()).unwrap();
            thread::sleep(Duration::from_millis(20));
        }
        assert!(gateway.receive().contains("heard"), "way {way}");
    }

    gateway.send(&json!({ "jsonrpc": "2.0", "id": 1 }));
    assert_eq!(gateway.message()["error"]["code"], -32600);
}

#[test]
fn a_result_arrives_however_its_line_is_written() {
    let site = Site::new("");
    let mut gateway = site.start();
    let plain = says("heardFILL");
    for (lines, fill) in [
        (format!("{plain}\r"), 0),
        (plain.replace("ID", r#""ID""#), 0),
        (plain.replace(r#""content""#, r#""extra":1,"content""#), 0),
        (format!("not JSON\n{plain}"), 0),
        (plain.clone(), 100_000),
        (plain.clone(), 3 << 20),
    ] {
        let answer = gateway.ask(&recite(&lines, fill));
        assert!(
            answer.contains(&format!("heard{}\"", "x".repeat(fill))),
            "{lines}"
        );
    }

    let answer = gateway.ask(&recite(&plain, 17 << 20));
    assert!(
        answer.contains("INVALID_RESULT") && answer.contains("16 MiB"),
        "{answer}"
    );
    assert!(gateway.ask(&recite(&plain, 0)).contains("heard"));
}

#[test]
fn an_answer_past_the_limit_is_matched_wherever_its_id_is() {
    let site = Site::new("");
    let mut gateway = site.start();
    for lines in [
        r#"{"result":{"id":0,"content":[{"text":"\"}]}FILL\\"}]},"jsonrpc":"2.0","id":ID}"#,
        r#"{"result":"FILL","jsonrpc":"2.0","id":ID}"#,
    ] {
        let answer = gateway.ask(&recite(lines, 17 << 20));
        assert!(answer.contains("16 MiB"), "{lines}: {answer}");
    }
}

#[test]
fn a_request_past_the_limit_is_refused_by_its_id() {
    let site = Site::new("");
    let mut gateway = site.start();
    let request = refund(&"x".repeat(17 << 20));
    gateway.send(&request);
    let refusal = gateway.message();
    assert_eq!(refusal["id"], request["id"]);
    assert_eq!(refusal["error"]["code"], -32600);

    assert!(gateway.ask(&recite(&says("heard"), 0)).contains("heard"));
    assert_eq!(site.effects(), 0);
}

#[test]
fn progress_that_shares_a_write_with_the_result_comes_before_it() {
    let site = Site::new("");
    let mut gateway = site.start();
    let progress = r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":TOKEN,"progress":1}}"#;
    let mut request = recite(&format!("{progress}\n{}", says("done")), 0);
    request["params"]["_meta"]["progressToken"] = "mine".into();
    gateway.send(&request);
    assert_eq!(gateway.message()["params"]["progressToken"], "mine");
    assert!(gateway.receive().contains("done"));
}

#[test]
fn calls_that_overfill_the_pipes_each_get_their_own_answer() {
    let site = Site::new("");
    let mut gateway = site.start();
    let text = |id: u64| format!("{id}{}", "x".repeat(20_000));
    for id in 0..100 {
        let mut request = recite(&says(&text(id)), 0);
        request["id"] = id.into();
        gateway.send(&request);
    }
    let mut answered = Vec::new();
    for _ in 0..100 {
        let answer = gateway.message();
        let id = answer["id"].as_u64().unwrap();
        assert!(
            answer["result"]["content"][0]["text"] == text(id),
            "call {id}"
        );
        answered.push(id);
    }
    answered.sort_unstable();
    assert_eq!(answered, Vec::from_iter(0..100));
}

#[test]
fn a_call_reaches_a_child_that_speaks_2026_07_28() {
    let (outer, inner) = (Site::new(""), Site::new(""));
    let child = inner.command();
    let (program, arguments) = (child.get_program(), Vec::from_iter(child.get_args()));
    outer.write(
        "harness.toml",
        &format!(
            "[tools.environment]\neffect = 'read'\nrisk = 'auto'\n\
             [servers.inner]\nprotocol = '2026-07-28'\ncommand = {program:?}\nargs = {arguments:?}"
        ),
    );
    let answer = outer.start().ask(&recite(&says("heard"), 0));
    assert!(answer.contains("heard"), "{answer}");
}
