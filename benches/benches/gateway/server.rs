//! A server that answers each call with its arguments.

use std::io::{self, Write};

use serde_json::{Value, json};

pub(crate) fn serve() {
    let mut output = io::stdout().lock();
    for line in io::stdin().lines().map_while(Result::ok) {
        let request: Value = serde_json::from_str(&line).unwrap();
        let result = match request["method"].as_str() {
            Some("initialize") => json!({
                "protocolVersion": "2025-11-25",
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "echo", "version": "1" },
            }),
            Some("tools/list") => {
                let properties =
                    json!({ "order": { "type": "integer" }, "note": { "type": "string" } });
                let schema =
                    json!({ "type": "object", "properties": properties, "required": ["order"] });
                json!({ "tools": (["search", "refund"].map(|name| json!({ "name": name, "inputSchema": schema }))) })
            }
            Some("tools/call") => {
                json!({ "content": [{ "type": "text", "text": request["params"]["arguments"]["note"] }] })
            }
            _ => continue,
        };
        let reply = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
        if output.write_all(format!("{reply}\n").as_bytes()).is_err() {
            return;
        }
    }
}
