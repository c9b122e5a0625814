use std::{error::Error, time::Duration};

use serde_json::{Value, json};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_classify::{Class, Code, Failure};
use tower_schema::{ArgumentsLayer, Invalid, ResultLayer, Schema};

fn integer() -> Schema {
    Schema::of::<u64>().unwrap()
}

async fn echo<T>(request: T) -> Result<T, Failure> {
    Ok(request)
}

#[tokio::test(start_paused = true)]
async fn bad_arguments_reach_no_tool_and_hold_no_capacity() {
    let mut tool = ServiceBuilder::new()
        .layer(ArgumentsLayer::new(integer(), |value: &Value| value))
        .concurrency_limit(1)
        .service_fn(|value: Value| echo(value.as_u64().expect("only integers get here")));
    let failure = tool
        .ready()
        .await
        .unwrap()
        .call(json!("5"))
        .await
        .unwrap_err();
    assert_eq!(failure.code(), Code::InvalidArguments);
    assert!(failure.source().unwrap().is::<Invalid>());
    let next = tokio::time::timeout(Duration::from_secs(1), tool.clone().oneshot(json!(5)));
    assert_eq!(next.await.unwrap().unwrap(), 5);
}

#[tokio::test]
async fn a_gate_below_sees_the_coerced_amount() {
    let gate = service_fn(|amount: Value| echo(amount.as_u64() > Some(100)));
    let layer = ArgumentsLayer::new(integer(), |value: &Value| value)
        .coerce(|request, coerced| *request = coerced);
    assert!(layer.layer(gate).oneshot(json!("500")).await.unwrap());
}

#[tokio::test]
async fn a_login_page_for_a_result_is_ambiguous() {
    let tool = ResultLayer::new(integer(), |value: &Value| value).layer(service_fn(echo));
    assert_eq!(tool.clone().oneshot(json!(1)).await.unwrap(), 1);
    let failure = tool.oneshot(json!("<html>Sign in")).await.unwrap_err();
    assert_eq!(failure.code(), Code::InvalidResult);
    assert_eq!(failure.class(), Class::Ambiguous);
}

#[tokio::test]
async fn errors_and_responses_without_a_result_pass_unchecked() {
    let layer = ResultLayer::optional(integer(), Option::<Value>::as_ref);
    assert!(layer.layer(service_fn(echo)).oneshot(None).await.is_ok());
    let reporting = service_fn(|()| async { Err(Failure::new(Code::ToolError, "no seat")) });
    let failure = layer.layer(reporting).oneshot(()).await.unwrap_err();
    assert_eq!(failure.message(), "no seat");
}

#[tokio::test]
async fn typed_requests_and_responses_are_checked_as_they_serialize() {
    let tool = ServiceBuilder::new()
        .layer(ArgumentsLayer::serialized(integer()))
        .layer(ResultLayer::serialized(integer()))
        .service_fn(|n: i32| echo(n - 1));
    let code = async |n| tool.clone().oneshot(n).await.map_err(|f| f.code());
    assert_eq!(code(1).await, Ok(0));
    assert_eq!(code(0).await, Err(Code::InvalidResult));
    assert_eq!(code(-1).await, Err(Code::InvalidArguments));
}
