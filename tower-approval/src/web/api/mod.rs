//! The JSON API, under `api/`.

mod doubts;
mod requests;

pub use self::requests::describe;
use axum::{
    Router,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{any, get, post},
};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Value, json};
use tower_state_store::records::MAX_PAGE;

use super::{editor::check_numbers, view::Problem};

pub(super) const PREFIX: &str = "/api/";

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let missing = async || Refusal::from(Problem::new(StatusCode::NOT_FOUND, "no such route"));
    Router::new()
        .route("/api/requests", get(requests::queue))
        .route("/api/decisions", get(requests::history))
        .route("/api/requests/{id}", get(requests::one))
        .route("/api/requests/{id}/approve", post(requests::approve))
        .route("/api/requests/{id}/deny", post(requests::deny))
        .route("/api/doubts", get(doubts::list))
        .route("/api/settlements", get(doubts::history))
        .route("/api/doubts/settle", post(doubts::settle_several))
        .route("/api/doubts/{id}", get(doubts::one))
        .route("/api/doubts/{id}/settle", post(doubts::settle))
        .route("/api/doubts/{id}/resend", post(doubts::resend))
        .route("/api/{*rest}", any(missing))
}

type Answer = Result<Json, Refusal>;

struct Json(Value);

impl IntoResponse for Json {
    fn into_response(self) -> Response {
        let kind = [(header::CONTENT_TYPE, "application/json")];
        (kind, self.0.to_string()).into_response()
    }
}

/// An error, as problem details (RFC 9457).
pub(super) struct Refusal {
    status: StatusCode,
    body: Value,
}

impl Refusal {
    fn with(mut self, name: &str, value: Value) -> Self {
        self.body[name] = value;
        self
    }
}

impl<E: Into<Problem>> From<E> for Refusal {
    fn from(error: E) -> Self {
        let Problem { status, message } = error.into();
        let title = status.canonical_reason();
        let body = json!({ "status": status.as_u16(), "title": title, "detail": message });
        Self { status, body }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let kind = [(header::CONTENT_TYPE, "application/problem+json")];
        (self.status, kind, self.body.to_string()).into_response()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Paging {
    after: Option<String>,
    limit: Option<String>,
}

impl Paging {
    fn token<T: std::str::FromStr>(&self) -> Result<Option<T>, T::Err> {
        self.after.as_deref().map(str::parse).transpose()
    }

    fn limit(&self) -> Result<usize, Problem> {
        let limit = self.limit.as_deref().unwrap_or("100").parse().ok();
        (limit.filter(|limit| (1..=MAX_PAGE).contains(limit))).ok_or_else(|| {
            let why = format_args!("`limit` must be from 1 to {MAX_PAGE}");
            Problem::new(StatusCode::BAD_REQUEST, why)
        })
    }
}

/// Reads a request's body. Each type refuses unknown members, so that a misspelt edit never approves
/// the original.
fn read<T: DeserializeOwned>(body: &str) -> Result<T, Problem> {
    let body = Some(body.trim()).filter(|it| !it.is_empty());
    let body = body.unwrap_or("{}");
    let read = match body.starts_with('{') {
        true => serde_json::from_str(body).map_err(|error| error.to_string()),
        false => Err("it must be a JSON object".into()),
    };
    let read = read.map_err(|why| {
        Problem::new(
            StatusCode::BAD_REQUEST,
            format_args!("the body is not valid: {why}"),
        )
    })?;
    check_numbers(body).map_err(Problem::invalid)?;
    Ok(read)
}

/// Keeps `null` apart from a missing member.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}
