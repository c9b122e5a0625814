//! A harness tool that meets a common error, and passes it on with `?`.

use anyhow::Context;
use serde_json::{Value, json};
use tower::service_fn;
use tower_classify::BoxError;
use tower_harness::{
    Class, Code, Failure, Harness, Invocation, Policy, Tool, ToolCall, ToolDefinition, ToolError,
};

use super::{Effects, client};
use crate::http::upstream::{Upstream, answer, closed_port, status};

const READ: &str = "effect = 'read'";
const WRITE: &str = "effect = 'write'\nidentity = ['order']";

async fn harness<F>(rules: &str, tool: impl Fn() -> F + Clone + Send + Sync + 'static) -> Harness
where
    F: Future<Output = Result<Value, ToolError>> + Send + 'static,
{
    let policy = format!(
        "store.url = 'memory:'\n[tools.shop]\nrisk = 'auto'\nbreaker_failures = 2\n{rules}"
    );
    let schema = json!({ "type": "object", "properties": { "order": {} } });
    let definition = ToolDefinition::new("shop", "", schema);
    let tool = Tool::from_service(definition, service_fn(move |_: Invocation| tool()));
    let builder = Harness::builder(policy.parse::<Policy>().unwrap());
    builder.tool(tool).build().await.unwrap()
}

async fn call(harness: &Harness, order: u32) -> Result<(), (Code, Class)> {
    let result = harness.answer(ToolCall::new("shop", json!({ "order": order })));
    (result.await.outcome.map(drop)).map_err(|it| (it.code(), it.class()))
}

async fn fetch(url: String) -> reqwest::Result<Value> {
    client()
        .get(url)
        .send()
        .await?
        .error_for_status()?
        .json()
        .await
}

#[tokio::test]
async fn two_404s_are_not_found_and_open_no_circuit() {
    type Pass = fn(reqwest::Result<Value>) -> Result<Value, ToolError>;
    let ways: [Pass; 4] = [
        |result| Ok(result?),
        |result| Ok(result.map_err(anyhow::Error::from)?),
        |result| Ok(result.context("while looking it up")?),
        |result| {
            Ok(result
                .map_err(anyhow::Error::from)
                .map_err(BoxError::from)?)
        },
    ];
    for (rules, class) in [(READ, Class::Fatal), (WRITE, Class::Ambiguous)] {
        for pass in ways {
            let server = Upstream::start([status(404), status(404), answer(200, &[], "7")]).await;
            let url = server.url.clone();
            let tool = move || {
                let result = fetch(url.clone());
                async move { pass(result.await) }
            };
            let harness = harness(rules, tool).await;
            for order in [1, 2] {
                assert_eq!(call(&harness, order).await, Err((Code::NotFound, class)));
            }
            assert_eq!(call(&harness, 3).await, Ok(()));
            assert_eq!(server.requests().len(), 3);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_fatal_failure_stays_fatal_through_anyhow() {
    let runs = Effects::default();
    let books = runs.clone();
    let tool = move || {
        books.add();
        async { Ok(Err(Failure::fatal("no such order")).context("while looking it up")?) }
    };
    let failure = call(&harness(READ, tool).await, 1).await;
    assert_eq!(
        (failure, runs.count()),
        (Err((Code::Rejected, Class::Fatal)), 1)
    );
}

#[tokio::test]
async fn a_write_tools_sub_call_is_definite_only_if_it_is_the_only_request() {
    type Pass = fn(std::io::Error) -> ToolError;
    let (_held, dead) = closed_port();
    let ways: [(Pass, _, _); 3] = [
        (ToolError::from, Class::Ambiguous, 1),
        (ToolError::nothing_happened, Class::Retryable, 2),
        (
            |error| Failure::from(error).only_request().into(),
            Class::Retryable,
            2,
        ),
    ];
    for (pass, class, expected) in ways {
        let runs = Effects::default();
        let books = runs.clone();
        let tool = move || {
            books.add();
            async move {
                tokio::net::TcpStream::connect(dead).await.map_err(pass)?;
                Ok(json!(null))
            }
        };
        let harness = harness(&format!("{WRITE}\nmax_attempts = 2"), tool).await;
        assert_eq!(call(&harness, 1).await, Err((Code::Unavailable, class)));
        assert_eq!(runs.count(), expected);
    }
}
