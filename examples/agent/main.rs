//! An agent loop for any OpenAI-compatible URL. Without one, it talks to a scripted local model.
//!
//! ```sh
//! cargo run --example agent
//! cargo run --example agent -- --url http://localhost:8080/v1 --model NAME "Where is order 7?"
//! ```

mod client;
mod scripted;
mod shop;

use std::time::Duration;

use clap::Parser;
use serde_json::json;
use tower_harness::{
    Policy,
    format::{Codec, Format},
    model::Model,
};

const INSTRUCTIONS: &str = "You work at a shop's help desk. Use the tools, then answer briefly.";

#[derive(Parser)]
struct Options {
    /// The API's base, such as https://api.openai.com/v1
    #[arg(long)]
    url: Option<String>,
    /// The model's name
    #[arg(long, default_value = "scripted")]
    model: String,
    /// The environment variable that holds the API key
    #[arg(long, requires = "url")]
    key_env: Option<String>,
    /// The seconds that one reply may take. A model on a CPU can need more
    #[arg(long, default_value_t = 120)]
    timeout: u32,
    #[arg(default_value = "Order 7 arrived broken. Please refund all of it.")]
    task: String,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let url = match options.url {
        Some(url) => url,
        None => examples::loopback::serve(scripted::model()).await?,
    };
    let key = options.key_env.map(std::env::var).transpose()?;

    let mut policy = Policy::new();
    policy.model.timeout = Duration::from_secs(options.timeout.into());
    policy.run.deadline = policy.model.timeout * 5;
    let harness = shop::harness(policy).await?;
    let codec = Codec::new(Format::ChatCompletions, &harness.definitions())?;
    let client = client::chat_completions(&url, key, &options.model, codec.clone())?;
    let model = Model::new(options.model, client);

    let run = harness.run("ticket-1")?;
    let mut messages = vec![
        json!({"role": "system", "content": INSTRUCTIONS}),
        codec.write_user(&options.task),
    ];
    // The run's budgets and its loop guard bound this: a stopped run gets one last turn at most.
    let answer = loop {
        let reply = match model.call(&run, messages.clone()).await {
            Ok(turn) if turn.reply.is_final() => break Ok(turn.reply),
            Ok(turn) => turn.reply,
            Err(failure) => break Err(failure),
        };
        let calls = reply.calls();
        let results = run.call_all(calls.clone()).await;
        for (call, result) in calls.iter().zip(&results) {
            let arguments = call.arguments_text().unwrap_or_default();
            show(&format!("{}({arguments})", call.name()));
            show(&format!("  -> {}", result.text()));
        }
        messages.extend(reply.messages);
        messages.extend(codec.write_results(&results));
    };

    println!("{}", run.finish().await);
    let answer = answer?;
    show(&format!("Answer ({:?}): {}", answer.finish, answer.text));
    Ok(())
}

/// A model's text must not drive the terminal.
fn show(line: &str) {
    println!("{}", line.replace(char::is_control, " "));
}
