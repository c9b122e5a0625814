//! The program under the limits of its host: few file descriptors, and little memory.

use std::{
    fs,
    io::{ErrorKind, Read, Write},
    net::TcpStream,
    process::Command,
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use super::rig::*;

/// No allocation succeeds past 256 MB.
const MEMORY_CAP: &str = "-d 262144";

fn start(site: &Site, ulimit: &str, arguments: &[&str]) -> Gateway {
    // A busy machine takes long over megabytes.
    let policy = site.read("harness.toml");
    site.write(
        "harness.toml",
        &policy.replace("polled", "timeout = '1m'\npolled"),
    );
    let gateway = site.command();
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!(r#"ulimit {ulimit} && exec "$@""#), "sh"])
        .arg(gateway.get_program())
        .args(gateway.get_args())
        .args(arguments)
        .env("TOWER_HARNESS_TOKEN", TOKEN)
        // Each thread's stack counts against the cap.
        .env("TOKIO_WORKER_THREADS", "4");
    Gateway::start(&mut command)
}

fn listening(site: &Site, ulimit: &str) -> (Gateway, String) {
    let gateway = start(site, ulimit, &["--listen", "127.0.0.1:0"]);
    let address = gateway.address("MCP");
    (gateway, address)
}

fn peak_bytes(gateway: &Gateway) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", gateway.child.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kilobytes = peak.unwrap().trim().trim_end_matches(" kB");
    kilobytes.parse::<usize>().unwrap() << 10
}

fn objects(count: usize) -> String {
    format!(r#"[{}{{"a":0}}]"#, r#"{"a":0},"#.repeat(count))
}

fn dense_request() -> String {
    (refund("ROWS").to_string()).replace(r#""ROWS""#, &objects(600_000))
}

/// A call whose result has [`objects`] under `member`.
fn dense_result(tool: &str, member: &str, count: usize) -> Value {
    let result = format!(r#"{{"content":[],"{member}":{{"rows":[FILL{{"a":0}}]}}}}"#);
    let lines = format!(r#"{{"jsonrpc":"2.0","id":ID,"result":{result}}}"#);
    let arguments = json!({ "order": 7, "lines": lines, "fill": count, "unit": r#"{"a":0},"# });
    call(tool, arguments, 60_000)
}

#[test]
fn half_sent_requests_lock_nobody_out_and_are_closed_in_time() {
    rlimit::increase_nofile_limit(4096).unwrap();
    let site = Site::new("");
    let (_gateway, address) = listening(&site, "-n 1024");
    let half_sent = |_| {
        let mut stream = TcpStream::connect(&address).unwrap();
        stream.write_all(b"POST /mcp HTTP/1.1\r\nHost: a").unwrap();
        stream
    };
    let streams: Vec<_> = (0..1100).map(half_sent).collect();
    assert!(post(&address, &refund("broken")).contains("refunded"));

    // The last is still open, so it was not the time limit that made room.
    let mut last = &streams[1099];
    last.set_nonblocking(true).unwrap();
    let waiting = last.read(&mut [0]).unwrap_err();
    assert_eq!(waiting.kind(), ErrorKind::WouldBlock);
    last.set_nonblocking(false).unwrap();
    (last.set_read_timeout(Some(Duration::from_secs(45)))).unwrap();
    last.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn over_http_dense_requests_are_refused_cheaply_and_dense_results_pass() {
    let site = Site::new("");
    let (gateway, address) = listening(&site, MEMORY_CAP);
    post(&address, &call("environment", json!({}), 60_000));
    let four_at_once = |ask: &(dyn Fn() -> String + Sync)| {
        thread::scope(|scope| {
            [(); 4]
                .map(|()| scope.spawn(ask))
                .map(|it| it.join().unwrap())
        })
    };

    let (before, request) = (peak_bytes(&gateway), dense_request());
    for refusal in four_at_once(&|| post_text(&address, "refund", &request)) {
        assert!(refusal.starts_with("HTTP/1.1 413"), "{refusal}");
        assert!(refusal.contains("too many values"), "{refusal}");
    }
    assert!(peak_bytes(&gateway) - before < 4 * 3 * request.len());
    assert_eq!(site.effects(), 0);

    let rows = objects(375_000);
    let ask = || {
        post(
            &address,
            &dense_result("environment", "structuredContent", 375_000),
        )
    };
    let expected = format!(r#""structuredContent":{{"rows":{rows}}}"#);
    assert!(four_at_once(&ask).iter().all(|it| it.contains(&expected)));
    assert!(peak_bytes(&gateway) - before < 4 * 15 * rows.len());
}

#[test]
fn on_stdio_a_dense_request_is_refused_cheaply_and_a_dense_result_passes_and_is_replayed() {
    let site = Site::new("");
    let mut gateway = start(&site, MEMORY_CAP, &[]);
    gateway.ask(&call("environment", json!({}), 60_000));

    let (before, request) = (peak_bytes(&gateway), dense_request());
    gateway.send(&request);
    let refusal = gateway.message()["error"]["message"].to_string();
    assert!(refusal.contains("too many values"), "{refusal}");
    let refusal = gateway.ask(&dense_result("environment", "_meta", 375_000));
    assert!(refusal.contains("too many values"), "{refusal}");
    assert!(peak_bytes(&gateway) - before < 4 * request.len());

    // The ledger keeps no result of 3 MB, so the replay is of a smaller one.
    for (tool, count, is_replay) in [
        ("environment", 375_000, false),
        ("refund", 50_000, false),
        ("refund", 50_000, true),
    ] {
        gateway.send(&dense_result(tool, "structuredContent", count));
        let content = gateway.message()["result"]["structuredContent"].take();
        assert_eq!(content["rows"].as_array().unwrap().len(), count + 1);
        assert_eq!(content["HARNESS_NOTICE"].is_string(), is_replay);
    }
    assert!(peak_bytes(&gateway) - before < 30 * 3_000_000);
}

#[test]
fn on_stdio_requests_past_the_limit_are_refused_at_once() {
    let site = Site::new("");
    let mut gateway = start(&site, MEMORY_CAP, &[]);
    for id in 0..520 {
        let mut unanswered = call("environment", json!({ "lines": "", "fill": 0 }), 60_000);
        unanswered["id"] = id.into();
        gateway.send(&unanswered);
    }
    let mut refused = [(); 8].map(|()| gateway.message()["id"].as_u64().unwrap());
    refused.sort_unstable();
    assert_eq!(Vec::from(refused), Vec::from_iter(512..520));
}

#[test]
fn a_refusal_that_knows_no_id_has_a_null_one_as_the_python_client_needs() {
    let site = Site::new("");
    let gateway = Gateway::start(site.command().args(["--listen", "127.0.0.1:0"]));
    let refusal = post(&gateway.address("MCP"), &refund(&"x".repeat(6 << 20)));
    assert!(refusal.starts_with("HTTP/1.1 413"), "{refusal}");
    assert!(refusal.contains(r#""id":null"#), "{refusal}");
}
