//! A server that notes each call in the file `received`: this test binary, run again.
//!
//! The order's number says how a call ends.

use std::{
    env,
    fs::File,
    io::{self, Write},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

pub(super) const ARGUMENTS: [&str; 4] = [
    "--exact",
    "gateway::recording::desk::serve",
    "--ignored",
    "--nocapture",
];

pub(super) const NEVER_ANSWERED: u32 = 90;
pub(super) const CRASHES: u32 = 91;
pub(super) const DECLINED: u32 = 92;
pub(super) const GARBLED: u32 = 93;
/// Takes a second, and reports progress.
pub(super) const SLOW: u32 = 94;

pub(super) fn tools() -> Value {
    let order = json!({ "type": "integer" });
    let refund = json!({ "order": order, "cents": order, "reason": {}, "key": {} });
    json!([
        {
            "name": "refund",
            "inputSchema": { "type": "object", "properties": refund, "required": ["order"] },
            "outputSchema": { "type": "object", "required": ["number"] },
        },
        {
            "name": "find",
            "inputSchema": { "type": "object", "properties": { "order": order } },
            "annotations": { "readOnlyHint": true },
        },
        { "name": "erase", "inputSchema": { "type": "object" } },
    ])
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    println!("{message}");
}

fn call(request: &Value, number: usize) {
    let (id, params) = (&request["id"], &request["params"]);
    let order = params["arguments"]["order"].as_u64().unwrap_or(0) as u32;
    let text = |text: &str| json!([{ "type": "text", "text": text }]);
    if order == SLOW {
        for step in 0..10 {
            thread::sleep(Duration::from_millis(100));
            let report =
                json!({ "progressToken": params["_meta"]["progressToken"], "progress": step });
            send(json!({ "method": "notifications/progress", "params": report }));
        }
    }
    let result = match order {
        NEVER_ANSWERED => return,
        CRASHES => {
            let error = json!({ "code": -32000, "message": "the bank hung up", "data": [1] });
            return send(json!({ "id": id, "error": error }));
        }
        DECLINED => json!({ "content": text("declined"), "isError": true }),
        GARBLED => json!({ "content": text("ok"), "structuredContent": {} }),
        _ if params["name"] == "find" => json!({ "content": text("shipped") }),
        _ => json!({ "content": text("ok"), "structuredContent": { "number": number } }),
    };
    send(json!({ "id": id, "result": result }));
}

#[test]
#[ignore = "it is the server that the other tests start"]
fn serve() {
    if env::args().skip(1).ne(ARGUMENTS) {
        return;
    }
    println!();
    let mut calls = 0;
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let result = match request["method"].as_str().unwrap_or("") {
            _ if request["id"].is_null() => continue,
            "initialize" => {
                let info = json!({ "name": "desk", "version": "1" });
                json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": info })
            }
            "tools/list" => json!({ "tools": tools() }),
            "tools/call" => {
                let file = File::options().create(true).append(true).open("received");
                let line = format!("{}\n", request["params"]["arguments"]);
                file.unwrap().write_all(line.as_bytes()).unwrap();
                calls += 1;
                thread::spawn(move || call(&request, calls));
                continue;
            }
            _ => json!({}),
        };
        send(json!({ "id": request["id"], "result": result }));
    }
    std::process::exit(0);
}
