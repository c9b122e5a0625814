//! A server for the gateway to start: this test binary, run again. Files in its folder steer it.
//!
//! It is as rough as real ones: it prints other things than protocol, quits unless the first request
//! is `initialize`, ignores cancellations, and exits at once when its input ends.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    path::Path,
    process, thread,
    time::Duration,
};

use serde_json::{Value, json};

pub(super) fn command() -> Vec<String> {
    let program = env::current_exe().unwrap().display().to_string();
    let arguments = [
        "--exact",
        "gateway::shop::serve",
        "--ignored",
        "--nocapture",
    ];
    [program]
        .into_iter()
        .chain(arguments.map(String::from))
        .collect()
}

fn append(file: &str) {
    let mut file = File::options()
        .create(true)
        .append(true)
        .open(file)
        .unwrap();
    file.write_all(b".").unwrap();
}

fn wait_while(file: &str) {
    while Path::new(file).exists() {
        thread::sleep(Duration::from_millis(10));
    }
}

fn reply(request: &Value, result: Value) {
    println!(
        "{}",
        json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
    );
}

/// Has one effect for each key. A file can hold it `before` the effect or `after`.
fn pay(key: Option<&str>) -> String {
    append("reached_before");
    wait_while("before");
    if key.is_none_or(|key| File::create_new(key).is_ok()) {
        append("effects");
    }
    append("reached_after");
    wait_while("after");
    "paid".into()
}

fn call(request: &Value) {
    let params = &request["params"];
    if let Some(lines) = params["arguments"]["lines"].as_str() {
        let unit = params["arguments"]["unit"].as_str().unwrap_or("x");
        let fill = unit.repeat(params["arguments"]["fill"].as_u64().unwrap() as usize);
        let lines = lines
            .replace("ID", &request["id"].to_string())
            .replace("TOKEN", &params["_meta"]["progressToken"].to_string());
        return println!("{}", lines.replace("FILL", &fill));
    }
    for _ in 0..params["arguments"]["stderr_lines"].as_u64().unwrap_or(0) {
        io::stderr()
            .write_all(format!("{:1023}\n", "noise").as_bytes())
            .unwrap();
    }
    if params["arguments"]["quit"] == true {
        process::exit(1);
    }
    let text = if params["name"] == "refund" {
        append("effects");
        if Path::new("crash").exists() {
            process::exit(1);
        }
        wait_while("hold");
        "refunded".into()
    } else if params["name"] == "pay" {
        pay(params["arguments"]["key"].as_str())
    } else if params["name"] == "pay_applied" {
        json!({ "applied": Path::new("effects").exists(), "result": "paid" }).to_string()
    } else if params["name"] == "refund_applied" {
        json!({ "applied": Path::new("effects").exists(), "result": "refunded" }).to_string()
    } else {
        format!("{:?}", env::vars().collect::<Vec<_>>())
    };
    reply(
        request,
        json!({ "content": [{ "type": "text", "text": text }] }),
    );
}

#[test]
#[ignore = "it is the server that the other tests start"]
fn serve() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    if !arguments.starts_with(&command()[1..]) {
        return;
    }
    println!();
    wait_while("slow_start");
    let mut initialized = false;
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        if fs::remove_file("hang").is_ok() {
            thread::sleep(Duration::from_secs(300));
        }
        match request["method"].as_str().unwrap_or("") {
            "initialize" if !Path::new("down").exists() => {
                initialized = true;
                append("starts");
                let info = json!({ "name": "shop", "version": "1" });
                let result = json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": info });
                reply(&request, result);
            }
            "" => {}
            _ if !initialized => break,
            "tools/list" if let Ok(page) = fs::read_to_string("page") => {
                append("lists");
                reply(&request, page.parse().unwrap());
            }
            "tools/list" => {
                append("lists");
                let schema =
                    json!({ "type": "object", "properties": { "order": {}, "reason": {} } });
                let check = Path::new("offer_check").exists();
                let mut tools: Vec<_> = ["refund", "environment"]
                    .into_iter()
                    .chain(check.then_some("refund_applied"))
                    .map(|name| json!({ "name": name, "inputSchema": schema }))
                    .collect();
                if Path::new("hints").exists() {
                    tools[1]["annotations"] = json!({ "readOnlyHint": true });
                }
                reply(&request, json!({ "tools": tools }));
            }
            "tools/call" => {
                append("calls");
                thread::spawn(move || call(&request));
                wait_while("stall");
            }
            "ping" if Path::new("answer_pings").exists() => reply(&request, json!({})),
            "ping" => append("pings"),
            "notifications/cancelled" => append("cancellations"),
            _ => {}
        }
    }
    if Path::new("reached_before").exists() {
        append("ended");
    }
    process::exit(0);
}
