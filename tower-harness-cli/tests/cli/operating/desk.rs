//! An agent in this process, and an operator's commands on its store.

use std::{
    fs,
    process::Command,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use tower::service_fn;
use tower_harness::{
    Failure, Harness, Invocation, Policy, Tool, ToolCall, ToolDefinition, ToolOutput,
};

/// Clears the line, writes another, and reverses what follows.
pub(super) const SPOOF: &str = "\u{1b}[2K\nforged\u{9b}\u{202e}<script>";

const POLICY: &str = r#"
store.url = "sqlite:harness.db"
approval.wait = "0s"
tools.refund = { effect = "write", risk = "review", identity = ["order"] }
tools.ship = { effect = "write", risk = "auto", identity = ["order"], breaker_failures = 100 }
"#;

pub(super) struct Desk {
    pub(super) folder: TempDir,
    pub(super) harness: Harness,
    received: Arc<Mutex<Vec<Value>>>,
}

impl Desk {
    /// `refund` works, and `ship` loses every reply.
    pub(super) async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("policy.toml");
        fs::write(&path, POLICY).unwrap();
        let received = Arc::<Mutex<Vec<Value>>>::default();
        let tools = [
            ("refund", Ok(json!("refunded"))),
            ("ship", Err(Failure::ambiguous("reset"))),
        ];
        let tools = tools.map(|(name, answer)| {
            let received = received.clone();
            let schema = json!({ "type": "object", "properties": { "order": {}, "note": {} } });
            let service = service_fn(move |call: Invocation| {
                received.lock().unwrap().push(call.arguments().clone());
                std::future::ready(answer.clone())
            });
            Tool::from_service(ToolDefinition::new(name, "", schema), service)
        });
        let builder = Harness::builder(Policy::from_file(path).unwrap()).tools(tools);
        Self {
            harness: builder.build().await.unwrap(),
            folder,
            received,
        }
    }

    pub(super) async fn call(&self, tool: &str, arguments: Value) -> Result<ToolOutput, Failure> {
        self.harness
            .answer(ToolCall::new(tool, arguments).in_run("run-1"))
            .await
            .outcome
    }

    /// Leaves an action in doubt, or repeats it.
    pub(super) async fn ship(&self, order: u32) -> Result<ToolOutput, Failure> {
        self.call("ship", json!({ "order": order, "note": SPOOF }))
            .await
    }

    pub(super) fn received(&self) -> Vec<Value> {
        self.received.lock().unwrap().clone()
    }

    pub(super) fn rewrite_policy(&self, text: &str) {
        fs::write(self.folder.path().join("policy.toml"), text).unwrap();
    }

    pub(super) fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tower-harness"));
        command
            .args(words)
            .arg("--policy")
            .arg(self.folder.path().join("policy.toml"));
        command.env_remove("SUDO_USER").env("USER", "on-call");
        command
    }

    /// The standard output of a command that succeeds.
    #[track_caller]
    pub(super) fn succeeds(&self, words: &[&str]) -> String {
        let output = self.command(words).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub(super) fn fails(&self, words: &[&str], because: &str) {
        let output = self.command(words).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && said.contains(because),
            "{output:?}"
        );
    }

    #[track_caller]
    pub(super) fn json(&self, words: &[&str]) -> Vec<Value> {
        let lines = self.succeeds(&[words, &["--json"]].concat());
        lines
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The id of the one thing that `noun list` has.
    #[track_caller]
    pub(super) fn only_id(&self, noun: &str) -> String {
        let listed = self.json(&[noun, "list"]);
        assert_eq!(listed.len(), 1);
        listed[0]["id"].as_str().unwrap().into()
    }
}
