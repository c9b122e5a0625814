//! Recordings that are written here, so that hours can pass in them.

use std::time::{Duration, SystemTime};

use super::*;

struct Day {
    text: String,
    calls: u64,
}

impl Day {
    fn new() -> Self {
        let (text, calls) = (String::new(), 0);
        let mut day = Self { text, calls };
        day.line(0, "offer", json!({ "tools": desk::tools() }));
        day
    }

    fn line(&mut self, second: u64, kind: &str, value: Value) {
        let at = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000 + second);
        let at = humantime::format_rfc3339(at);
        self.text += &format!("{{\"gateway\":\"g\",\"at\":\"{at}\",\"{kind}\":{value}}}\n");
    }

    fn call(&mut self, second: u64, tool: &str, order: u32, run: Option<&str>) -> u64 {
        self.calls += 1;
        let (id, arguments) = (self.calls, json!({ "order": order }));
        let call =
            json!({ "id": id, "tool": tool, "arguments": arguments, "run": run, "observed": true });
        self.line(second, "call", call);
        id
    }

    fn answer(&mut self, second: u64, id: u64) {
        let result = json!({ "content": [], "structuredContent": { "number": 1 } });
        let answer = json!({ "id": id, "verdict": "ran", "reply": { "result": result } });
        self.line(second, "answer", answer);
    }

    fn quick(&mut self, second: u64, tool: &str, order: u32, run: Option<&str>) {
        let id = self.call(second, tool, order, run);
        self.answer(second, id);
    }

    fn site(&self, rules: &str) -> Site {
        let site = site(rules);
        site.write(FILE, &self.text);
        site
    }
}

#[test]
fn the_window_ends_and_idle_time_begins_a_turn() {
    let mut day = Day::new();
    for second in [0, 590, 610] {
        day.quick(second, "refund", 1, None);
    }
    for second in [700, 701, 702, 830] {
        day.quick(second, "find", 1, Some("a"));
    }
    let expected = [
        "ran",
        "replayed",
        "ran",
        "ran",
        "ran",
        "LOOP_DETECTED",
        "ran",
    ];
    assert_eq!(verdicts(&day.site(RULES)), expected);
}

#[test]
fn a_step_back_of_the_calendar_does_not_stop_time() {
    let mut day = Day::new();
    for second in [7200, 3600, 4300] {
        day.quick(second, "refund", 1, None);
    }
    assert_eq!(verdicts(&day.site(RULES)), ["ran", "replayed", "ran"]);
}

#[test]
fn a_slow_answer_times_out_unless_there_was_progress() {
    let mut day = Day::new();
    let (silent, busy) = (
        day.call(0, "refund", 1, None),
        day.call(0, "refund", 2, None),
    );
    day.line(50, "progress", busy.into());
    day.answer(90, silent);
    day.answer(90, busy);
    let site = day.site(RULES);
    let codes = Vec::from_iter(replayed(&site).iter().map(|call| call["code"].clone()));
    assert_eq!(codes, [json!("TIMEOUT"), Value::Null]);
    let summary = replay(&site).success();
    assert!(summary.contains("1 call that succeeded would have been reported as a failure"));
}

#[test]
fn what_cannot_be_replayed_is_named() {
    let mut day = Day::new();
    day.quick(0, "refund", 1, None);
    let misfit = RULES.replace("[\"order\"]", "[\"ticket\"]");
    replay(&day.site(&misfit)).assert_fails_with("line 2: the policy does not fit");

    let site = day.site(RULES);
    site.write(FILE, day.text.split_once('\n').unwrap().1);
    replay(&site).assert_fails_with("line 1: no line before this call has the tools");
    site.write(FILE, &format!("{}{{\"id\":7}}\n", day.text));
    replay(&site).assert_fails_with("line 4: not a line of a recording");
    site.write(FILE, "");
    replay(&site).assert_fails_with("there are no calls in it");
}
