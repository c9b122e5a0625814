//! Streams through rig's own Anthropic client, with scripted HTTP responses.

use rig_core::{providers::anthropic::AnthropicConfig, test_utils::MockStreamingClient};
use serde_json::json;
use tower_harness::rig::Model;

use crate::{script::Way, shop::Shop};

#[tokio::test(start_paused = true)]
async fn no_call_runs_from_a_stream_that_is_cut_before_the_model_stops() {
    let usage = json!({"input_tokens": 70, "output_tokens": 1});
    let message = json!({"id": "msg_1", "role": "assistant", "model": "claude-sonnet-4-5", "content": [], "usage": usage});
    let block = json!({"type": "tool_use", "id": "toolu_1", "name": "refund", "input": {}});
    let delta = json!({"type": "input_json_delta", "partial_json": r#"{"order": 7}"#});
    let events = [
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 30}}),
        json!({"type": "message_stop"}),
    ];
    let events =
        events.map(|it| format!("event: {}\ndata: {it}\n\n", it["type"].as_str().unwrap()));
    for (sent, refunds) in [(2, 0), (3, 0), (4, 0), (6, 1)] {
        let sse_bytes = events[..sent].concat().into();
        let config = AnthropicConfig::new("key").with_base_url("http://127.0.0.1");
        let client = config.connect(MockStreamingClient { sse_bytes });
        let shop = Shop::default();
        let run = shop.run("run.max_cost = 1.0").await;
        let agent = Model::new(client.completion("claude-sonnet-4-5"))
            .agent(&run)
            .unwrap();
        let prompt = agent.max_tokens(100).build().prompt("Refund.").max_turns(1);
        let error = Way::Streamed.ask(prompt).await.unwrap_err();
        assert_eq!(shop.books().len(), refunds, "{sent}: {error}");
        assert!(run.finish().await.cost > 0.0, "{sent}: {error}");
    }
}
