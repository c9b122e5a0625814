//! The same through rig's own OpenAI client, with scripted HTTP responses.

use rig_core::{
    providers::openai::OpenAIConfig,
    test_utils::{MockHttpResponse, MockStreamingClient, SequencedHttpClient},
};
use serde_json::{Value, json};
use tower_harness::rig::Model;

use crate::{
    script::Way,
    shop::{Shop, order},
};

fn config() -> OpenAIConfig {
    OpenAIConfig::new("key").with_base_url("http://127.0.0.1/v1")
}

fn reply(finish: &str, message: &Value) -> MockHttpResponse {
    let body = json!({
        "id": "chatcmpl-1",
        "model": "gpt-4o",
        "choices": [{"index": 0, "finish_reason": finish, "message": message}],
        "usage": {"prompt_tokens": 70, "completion_tokens": 30, "total_tokens": 100},
    });
    MockHttpResponse::success(body.to_string())
}

fn refund(finish: &str, arguments: &str) -> MockHttpResponse {
    let function = json!({"name": "refund", "arguments": arguments});
    let call = json!({"id": "call_1", "type": "function", "function": function});
    reply(finish, &json!({"role": "assistant", "tool_calls": [call]}))
}

#[tokio::test(start_paused = true)]
async fn a_cut_call_and_a_rounded_number_are_refused_and_the_catalogs_price_is_charged() {
    let http = SequencedHttpClient::new([
        refund("length", r#"{"order": 7}"#),
        refund("tool_calls", r#"{"order": 123456789012345678901234567890}"#),
        refund("tool_calls", r#"{"order": 78}"#),
        reply("stop", &json!({"role": "assistant", "content": "Done."})),
    ]);
    let model = config().connect(http.clone()).chat("gpt-4o");
    let shop = Shop::default();
    let run = shop.run("run.max_cost = 1.0").await;
    let agent = Model::new(model).agent(&run).unwrap().build();
    assert_eq!(agent.prompt("Refund.").await.unwrap().output(), "Done.");
    assert_eq!(shop.books(), [("run".to_owned(), order(78))]);

    let second: Value = serde_json::from_slice(&http.requests()[1].body).unwrap();
    assert!(
        second["messages"].to_string().contains("was cut off"),
        "{second}"
    );
    let report = run.finish().await;
    assert!(report.tokens == 400 && report.cost > 0.0, "{report}");
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_breaks_off_runs_no_call_and_is_charged_at_the_catalogs_price() {
    for arguments in ["", r#"{"order": 7"#, r#"{"order": 7}"#] {
        for ending in ["", "data: [DONE]\n\n"] {
            let function = json!({"name": "refund", "arguments": arguments});
            let call =
                json!({"index": 0, "id": "call_1", "type": "function", "function": function});
            let choice = json!({"index": 0, "delta": {"role": "assistant", "tool_calls": [call]}});
            let chunk = json!({"id": "chatcmpl-1", "model": "gpt-4o", "choices": [choice]});
            let sse_bytes = format!("data: {chunk}\n\n{ending}").into();
            let model = config()
                .connect(MockStreamingClient { sse_bytes })
                .chat("gpt-4o");
            let shop = Shop::default();
            let run = shop.run("run.max_cost = 1.0").await;
            let agent = Model::new(model).agent(&run).unwrap().build();
            Way::Streamed
                .ask(agent.prompt("Refund."))
                .await
                .unwrap_err();
            assert_eq!(shop.books(), []);
            let report = run.finish().await;
            assert!(
                report.tokens > 0 && report.cost > 0.0,
                "{arguments} {ending}: {report}"
            );
        }
    }
}
