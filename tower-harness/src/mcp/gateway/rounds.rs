//! Input-required round trips, for a client that knows nothing of them.

use std::time::Duration;

use rmcp::{
    ErrorData,
    model::{InputRequiredResult, InputResponses, ServerResult},
};

use crate::mcp::upstream::Route;

const MAX_ROUNDS: usize = 10;
/// The pause before a round that carries only the server's state.
const PAUSE: Duration = Duration::from_millis(250);

/// What a request brings back from the round before.
#[derive(Clone, Default)]
pub(super) struct RoundInput {
    pub(super) responses: Option<InputResponses>,
    pub(super) state: Option<String>,
}

/// Repeats `round` until it has a result, and puts its questions to the client as requests.
pub(super) async fn complete<F>(
    route: &Route,
    mut round: impl FnMut(RoundInput) -> F,
) -> Result<ServerResult, ErrorData>
where
    F: Future<Output = Result<ServerResult, ErrorData>>,
{
    let mut input = RoundInput::default();
    for _ in 0..MAX_ROUNDS {
        match round(input).await? {
            ServerResult::InputRequiredResult(asked) => input = gather(route, asked).await?,
            result => return Ok(result),
        }
    }
    let message = format!("the server still wants input after {MAX_ROUNDS} rounds");
    Err(ErrorData::internal_error(message, None))
}

async fn gather(route: &Route, asked: InputRequiredResult) -> Result<RoundInput, ErrorData> {
    let mut responses = InputResponses::new();
    for (key, request) in asked.input_requests.into_iter().flatten() {
        responses.insert(key, route.ask(request).await?);
    }
    if responses.is_empty() {
        tokio::time::sleep(PAUSE).await;
    }
    Ok(RoundInput {
        responses: Some(responses).filter(|responses| !responses.is_empty()),
        state: asked.request_state,
    })
}
