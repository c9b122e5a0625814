//! Keeps a number of 2026-07-28 calls in flight at a proxy.

use std::{
    env,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use tempfile::TempDir;

use crate::proxies::TOKEN;

pub(crate) struct Client {
    proxy: Child,
    output: BufReader<ChildStdout>,
    /// Empty for stdio.
    connections: Vec<BufReader<TcpStream>>,
    tool: &'static str,
    in_flight: u64,
    note: String,
    sent: u64,
    pub(crate) calls_per_run: u64,
    _folder: TempDir,
}

impl Client {
    pub(crate) fn start(
        kind: &str,
        transport: &str,
        tool: &'static str,
        in_flight: u64,
        bytes: usize,
    ) -> Self {
        let folder = TempDir::new().unwrap();
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["proxy", kind, transport]).arg(folder.path());
        let mut proxy = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(proxy.stdout.take().unwrap());
        let mut connections = Vec::new();
        if transport == "http" {
            let address = line(&mut output);
            connections.extend(
                (0..in_flight).map(|_| BufReader::new(TcpStream::connect(address.trim()).unwrap())),
            );
        }
        let note = "n".repeat(bytes);
        let mut client = Self {
            proxy,
            output,
            connections,
            tool,
            in_flight,
            note,
            sent: 0,
            calls_per_run: 20,
            _folder: folder,
        };
        client.time(1);
        client
    }

    pub(crate) fn proxy_id(&self) -> u32 {
        self.proxy.id()
    }

    pub(crate) fn time(&mut self, calls: u64) -> Duration {
        let started = Instant::now();
        for turn in 0..calls + self.in_flight {
            let lane = (turn % self.in_flight) as usize;
            if turn >= self.in_flight {
                let answer = self.receive(lane);
                assert!(
                    answer.len() > self.note.len() && !answer.contains("tower-harness/"),
                    "{answer}"
                );
            }
            if turn < calls {
                self.send(lane);
            }
        }
        started.elapsed()
    }

    fn send(&mut self, lane: usize) {
        let (id, run, tool, note) = (
            self.sent,
            self.sent / self.calls_per_run,
            self.tool,
            &self.note,
        );
        self.sent += 1;
        let meta = format!(
            r#"{{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{{}},"tower-harness/run":"run-{run}"}}"#
        );
        let params = format!(
            r#"{{"name":"{tool}","arguments":{{"order":{id},"note":"{note}"}},"_meta":{meta}}}"#
        );
        let body = format!(
            "{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"tools/call\",\"params\":{params}}}\n"
        );
        let Some(connection) = self.connections.get_mut(lane) else {
            return self
                .proxy
                .stdin
                .as_ref()
                .unwrap()
                .write_all(body.as_bytes())
                .unwrap();
        };
        let request = format!(
            "POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\n\
             content-type: application/json\r\naccept: application/json, text/event-stream\r\n\
             mcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: {tool}\r\n\
             content-length: {}\r\n\r\n{body}",
            body.len()
        );
        connection.get_mut().write_all(request.as_bytes()).unwrap();
    }

    fn receive(&mut self, lane: usize) -> String {
        let Some(connection) = self.connections.get_mut(lane) else {
            return line(&mut self.output);
        };
        let head = std::iter::repeat_with(|| line(connection)).take_while(|line| line.len() > 2);
        let length =
            head.filter_map(|line| line.strip_prefix("content-length: ")?.trim().parse().ok());
        let mut body = vec![0; length.last().unwrap()];
        connection.read_exact(&mut body).unwrap();
        String::from_utf8(body).unwrap()
    }
}

fn line(reader: &mut impl BufRead) -> String {
    let mut line = String::new();
    reader.read_line(&mut line).unwrap();
    line
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.proxy.kill();
        let _ = self.proxy.wait();
    }
}
