use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_harness::{
    Code, Harness, Invocation, Policy, Tool, ToolCall, ToolError, policy::ToolPolicy,
};

use crate::shop::{Shop, code};

const SEARCH: &str =
    "[tools.search]\neffect = 'read'\nrisk = 'auto'\n[arguments]\nmax_bytes = 200\nmax_depth = 3";

#[tokio::test(start_paused = true)]
async fn a_call_that_cannot_run_says_why_and_uses_a_step() {
    let shop = Shop::default();
    let run = shop.run(SEARCH).await;
    let calls = [
        (
            ToolCall::from_text("search", r#"{"ids":[1,2"#),
            Code::InvalidArguments,
        ),
        (ToolCall::from_text("search", "[7]"), Code::InvalidArguments),
        (
            ToolCall::new("search", json!({ "order": "7" })),
            Code::InvalidArguments,
        ),
        (
            ToolCall::unusable("search", "the reply was cut off"),
            Code::InvalidArguments,
        ),
        (
            ToolCall::new("search", json!({ "reason": "x".repeat(200) })),
            Code::TooLarge,
        ),
        (
            ToolCall::from_text("search", " ".repeat(201)),
            Code::TooLarge,
        ),
        (
            ToolCall::new("search", json!({ "a": [[[]]] })),
            Code::TooLarge,
        ),
        (ToolCall::new("serch", json!({})), Code::UnknownTool),
    ];
    for (call, expected) in calls.clone() {
        assert_eq!(code(run.call(call).await), expected);
    }
    assert_eq!(shop.requests("search").len(), 0);
    assert_eq!(run.finish().await.steps as usize, calls.len());
}

#[tokio::test(start_paused = true)]
async fn no_arguments_are_an_empty_object() {
    let shop = Shop::default();
    let run = shop.run(SEARCH).await;
    run.call_all([
        ToolCall::from_text("search", ""),
        ToolCall::new("search", Value::Null),
    ])
    .await;
    assert_eq!(shop.requests("search"), [json!({}), json!({})]);
}

#[derive(Deserialize, JsonSchema)]
struct Greeting {
    name: String,
}

async fn greet(Greeting { name }: Greeting, call: Invocation) -> Result<String, ToolError> {
    let times: u8 = call
        .attachment::<&str>()
        .ok_or("password=hunter2")?
        .parse()?;
    Ok(format!(
        "{} greets {name} {times} times",
        call.caller().unwrap_or_default()
    ))
}

#[tokio::test(start_paused = true)]
async fn a_typed_tool_gets_its_context_and_leaks_no_error_text() {
    let harness = Harness::builder(Policy::new().tool("greet", ToolPolicy::read()))
        .tool(Tool::with_invocation("greet", "Greets.", greet))
        .build()
        .await
        .unwrap();
    assert_eq!(
        harness.definitions()[0].parameters["required"],
        json!(["name"])
    );

    let call = ToolCall::new("greet", json!({ "name": "b" })).by_caller("a");
    assert_eq!(
        harness
            .answer(call.clone().with_attachment("2"))
            .await
            .text(),
        "a greets b 2 times"
    );
    let text = harness.answer(call).await.text();
    assert!(
        text.starts_with("Error FAILED") && !text.contains("hunter2"),
        "{text}"
    );
}
