use rmcp::{Peer, RoleClient, model::CallToolRequestParams};
use serde_json::Value;
use tower::service_fn;

use super::{definition, fault, pages, tool_result};
use crate::{Failure, Invocation, Tool};

/// The tools of the server that `peer` is connected to, for a harness.
///
/// A tool's value is its structured content, or else its text (parsed, if that is a JSON object), or
/// else its blocks of content. Its schemas are enforced as
/// [foreign](crate::ToolDefinition::is_foreign) ones, and a call that is given up is
/// cancelled at the server. Where text is parsed, a number that would be rounded becomes a string.
///
/// By default rmcp's HTTP transport sends a request again after a 404 or a redirect. For a server with
/// writes, turn off `reinit_on_expired_session`, and give it a client that follows no redirects.
///
/// ```no_run
/// use rmcp::{ServiceExt, transport::TokioChildProcess};
/// use tower_harness::{Harness, Policy, mcp};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let shop = TokioChildProcess::new(tokio::process::Command::new("./shop"))?;
/// let client = ().serve(shop).await?;
/// let harness = Harness::builder(Policy::from_file("harness.toml")?)
///     .tools(mcp::tools(client.peer()).await?)
///     .build()
///     .await?;
/// # Ok(()) }
/// ```
pub async fn tools(peer: &Peer<RoleClient>) -> Result<Vec<Tool>, Failure> {
    let listed = pages::all_tools(peer).await;
    let adapt = |tool: rmcp::model::Tool| {
        let mut definition = definition(tool.name.to_string(), &tool);
        definition.result = tool
            .output_schema
            .map(|schema| Value::Object((*schema).clone()));
        let peer = peer.clone();
        let service = service_fn(move |invocation| call(peer.clone(), invocation));
        Tool::from_service(definition, service).trust_classes()
    };
    Ok(listed
        .map_err(fault::of_request)?
        .into_iter()
        .map(adapt)
        .collect())
}

async fn call(peer: Peer<RoleClient>, invocation: Invocation) -> Result<Value, Failure> {
    if peer.is_transport_closed() {
        return Err(Failure::retryable("the connection to the server is closed"));
    }
    let mut params = CallToolRequestParams::new(invocation.name().to_owned());
    params.arguments = invocation.arguments().as_object().cloned();
    let answer = peer
        .call_tool_once(params)
        .await
        .map_err(|error| match error {
            rmcp::ServiceError::TransportSend(error) => fault::of_foreign_transport(error),
            error => fault::of_request(error),
        })?;
    let result = tool_result::to_value(&tool_result::success(answer.into())?)?;
    Ok(tool_result::payload(&result).into_owned())
}
