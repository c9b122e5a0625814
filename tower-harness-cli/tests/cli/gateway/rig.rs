use std::{
    fmt::Display,
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, ChildStdout, Command, Stdio},
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use super::shop;

pub(super) const TOKEN: &str = "the-token-of-the-gateway";

/// A folder with a policy for the shop.
pub(super) struct Site(pub(super) TempDir);

impl Site {
    /// `more` goes on in the shop's table.
    pub(super) fn new(more: &str) -> Self {
        let site = Self(TempDir::new().unwrap());
        let tools = "[tools.environment]\neffect = 'read'\nrisk = 'auto'\npolled = true\n\
            [tools.refund]\neffect = 'write'\nrisk = 'auto'\nidentity = ['order']\nfree_text = ['reason']\ntimeout = '1m'";
        site.write(
            "harness.toml",
            &format!("{tools}\n{}\n{more}", Self::server("shop")),
        );
        site
    }

    pub(super) fn server(name: &str) -> String {
        let command = shop::command();
        format!(
            "[servers.{name}]\ncommand = {:?}\nargs = {:?}",
            command[0],
            &command[1..]
        )
    }

    pub(super) fn write(&self, file: &str, text: &str) {
        fs::write(self.0.path().join(file), text).unwrap();
    }

    pub(super) fn remove(&self, file: &str) {
        fs::remove_file(self.0.path().join(file)).unwrap();
    }

    pub(super) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap_or_default()
    }

    pub(super) fn effects(&self) -> usize {
        self.read("effects").len()
    }

    /// It runs in another folder than the policy's.
    pub(super) fn command(&self) -> Command {
        let mut command = program();
        command
            .arg("gateway")
            .arg("--policy")
            .arg(self.0.path().join("harness.toml"));
        command
            .env("TOWER_HARNESS_TOKEN", TOKEN)
            .env("RUST_LOG", "trace");
        command
    }

    pub(super) fn ledger(&self, words: &[&str]) -> String {
        let mut command = program();
        let command = command.arg("ledger").args(words).current_dir(&self.0);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub(super) fn start(&self) -> Gateway {
        Gateway::start(&mut self.command())
    }
}

pub(super) fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_tower-harness"))
}

pub(super) fn until(mut holds: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if holds() {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("it did not happen in a minute");
}

/// A 2026-07-28 request, whose client waits `millis` for the answer.
pub(super) fn call(tool: &str, arguments: Value, millis: u64) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "tower-harness/timeout-ms": millis,
    });
    let params = json!({ "name": tool, "arguments": arguments, "_meta": meta });
    json!({ "jsonrpc": "2.0", "id": fastrand::u32(..), "method": "tools/call", "params": params })
}

pub(super) fn refund(reason: &str) -> Value {
    call("refund", json!({ "order": 7, "reason": reason }), 60_000)
}

pub(super) struct Gateway {
    pub(super) child: Child,
    output: BufReader<ChildStdout>,
    log: NamedTempFile,
}

impl Gateway {
    pub(super) fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command
            .stderr(File::create(log.path()).unwrap())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self { child, output, log }
    }

    pub(super) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        let status = Command::new("sh").args(["-c", &kill]).status();
        assert!(status.unwrap().success());
    }

    pub(super) fn send(&mut self, message: &impl Display) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    pub(super) fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line
    }

    /// Every line must be protocol.
    pub(super) fn message(&mut self) -> Value {
        let line = self.line();
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("{line:?}\n{}", self.log()))
    }

    /// The next result, as text.
    pub(super) fn receive(&mut self) -> String {
        self.message()["result"]["content"].to_string()
    }

    pub(super) fn ask(&mut self, request: &Value) -> String {
        self.send(request);
        self.receive()
    }

    /// Sends SIGTERM, and gives it a moment to arrive.
    #[cfg(unix)]
    pub(super) fn terminate(&self) {
        self.signal("TERM");
        thread::sleep(Duration::from_millis(300));
    }

    pub(super) fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    /// The address at which it says that it serves `what`.
    pub(super) fn address(&self, what: &str) -> String {
        let find = || {
            let log = self.log();
            let (_, url) = log.split_once(&format!("Serving {what} at http://"))?;
            Some(url.split_once('/')?.0.to_owned())
        };
        until(|| find().is_some());
        find().unwrap()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The whole response, with its head.
pub(super) fn http(address: &str, start: &str, headers: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    let length = body.len();
    let head = format!(
        "{start} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\nContent-Length: {length}\r\n"
    );
    stream
        .write_all(format!("{head}{headers}\r\n{body}").as_bytes())
        .unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

pub(super) fn post(address: &str, request: &Value) -> String {
    let tool = request["params"]["name"].as_str().unwrap();
    post_text(address, tool, &request.to_string())
}

pub(super) fn post_text(address: &str, tool: &str, body: &str) -> String {
    let headers = format!(
        "Authorization: Bearer {TOKEN}\r\nContent-Type: application/json\r\n\
         Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: 2026-07-28\r\n\
         Mcp-Method: tools/call\r\nMcp-Name: {tool}\r\n"
    );
    http(address, "POST /mcp", &headers, body)
}
