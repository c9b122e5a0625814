//! The tools and calls that the stored sample of a harness was made with. They are frozen with it.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tower::service_fn;
use tower_harness::{
    Code, Failure, Harness, Invocation, Policy, Run, Tool, ToolCall, ToolDefinition, ToolError,
};
use tower_state_store::Store;

const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);

const POLICY: &str = r#"
    run.window = "100y"
    approval = { wait = "0s", expires_after = "100y" }

    [tools]
    invite = { effect = "write", risk = "auto", identity = ["guest"], free_text = ["body"] }
    enrol = { effect = "write", risk = "auto", identity = ["guest"], scope = "forever" }
    order = { effect = "write", risk = "auto", identity = "all" }
    pay = { effect = "write", risk = "review", identity = ["guest"], free_text = ["body"], key_argument = "key", key_lifetime = "100y", breaker_failures = 99 }
    mail = { effect = "write", risk = "review", identity = ["guest"], scope = "forever", status_check = "find_mail", settle_after = "1s" }
    find_mail = { effect = "read", risk = "auto" }
    book = { effect = "write", risk = "auto", identity = ["guest"], reopened_by = ["cancel"], undo = "cancel" }
    cancel = { effect = "write", risk = "auto", identity = ["guest"] }
    rent = { effect = "write", risk = "auto", identity = "all", undo = "give_back" }
    give_back = { effect = "write", risk = "review", identity = ["guest"] }
"#;

/// The name of each call, its run, its tool and its arguments.
#[rustfmt::skip]
const CALLS: &[(&str, Option<&str>, &str, &str)] = &[
    ("mixed case", Some("done"), "invite", r#"{"guest": "Sam@Example.com", "cents": 5}"#),
    ("lower case", Some("done"), "invite", r#"{"guest": "sam@example.com"}"#),
    ("hash", Some("done"), "invite", r##"{"guest": "#7"}"##),
    ("digit", Some("done"), "invite", r#"{"guest": "7"}"#),
    ("null beside", Some("done"), "invite", r#"{"guest": " Al ", "note": null, "currency": "EUR"}"#),
    ("null", Some("done"), "order", r#"{"guest": "Bo", "note": null, "room": {"floor": null}}"#),
    ("default", Some("done"), "order", r#"{"guest": "Cy", "currency": "EUR"}"#),
    ("nested default", Some("done"), "order", r#"{"guest": "Di", "tip": 0, "room": {"floor": 2, "smoking": false}}"#),
    ("invented", Some("done"), "order", r#"{"guest": "Ed", "please": true}"#),
    ("once ever", Some("done"), "enrol", r#"{"guest": "Flo"}"#),
    ("once ever, no run", None, "enrol", r##"{"guest": "#8"}"##),
    ("no run", None, "invite", r#"{"guest": "Gus"}"#),
    ("doubt", Some("doubts"), "invite", r#"{"guest": "Hal"}"#),
    ("doubt, no run", None, "order", r#"{"guest": "Ida", "note": null}"#),
    ("keyed doubt", Some("doubts"), "pay", r#"{"guest": "Jo", "body": "Thanks", "note": null}"#),
    ("applied doubt", Some("doubts"), "mail", r#"{"guest": "Kim"}"#),
    ("unapplied doubt", Some("doubts"), "mail", r#"{"guest": "Lu", "currency": "EUR"}"#),
    ("pending", Some("gate"), "pay", r#"{"guest": "Max", "body": "Thanks", "note": null}"#),
    ("approved", Some("gate"), "pay", r#"{"guest": "Ned", "body": "Thanks", "currency": "EUR"}"#),
    ("approved, no run", None, "pay", r##"{"guest": "#9"}"##),
    ("unused edit", Some("gate"), "pay", r#"{"guest": "Oz", "cents": 100}"#),
    ("used edit", Some("gate"), "pay", r#"{"guest": "Pia", "cents": 100}"#),
    ("corrected", Some("gate"), "pay", r#"{"guest": "Quin"}"#),
    ("denied", Some("gate"), "pay", r#"{"guest": "Ray", "body": "Thanks", "note": null}"#),
    ("denied, no run", None, "pay", r#"{"guest": "Sue"}"#),
    ("reopened", Some("rooms"), "book", r#"{"guest": "Tom"}"#),
    ("reopener", Some("rooms"), "cancel", r#"{"guest": "Tom"}"#),
    ("standing", Some("rooms"), "book", r#"{"guest": "Uma"}"#),
];

/// The call with this name.
pub fn call(name: &str) -> ToolCall {
    changed_call(name, |_| {})
}

/// The same, after a change to its arguments.
pub fn changed_call(name: &str, change: impl FnOnce(&mut Value)) -> ToolCall {
    let (_, run, tool, arguments) = CALLS.iter().find(|call| call.0 == name).expect(name);
    let mut arguments = serde_json::from_str(arguments).expect(name);
    change(&mut arguments);
    let call = ToolCall::new(*tool, arguments).by_caller("ana");
    match run {
        Some(run) => call.in_run(*run),
        None => call,
    }
}

/// The body of a durable run: a room, a second room, a bicycle, and a reviewed payment.
pub async fn stay(run: Run) -> Result<(), Failure> {
    for (tool, guest) in [
        ("book", "Vic"),
        ("book", "#10"),
        ("rent", "Vic"),
        ("pay", "Vic"),
    ] {
        let call = ToolCall::new(tool, json!({ "guest": guest, "note": null }));
        run.call(call).await.outcome?;
    }
    Ok(())
}

/// A downstream that notes what it is asked. A result, such as `old book Tom`, names its era.
#[derive(Clone, Debug)]
pub struct Desk {
    era: &'static str,
    /// The tool and arguments of each write.
    pub requests: Arc<Mutex<Vec<(String, Value)>>>,
    /// The requests whose answers are lost, such as `pay Jo`.
    pub loses: &'static [&'static str],
    /// The requests to refuse.
    pub refuses: &'static [&'static str],
    /// The requests that end in the tool's own error, which proves nothing.
    pub fails: &'static [&'static str],
}

impl Desk {
    /// A downstream at which everything works.
    pub fn new(era: &'static str) -> Self {
        Self {
            era,
            requests: Arc::default(),
            loses: &[],
            refuses: &[],
            fails: &[],
        }
    }

    /// A harness whose records last for a century.
    pub async fn harness(&self, store: impl Store) -> anyhow::Result<Harness> {
        self.harness_by(POLICY, store).await
    }

    /// The same, by another policy.
    pub async fn harness_by(&self, policy: &str, store: impl Store) -> anyhow::Result<Harness> {
        let room = json!({ "properties": { "floor": {}, "smoking": { "default": false } } });
        let schema = json!({ "type": "object", "properties": {
            "guest": { "type": "string" },
            "cents": {}, "note": {}, "body": {}, "room": room,
            "currency": { "default": "EUR" },
            "tip": { "default": 0.0 },
        }});
        let mut policy: Policy = policy.parse()?;
        let mut tools = Vec::new();
        for (name, rules) in &mut policy.tools {
            rules.polled = true;
            let (desk, mut schema) = (self.clone(), schema.clone());
            if let Some(key) = &rules.key_argument {
                schema["properties"][key] = json!({});
            }
            let serve = service_fn(move |call| std::future::ready(desk.serve(&call)));
            tools.push(Tool::from_service(
                ToolDefinition::new(name, "", schema),
                serve,
            ));
        }
        let builder = Harness::builder(policy)
            .ledger(|ledger| ledger.retention(CENTURY))
            .approvals(|approvals| {
                approvals
                    .remember_denials_for(CENTURY)
                    .keep_history_for(CENTURY)
            });
        Ok(builder.store(store).tools(tools).build().await?)
    }

    fn serve(&self, call: &Invocation) -> Result<Value, ToolError> {
        let (tool, arguments) = (call.name(), call.arguments());
        let guest = arguments["guest"].as_str().unwrap_or_default();
        let request = format!("{tool} {guest}");
        if self.loses.contains(&request.as_str()) {
            return Err(Failure::ambiguous("the answer was lost").into());
        }
        if self.refuses.contains(&request.as_str()) {
            return Err(ToolError::rejected("refused"));
        }
        if self.fails.contains(&request.as_str()) {
            return Err(Failure::new(Code::ToolError, "no such folder").into());
        }
        if tool == "find_mail" {
            return Ok(json!({ "applied": guest == "Kim", "result": "found" }));
        }
        self.requests
            .lock()
            .push((tool.to_owned(), arguments.clone()));
        Ok(format!("{} {request}", self.era).into())
    }
}
