//! One conversation goes through an observing gateway and through an enforcing one.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use super::{desk::*, *};
use crate::gateway::rig::http;

const POLICY: &str = r#"
[gateway]
token_env = { support = "SUPPORT", billing = "BILLING" }

[approval]
wait = "1m"

[tools.find]
effect = "read"
risk = "auto"
timeout = "1m"

[tools.refund]
effect = "write"
risk = "review"
rules = [{ when = "caller == 'billing' || args.cents < 5000", risk = "auto" }]
identity = ["order"]
free_text = ["reason"]
errors = [{ match = "declined", class = "fatal" }]
timeout = "1m"
"#;

struct Step {
    caller: &'static str,
    request: Value,
    /// The verdict, then the failure of a call that ran, then whether a person was asked.
    expected: &'static str,
}

fn conversation() -> Vec<Step> {
    let step = |caller, (run, turn): (&str, u32), tool, arguments: Value, expected| {
        let patience = match arguments["order"] == NEVER_ANSWERED {
            true => 5000,
            false => 120_000,
        };
        let mut request = call(tool, arguments, patience);
        if !run.is_empty() {
            request["params"]["_meta"]["tower-harness/run"] = run.into();
            request["params"]["_meta"]["tower-harness/turn"] = turn.into();
        }
        Step {
            caller,
            request,
            expected,
        }
    };
    let refund = |caller, run, order: u32, cents: u32, reason: &str, expected| {
        let arguments = json!({ "order": order, "cents": cents, "reason": reason });
        step(caller, (run, 1), "refund", arguments, expected)
    };
    let find = |turn, expected| {
        step(
            "support",
            ("e", turn),
            "find",
            json!({ "order": 1 }),
            expected,
        )
    };
    vec![
        refund("support", "a", 1, 100, "late", "ran"),
        refund("support", "a", 1, 100, "late", "replayed"),
        refund("support", "a", 1, 100, "it came late", "replayed"),
        refund("support", "a", 1, 200, "late", "CONFLICT"),
        // Another caller, another run and no run at all.
        refund("billing", "a", 1, 100, "late", "ran"),
        refund("support", "b", 1, 100, "late", "ran"),
        refund("support", "", 1, 100, "late", "ran"),
        refund("support", "", 1, 100, "again", "replayed"),
        // The rule goes by the caller.
        refund("billing", "b", 2, 9000, "", "ran"),
        refund("support", "b", 2, 9000, "", "ran asked"),
        refund("support", "b", 2, 9000, "once more", "replayed"),
        refund("support", "c", NEVER_ANSWERED, 1, "", "ran TIMEOUT"),
        refund("support", "c", NEVER_ANSWERED, 1, "", "IN_PROGRESS"),
        refund("support", "c", CRASHES, 1, "", "ran FAILED"),
        refund("support", "c", CRASHES, 1, "", "IN_PROGRESS"),
        refund("support", "d", DECLINED, 1, "", "ran REJECTED"),
        refund("support", "d", DECLINED, 2, "", "ran REJECTED"),
        refund("support", "d", GARBLED, 1, "", "ran INVALID_RESULT"),
        step(
            "support",
            ("d", 1),
            "refund",
            json!({ "order": "seven" }),
            "INVALID_ARGUMENTS",
        ),
        step("support", ("d", 1), "invent", json!({}), "UNKNOWN_TOOL"),
        find(1, "ran"),
        find(1, "ran"),
        find(1, "LOOP_DETECTED"),
        find(2, "ran"),
    ]
}

fn serve(site: &Site, options: &str) -> Gateway {
    let mut command = command(site, &format!("gateway --listen 127.0.0.1:0 {options}"));
    for caller in ["support", "billing"] {
        command.env(caller.to_uppercase(), token(caller));
    }
    Gateway::start(&mut command)
}

fn token(caller: &str) -> String {
    format!("the-long-token-of-{caller}")
}

/// The JSON-RPC response.
fn ask(address: &str, step: &Step) -> Value {
    let headers = format!(
        "Authorization: Bearer {}\r\nContent-Type: application/json\r\n\
         Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: 2026-07-28\r\n\
         Mcp-Method: tools/call\r\nMcp-Name: {}\r\n",
        token(step.caller),
        step.request["params"]["name"].as_str().unwrap(),
    );
    // With line ends in it, as some clients write.
    let response = http(
        address,
        "POST /mcp",
        &headers,
        &format!("{:#}", step.request),
    );
    let json = &response[response.find('{').expect(&response)..=response.rfind('}').unwrap()];
    json.parse().expect(&response)
}

fn await_answers(site: &Site, count: usize) {
    until(|| site.read(FILE).matches(r#""answer":{"#).count() == count);
}

fn describe(call: &Value) -> String {
    let code = call["code"].as_str().filter(|_| call["verdict"] == "ran");
    let asked = (call["approved"] == true).then_some("asked");
    let words = [call["verdict"].as_str(), code, asked];
    Vec::from_iter(words.into_iter().flatten()).join(" ")
}

/// Approves whatever waits, and notes that it did so first.
fn review(site: &Site, asked: &AtomicBool, done: &AtomicBool) {
    for _ in 0..600 {
        if done.load(Relaxed) {
            return;
        }
        let waiting = Output::of(&mut command(site, "approvals list --json"));
        for request in lines(&waiting.success()) {
            asked.store(true, Relaxed);
            let approve = format!("approvals approve {}", request["id"].as_str().unwrap());
            Output::of(&mut command(site, &approve)).success();
        }
        thread::sleep(Duration::from_millis(300));
    }
}

/// What an enforcing gateway does, as its client, its server and its reviewer see it.
fn enforce(site: &Site, steps: &[Step]) -> Vec<String> {
    let gateway = serve(site, "--record calls.jsonl");
    let address = gateway.address("MCP");
    let (asked, done) = (AtomicBool::new(false), AtomicBool::new(false));
    let verdict = |step| {
        let before = site.read("received");
        let labels = &ask(&address, step)["result"]["_meta"];
        let code = labels["tower-harness/code"].as_str();
        let verdict = match code {
            Some("LOOP_DETECTED") => code,
            _ if site.read("received") != before => Some("ran"),
            None if labels["tower-harness/replayed"] == true => Some("replayed"),
            _ => code,
        };
        let approved = asked.swap(false, Relaxed);
        describe(&json!({ "verdict": verdict, "code": code, "approved": approved }))
    };
    let verdicts = thread::scope(|scope| {
        scope.spawn(|| review(site, &asked, &done));
        let verdicts = steps.iter().map(verdict).collect();
        done.store(true, Relaxed);
        verdicts
    });
    await_answers(site, steps.len());
    verdicts
}

#[test]
fn an_observed_conversation_gets_the_verdicts_of_an_enforcing_gateway() {
    let (site, steps) = (site(POLICY), conversation());
    let gateway = serve(&site, "--observe --record calls.jsonl");
    let address = gateway.address("MCP");
    let answers = Vec::from_iter(steps.iter().map(|step| ask(&address, step)));
    await_answers(&site, steps.len());
    drop(gateway);

    let sent = steps.iter().map(|step| &step.request["params"]);
    let sent = sent.filter(|params| params["name"] != "invent");
    let sent = Vec::from_iter(sent.map(|params| params["arguments"].clone()));
    assert_eq!(lines(&site.read("received")), sent);
    for (number, answer) in (1..).zip(&answers[..11]) {
        let result = &answer["result"];
        assert_eq!(result["structuredContent"], json!({ "number": number }));
        assert_eq!(result["content"], json!([{ "type": "text", "text": "ok" }]));
        assert!(!result.to_string().contains("tower-harness/"), "{result}");
    }
    let error = json!({ "code": -32000, "message": "the bank hung up", "data": [1] });
    assert_eq!(answers[13]["error"], error);
    assert_eq!(answers[15]["result"]["content"][0]["text"], "declined");
    assert_eq!(answers[17]["result"]["structuredContent"], json!({}));
    assert!(!site.0.path().join("harness.db").exists());

    let tried = Vec::from_iter(replayed(&site).iter().map(describe));
    let summary = replay(&site).success();
    // In the same folder, so that anything which the observer had left would show.
    site.remove(FILE);
    let enforced = enforce(&site, &steps);
    assert_eq!(tried, enforced);
    assert_eq!(tried, Vec::from_iter(steps.iter().map(|it| it.expected)));
    let ending = "\n\
        Of 24 calls, 4 duplicate `refund` calls would have been stopped, and 2 good calls refused.\n\
        2 calls would have been held back, because an earlier try may have taken effect.\n\
        1 call would have been refused for going round in a loop.\n\
        1 call that did not succeed anyway would have been refused.\n\
        1 call that succeeded would have been reported as a failure.\n\
        1 call would have waited for a person.\n";
    assert!(summary.ends_with(ending), "{summary}");
    let detail = "refund by support in run a: good call refused (CONFLICT: ";
    assert!(summary.contains(detail), "{summary}");

    // The enforcing gateway's own recording has those verdicts, and gives them again.
    let recorded = lines(&site.read(FILE));
    let recorded = recorded.iter().filter_map(|line| line.get("answer"));
    assert_eq!(Vec::from_iter(recorded.map(describe)), enforced);
    assert_eq!(
        Vec::from_iter(replayed(&site).iter().map(describe)),
        enforced
    );
}

#[test]
fn an_observer_offers_the_servers_own_tools_and_fills_in_no_key() {
    let keyed = "identity = [\"order\"]\nkey_argument = 'key'\noffer_status = true";
    let site = site(&RULES.replace("identity = [\"order\"]", keyed));
    let mut gateway = observer(&site);
    let mut list = refund(1);
    list["method"] = "tools/list".into();
    gateway.send(&list);
    let listed = gateway.message()["result"]["tools"].take();
    assert_eq!(
        listed.as_array().unwrap()[..],
        tools().as_array().unwrap()[..2]
    );

    let own = json!({ "order": 1, "key": "mine" });
    gateway.ask(&call("refund", own.clone(), 60_000));
    gateway.ask(&refund(1));
    let switched_off = gateway.ask(&call("erase", json!({}), 60_000));
    assert!(switched_off.contains("UNKNOWN_TOOL"), "{switched_off}");
    gateway.send(
        &refund(1)
            .to_string()
            .replace(r#""order":1"#, r#""order":98765432109876543210"#),
    );
    assert!(gateway.receive().contains("would be rounded"));
    assert_eq!(lines(&site.read("received")), [own, json!({ "order": 1 })]);
    stop(gateway);
    assert!(site.read(FILE).contains("98765432109876543210"));
    assert_eq!(verdicts(&site)[2..], ["UNKNOWN_TOOL", "INVALID_ARGUMENTS"]);
}

#[test]
fn a_call_that_a_person_never_approved_is_no_original_of_a_duplicate() {
    let gated = RULES.replace("\"auto\"\nidentity", "\"review\"\nidentity");
    let site = site(&format!("[approval]\nwait = '0s'\n{gated}"));
    let mut gateway = Gateway::start(&mut command(&site, "gateway --record calls.jsonl"));
    for _ in 0..2 {
        assert!(gateway.ask(&refund(1)).contains("APPROVAL_PENDING"));
    }
    stop(gateway);
    assert_eq!(verdicts(&site), ["APPROVAL_PENDING"; 2]);

    set_rules(&site, RULES);
    let summary = replay(&site).success();
    assert!(
        summary.contains("2 calls that the gateway stopped would have been sent"),
        "{summary}"
    );
}

#[test]
fn parallel_calls_overlap_in_the_replay_and_progress_renews_a_timeout() {
    let site = site(RULES);
    let mut gateway = observer(&site);
    for order in [SLOW, SLOW, 1] {
        gateway.send(&refund(order));
    }
    for _ in 0..3 {
        assert!(gateway.receive().contains("ok"));
    }
    stop(gateway);
    assert_eq!(lines(&site.read("received")).len(), 3);
    let mut verdicts = verdicts(&site);
    verdicts.sort();
    assert_eq!(verdicts, ["ran", "ran", "replayed"]);
    assert!(site.read(FILE).contains(r#""progress":"#));
}
