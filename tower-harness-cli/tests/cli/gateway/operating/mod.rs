//! What an operator sees: warnings, probes, gauges and traces.

mod gauges;
mod store;
mod traces;

use std::process::Command;

use serde_json::{Value, json};

use super::rig::*;

/// A gateway on HTTP, with metrics, that logs what it does by default.
struct Watched {
    gateway: Gateway,
    mcp: String,
    metrics: String,
}

impl Watched {
    fn start(command: &mut Command) -> Self {
        command.args(["--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0"]);
        let gateway = Gateway::start(command.env_remove("RUST_LOG"));
        Self {
            mcp: gateway.address("MCP"),
            metrics: gateway.address("metrics"),
            gateway,
        }
    }

    fn ask(&self, request: &Value) -> String {
        post(&self.mcp, request)
    }

    fn refund(&self, order: u64) -> String {
        self.ask(&call("refund", json!({ "order": order }), 60_000))
    }

    fn serves_reads(&self) -> bool {
        let read = call("environment", json!({}), 60_000);
        self.ask(&read).contains("PATH")
    }

    fn is_ready(&self) -> bool {
        let get = |path| http(&self.mcp, &format!("GET {path}"), "", "");
        assert!(get("/healthz").starts_with("HTTP/1.1 200"));
        let answer = get("/readyz");
        let is_ready = answer.starts_with("HTTP/1.1 200");
        assert!(is_ready || answer.starts_with("HTTP/1.1 503"), "{answer}");
        is_ready
    }

    fn scrape(&self) -> String {
        http(&self.metrics, "GET /metrics", "", "")
    }

    #[track_caller]
    fn gauge(&self, series: &str) -> u64 {
        let text = self.scrape();
        let value = text.lines().find_map(|line| line.strip_prefix(series));
        let value = value.unwrap_or_else(|| panic!("no {series} in {text}"));
        value.trim().parse().unwrap()
    }

    fn warnings(&self, with: &str) -> Vec<String> {
        let log = self.gateway.log();
        let lines = log
            .lines()
            .filter(|it| it.contains("WARN") && it.contains(with));
        lines.map(str::to_owned).collect()
    }
}
