//! Asks the client's user about a `Confirm`.

use std::sync::Arc;

use rmcp::model::{
    ElicitRequest, ElicitRequestParams, ElicitationSchema, InputRequest, InputRequiredResult,
};
use serde_json::Value;
use tower_approval::{Answer, Request};
use tower_classify::Fingerprint;

use super::rounds::RoundInput;
use crate::{
    Failure,
    mcp::{tool_result::UnsuccessfulAnswer, upstream::Origin},
};

const STATE_PREFIX: &str = "tower-harness/confirm/";
const KEY: &str = "confirm";

#[derive(Clone)]
pub(super) enum Confirmer {
    /// Sends the client a request, while the call waits.
    Elicit(Arc<Origin>),
    /// Ends the call with the question. It holds what the client sent back, if anything.
    RoundTrip(RoundInput),
}

impl Confirmer {
    /// Takes an answer to the gateway's own question out of `input`, which the server must not see.
    pub(super) fn round_trip(input: &mut RoundInput) -> Self {
        let is_own = input
            .state
            .as_ref()
            .is_some_and(|it| it.starts_with(STATE_PREFIX));
        Self::RoundTrip(if is_own {
            std::mem::take(input)
        } else {
            RoundInput::default()
        })
    }

    pub(super) async fn ask(self, request: Request) -> Result<Answer, Failure> {
        let response = match self {
            Self::Elicit(origin) => origin.route.ask(question(&request)).await.ok(),
            Self::RoundTrip(input) => {
                // It names this request, and so its caller, run and arguments, at any gateway. The
                // id alone would not do, since `APPROVAL_PENDING` shows it to the model.
                let secret = Fingerprint::of(&(request.id, request.requested_at))?;
                let state = format!("{STATE_PREFIX}{secret}");
                let was_asked = input.state.as_ref() == Some(&state);
                let response = input.responses.and_then(|mut it| it.remove(KEY));
                let response = response.filter(|_| was_asked).ok_or_else(|| {
                    let requests = [(KEY.to_owned(), question(&request))].into();
                    let asked = InputRequiredResult::new(Some(requests), Some(state));
                    UnsuccessfulAnswer::InputRequired(asked).into_failure()
                });
                Some(response?)
            }
        };
        let by = match &request.caller {
            Some(caller) => format!("the user of MCP client {caller}"),
            None => "the user of the MCP client".to_owned(),
        };
        let confirmed = response.as_ref().and_then(is_yes);
        tracing::debug!(?confirmed, "asked the client's user to confirm a call");
        match confirmed {
            Some(true) => Ok(Answer::Yes { by }),
            Some(false) => Ok(Answer::No {
                by,
                reason: String::new(),
            }),
            None => Err(Failure::retryable("the user did not answer")),
        }
    }
}

/// `None` if the user dismissed the question, which is no denial.
fn is_yes(response: &Value) -> Option<bool> {
    match (response["action"].as_str()?, &response["content"][KEY]) {
        ("accept", Value::Null | Value::Bool(true)) => Some(true),
        ("accept", Value::Bool(false)) | ("decline", _) => Some(false),
        _ => None,
    }
}

/// The form has a field, because some clients accept an empty one without showing it.
fn question(request: &Request) -> InputRequest {
    let mut message = format!("Allow this call to `{}`? {}", request.tool, request.summary);
    if request.is_summary_cut() {
        // A yes covers all of the arguments, so the person is shown all.
        message += &format!("\nIn full: {}", request.arguments);
    }
    if let Some(notice) = &request.notice {
        // It comes first, since a client may cut a long question short.
        message = format!("{notice}\n{message}");
    }
    let form = ElicitationSchema::builder()
        .optional_bool_with(KEY, |field| field.title("Go ahead").with_default(true))
        .build_unchecked();
    InputRequest::Elicitation(ElicitRequest::new(
        ElicitRequestParams::FormElicitationParams {
            meta: None,
            message,
            requested_schema: form,
        },
    ))
}
