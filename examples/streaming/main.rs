//! An agent that shows its replies as they are written. Its scripted model drops the connection in
//! the middle of a reply, after a call that looks whole and has the wrong amount.
//!
//! ```sh
//! cargo run --example streaming
//! ```
//!
//! The lines between `glue` and `end of glue` are what it takes to guard the streams of a harness's
//! agent. The rest is what any agent has: its tools, its request, its loop and its display.

mod scripted;

use std::io::{Write, stdout};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tower::ServiceBuilder;
use tower_classify::ClassifyLayer;
use tower_harness::{
    Harness, Tool, ToolError,
    format::{Codec, Format},
    model::{Delta, Model},
};

const POLICY: &str = r#"
store.url = "memory:"
run.max_tokens = 20000
tools.issue_refund = { effect = "write", risk = "auto", identity = ["order"] }
"#;

#[derive(Deserialize, JsonSchema)]
struct Refund {
    order: u64,
    cents: u32,
}

async fn issue_refund(Refund { order, cents }: Refund) -> Result<&'static str, ToolError> {
    println!("[shop] refunded {cents} cents on order {order}");
    Ok("refunded")
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = examples::loopback::serve(scripted::model()).await?;
    let client = examples::loopback::reqwest_builder().build()?;
    let harness = Harness::builder(POLICY.parse()?)
        .tool(Tool::new("issue_refund", "Refunds an order.", issue_refund))
        .build()
        .await?;

    // glue
    let codec = Codec::new(Format::ChatCompletions, &harness.definitions())?;
    // end of glue
    let (builder, tools) = (client.clone(), codec.tools().clone());
    let request = move |messages: Vec<Value>| {
        let body = json!({
            "model": "scripted",
            "messages": messages,
            "tools": tools,
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        builder
            .post(format!("{url}/chat/completions"))
            .json(&body)
            .build()
    };

    // glue
    let service = ServiceBuilder::new()
        .filter(request)
        .map_response(reqwest::Response::bytes_stream)
        .layer(ClassifyLayer::http())
        .service(client);
    let model = Model::streaming("scripted", codec.clone(), service);
    let run = harness.run("ticket-1")?;
    // end of glue

    let mut messages = vec![codec.write_user("Order 7 arrived broken. Please refund its $25.")];
    loop {
        // glue
        let mut stream = model.stream(&run, messages.clone());
        while let Some(delta) = stream.next().await {
            show(delta)?;
        }
        let reply = stream.turn().await?.reply;
        // end of glue
        println!();
        if reply.is_final() {
            break;
        }
        let results = run.call_all(reply.calls()).await;
        messages.extend(reply.messages);
        messages.extend(codec.write_results(&results));
    }
    println!("{}", run.finish().await);
    Ok(())
}

fn show(delta: Delta) -> std::io::Result<()> {
    let text = match delta {
        Delta::Text(text) | Delta::Arguments { text, .. } => text,
        Delta::Call { name, .. } => format!(" {name} "),
        // A page would clear the message here.
        Delta::Restart { .. } => return writeln!(stdout(), " [discarded]"),
        _ => return Ok(()),
    };
    // A model's text must not drive the terminal.
    print!("{}", text.replace(char::is_control, " "));
    stdout().flush()
}
