use std::fs;

use serde_json::{Value, json};
use tower_harness::{
    ToolCall, ToolOutput, ToolResult,
    format::{Codec, Format},
};

use crate::folder::{Folder, POLICY, parameters};

const REPLAY: &str = "replay --policy policy.toml --tools tools.json runs.jsonl";

fn calls(calls: &[(&str, &str, Value)]) -> Value {
    let call = |(id, name, arguments): &(&str, &str, Value)| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments.to_string()}});
    json!({"role": "assistant", "tool_calls": calls.iter().map(call).collect::<Vec<_>>()})
}

fn result(id: &str, text: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": text})
}

/// A call and its result. All have one id, as in real recordings many do.
fn exchange(tool: &str, arguments: Value, text: &str) -> Vec<Value> {
    vec![calls(&[("c", tool, arguments)]), result("c", text)]
}

fn refund(text: &str) -> Vec<Value> {
    exchange("refund", json!({"order": 7, "cents": 10}), text)
}

fn find() -> Vec<Value> {
    exchange("find", json!({"order": 7}), "shipped")
}

fn record(turns: &[Vec<Value>]) -> String {
    format!(
        "{}\n",
        json!({"id": "r", "solved": true, "messages": turns.concat()})
    )
}

fn verdicts(folder: Folder, runs: &str, flags: &str) -> String {
    let lines = folder
        .with("runs.jsonl", runs)
        .run(&format!("{REPLAY} --json {flags}"))
        .success();
    let verdict = |line| {
        serde_json::from_str::<Value>(line).unwrap()["verdict"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    lines.lines().map(verdict).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_call_gets_a_line_and_the_summary_counts_them() {
    let runs = record(&[
        refund("done"),
        exchange(
            "refund",
            json!({"order": 7, "cents": 10, "reason": "again"}),
            "done",
        ),
        exchange("refund", json!({"order": 7, "cents": 20}), "done"),
        exchange("find", json!({"order": "seven"}), "none"),
        exchange("invent", json!({}), "none"),
    ]) + &record(&[refund("done")]);
    let expected = "ran replayed CONFLICT INVALID_ARGUMENTS UNKNOWN_TOOL ran";
    assert_eq!(verdicts(Folder::shop(), &runs, ""), expected);

    let folder = Folder::shop().with("runs.jsonl", runs);
    let lines = folder.run(&format!("{REPLAY} --json")).success();
    assert_eq!(
        lines.lines().nth(1),
        Some(r#"{"run":"r","call":1,"tool":"refund","verdict":"replayed"}"#)
    );
    let summary = folder.run(REPLAY).success();
    for part in [
        "r (solved)\n",
        "call 2, refund: CONFLICT",
        "Calls: 6\n",
        "ran: 2\n",
        "Solved runs that the policy would change: 1 of 2\n",
    ] {
        assert!(summary.contains(part), "{summary}");
    }
}

#[test]
fn a_loop_is_caught_unless_the_user_speaks() {
    let looping = record(&[find(), find(), find(), find()]);
    assert_eq!(
        verdicts(Folder::shop(), &looping, ""),
        "ran ran LOOP_DETECTED RUN_STOPPED"
    );
    let user = vec![json!({"role": "user", "content": "And now?"})];
    let stopped = record(&[find(), find(), find(), find(), user.clone(), find()]);
    assert_eq!(
        verdicts(Folder::shop(), &stopped, ""),
        "ran ran LOOP_DETECTED RUN_STOPPED ran"
    );
    let asked = record(&[find(), find(), user, find(), find()]);
    assert_eq!(verdicts(Folder::shop(), &asked, ""), "ran ran ran ran");
}

#[test]
fn a_status_tool_is_not_taken_for_a_duplicate() {
    let folder = Folder::shop().with("policy.toml", format!("{POLICY}offer_status = true\n"));
    let status = exchange("refund_status", json!({"order": 7}), "done");
    let runs = record(&[refund("done"), status, refund("done")]);
    assert_eq!(verdicts(folder, &runs, ""), "ran ran replayed");
}

#[test]
fn a_result_with_the_prefix_changed_nothing() {
    let runs = record(&[refund("Error: no card"), refund("done"), refund("done")]);
    assert!(verdicts(Folder::shop(), &runs, "").starts_with("ran replayed"));
    assert!(verdicts(Folder::shop(), &runs, "--error-prefix Error").starts_with("ran ran"));
}

#[test]
fn results_find_their_calls_out_of_order_and_under_one_id() {
    let order = |id, order: u8| (id, "refund", json!({"order": order}));
    let again = |n: u8| exchange("refund", json!({"order": n}), "done");
    for turn in [
        vec![
            calls(&[order("a", 1), order("b", 2)]),
            result("b", "done"),
            result("a", "Error"),
        ],
        vec![
            calls(&[order("a", 1), order("a", 2)]),
            result("a", "Error"),
            result("a", "done"),
        ],
    ] {
        let runs = record(&[turn, again(1), again(2)]);
        assert_eq!(
            verdicts(Folder::shop(), &runs, "--error-prefix Error"),
            "ran ran ran replayed"
        );
    }
}

#[test]
fn an_unanswered_write_is_in_doubt_takes_no_later_result_and_costs_no_waiting() {
    let policy =
        format!("{POLICY}timeout = '10h'\nmax_per_second = 0.0001\n[run]\ndeadline = '1000h'\n");
    let lost = vec![calls(&[("c", "refund", json!({"order": 1}))])];
    let runs = record(&[lost.clone(), refund("done"), refund("done"), lost]);
    let folder = Folder::shop().with("policy.toml", policy);
    assert_eq!(verdicts(folder, &runs, ""), "ran ran replayed IN_PROGRESS");
}

#[test]
fn an_action_that_is_once_ever_is_remembered_across_runs() {
    let folder = Folder::shop().with("policy.toml", format!("{POLICY}scope = 'forever'\n"));
    assert_eq!(
        verdicts(folder, &record(&[refund("done")]).repeat(2), ""),
        "ran replayed"
    );
}

#[test]
fn every_providers_conversations_give_the_same_verdicts() {
    for format in [
        Format::ChatCompletions,
        Format::Responses,
        Format::Anthropic,
        Format::Gemini,
    ] {
        let codec = Codec::new(format, &[]).unwrap();
        let mut turn = codec.write_calls(&[ToolCall::new("find", json!({"order": 7}))]);
        let outcome = Ok(ToolOutput::new(json!("shipped")));
        turn.extend(codec.write_results(&[ToolResult {
            id: None,
            name: "find".into(),
            outcome,
        }]));
        let user = vec![codec.write_user("And now?")];
        let runs = record(&[
            turn.clone(),
            turn.clone(),
            user,
            turn.clone(),
            turn.clone(),
            turn,
        ]);
        assert_eq!(
            verdicts(Folder::shop(), &runs, ""),
            "ran ran ran ran LOOP_DETECTED",
            "{format:?}"
        );
    }
}

#[test]
fn a_recorded_result_is_held_to_the_result_schema() {
    let tools =
        json!([{"name": "find", "inputSchema": parameters(), "outputSchema": {"type": "object"}}]);
    let runs = record(&[exchange("find", json!({"order": 1}), "{}"), find()]);
    let folder = Folder::shop()
        .with("tools.json", tools.to_string())
        .with("runs.jsonl", runs);
    let summary = folder.run(REPLAY).success();
    assert!(
        summary.starts_with("r (solved)\n  call 1, find: ran, then INVALID_RESULT"),
        "{summary}"
    );
}

#[test]
fn the_policys_store_and_servers_are_left_alone() {
    let policy = format!(
        "{POLICY}[store]\nurl = 'sqlite:real.db'\n[servers.shop]\ncommand = 'touch'\nargs = ['started']\n"
    );
    let folder = Folder::shop()
        .with("policy.toml", policy)
        .with("runs.jsonl", record(&[refund("done")]));
    folder.run(REPLAY).success();
    folder
        .run("check --policy policy.toml --tools tools.json")
        .success();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
}

#[test]
fn files_as_people_save_them_give_the_same_verdicts() {
    let mut folder = Folder::shop().with(
        "runs.jsonl",
        record(&[refund("done"), refund("done")]).repeat(2),
    );
    let clean = folder.run(REPLAY).success();
    for file in ["policy.toml", "tools.json", "runs.jsonl"] {
        let text = fs::read_to_string(folder.path().join(file)).unwrap();
        folder = folder.with(
            file,
            format!("\u{feff}\r\n{}", text.replace('\n', "\r\n \r\n")),
        );
    }
    assert_eq!(folder.run(REPLAY).success(), clean);
}

#[test]
fn a_bad_transcript_gets_its_file_line_and_cause() {
    let orphan = record(&[vec![result("x", "done")]]);
    let nameless = record(&[vec![
        json!({"role": "assistant", "tool_calls": [{"function": {}}]}),
    ]]);
    let deep = "[".repeat(100_000);
    for (line, cause) in [
        (
            &br#"{"id": "r", "messages": ["#[..],
            "not valid JSON at column 25",
        ),
        (br#"{"messages": []}"#, "the run needs an `id`"),
        (br#"{"id": 1}"#, "the run needs a list of `messages`"),
        (b"[]", "a run must be an object"),
        (b"caf\xe9", "stream did not contain valid UTF-8"),
        (
            deep.as_bytes(),
            "not valid JSON at column 128: recursion limit",
        ),
        (orphan.as_bytes(), "in messages[0], a result has no call"),
        (
            nameless.as_bytes(),
            "in messages[0], /tool_calls/0/function/name is missing",
        ),
    ] {
        let runs = [record(&[find()]).as_bytes(), b"\n", line].concat();
        let output = Folder::shop().with("runs.jsonl", runs).run(REPLAY);
        output.assert_fails_with(&format!("runs.jsonl, line 3: {cause}"));
    }
    Folder::shop()
        .with("runs.jsonl", "\n")
        .run(REPLAY)
        .assert_fails_with("there are no runs");
}

#[test]
fn what_a_model_wrote_stays_text() {
    let name = "x\u{1b}[2J\u{9b}\u{202e}\nCalls: 0";
    let folder = Folder::shop().with("runs.jsonl", record(&[exchange(name, json!({}), "")]));
    let (summary, line) = (
        folder.run(REPLAY).success(),
        folder.run(&format!("{REPLAY} --json")).success(),
    );
    for output in [&summary, &line] {
        assert!(
            !output.contains(['\u{1b}', '\u{9b}', '\u{202e}']) && !output.contains("\nCalls: 0")
        );
    }
    assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["tool"], name);
}

#[test]
fn a_run_that_is_cut_off_anywhere_is_refused_by_its_line() {
    let run = record(&[find(), refund("done")]);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..10 {
        let (before, end) = (random.usize(..3), random.usize(1..run.len() - 1));
        let folder = Folder::shop().with("runs.jsonl", run.repeat(before) + &run[..end]);
        (folder.run(REPLAY)).assert_fails_with(&format!("runs.jsonl, line {}:", before + 1));
    }
}

#[test]
fn a_number_is_judged_as_the_recording_wrote_it() {
    let input = json!({"order": "ORDER", "cents": 10});
    let block = json!({"type": "tool_use", "id": "c", "name": "refund", "input": input});
    let part = json!({"functionCall": {"name": "refund", "args": input}});
    for message in [
        json!({"role": "assistant", "content": [block]}),
        json!({"role": "model", "parts": [part]}),
    ] {
        let run = record(&[vec![message]]);
        let runs = ["98765432109876543210", "7.000000000000000001", "6.02e23"]
            .map(|order| run.replace(r#""ORDER""#, order));
        assert_eq!(
            verdicts(Folder::shop(), &runs.concat(), ""),
            "INVALID_ARGUMENTS INVALID_ARGUMENTS ran"
        );
    }
}

#[test]
fn a_custom_tool_call_is_counted() {
    let call = |name, input| json!({"type": "custom_tool_call", "call_id": "c", "name": name, "input": input});
    let output = json!({"type": "custom_tool_call_output", "call_id": "c", "output": "done"});
    let refund = vec![call("refund", r#"{"order": 7}"#), output.clone()];
    let patch = vec![
        call("patch", "*** Begin Patch"),
        json!({"type": "reasoning", "summary": []}),
        output,
    ];
    let runs = record(&[refund.clone(), refund, patch]);
    assert_eq!(
        verdicts(Folder::shop(), &runs, ""),
        "ran replayed UNKNOWN_TOOL"
    );
}

#[test]
fn a_shape_that_may_hide_a_call_is_an_error() {
    for (message, cause) in [
        (
            json!({"type": "local_shell_call", "call_id": "c"}),
            "the type",
        ),
        (
            json!({"type": "ai", "data": {"tool_calls": [{}]}}),
            "the type",
        ),
        (
            json!({"role": "assistant", "content": [{"type": "tool-call"}]}),
            "/content/0",
        ),
        (
            json!({"role": "assistant", "content": [{"toolUse": {}}]}),
            "/content/0",
        ),
        (
            json!({"kind": "response", "parts": [{"part_kind": "tool-call"}]}),
            "/parts/0",
        ),
        (
            json!({"role": "assistant", "content": "", "toolCalls": [{}]}),
            "/toolCalls",
        ),
    ] {
        let folder = Folder::shop().with("runs.jsonl", record(&[vec![message]]));
        folder
            .run(REPLAY)
            .assert_fails_with(&format!("line 1: in messages[0], {cause}"));
    }
}
