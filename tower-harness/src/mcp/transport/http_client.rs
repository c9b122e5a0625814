//! The HTTP client under rmcp's transport to a server.
//!
//! rmcp's own parses a JSON answer before anyone can mend it, and skips an event that it cannot parse.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt, future,
    stream::{self, BoxStream},
};
use http::{
    HeaderName, HeaderValue, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
};
use reqwest::Response;
use rmcp::{
    ErrorData, RoleClient,
    model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::streamable_http_client::{
        AuthRequiredError, HttpStatusError, InsufficientScopeError, SseError, StreamableHttpClient,
        StreamableHttpError, StreamableHttpPostResponse,
    },
};
use sse_stream::{Sse, SseStream};
use tracing::{Instrument, Span};

use super::{
    ANSWER_TOO_LONG, ANSWER_UNREADABLE, MAX_MESSAGE_BYTES,
    incoming::{self, Incoming},
};

const SESSION_ID: &str = "mcp-session-id";

type Error = StreamableHttpError<reqwest::Error>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub(in crate::mcp) struct HttpClient {
    pub(in crate::mcp) inner: reqwest::Client,
    /// Names the server in the log.
    pub(in crate::mcp) span: Span,
}

impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let JsonRpcMessage::Request(request) = &message else {
            return self
                .inner
                .post_message(uri, message, session, token, headers)
                .await;
        };
        let mut post = self
            .inner
            .post(&*uri)
            .header(ACCEPT, "text/event-stream, application/json");
        for (name, value) in headers {
            if ["accept", SESSION_ID, "last-event-id"].contains(&name.as_str()) {
                return Err(Error::ReservedHeaderConflict(name.to_string()));
            }
            post = post.header(name, value);
        }
        if let Some(session) = &session {
            post = post.header(SESSION_ID, &**session);
        }
        let response = post.json(&message).send().await?;
        if session.is_some() && response.status() == StatusCode::NOT_FOUND {
            return Err(Error::SessionExpired);
        }
        answer(response, request.id.clone())
            .instrument(self.span.clone())
            .await
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        self.inner
            .delete_session(uri, session, token, headers)
            .await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Events, Error> {
        let events = self
            .inner
            .get_stream(uri, session, last_event, token, headers)
            .await?;
        let span = self.span.clone();
        Ok(events
            .map_ok(move |event| span.in_scope(|| mended(event)))
            .boxed())
    }
}

async fn answer(response: Response, id: RequestId) -> Result<StreamableHttpPostResponse, Error> {
    let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
    let (status, session) = (response.status(), header(SESSION_ID));
    let kind = header(CONTENT_TYPE.as_str());
    let is = |wanted: &str| {
        let essence = kind.as_deref().and_then(|kind| kind.split(';').next());
        essence.is_some_and(|it| it.trim().eq_ignore_ascii_case(wanted))
    };
    let refusal = HttpStatusError::new(status.as_u16(), header(RETRY_AFTER.as_str()));
    match (status.as_u16(), header(WWW_AUTHENTICATE.as_str())) {
        (202 | 204, _) => Ok(StreamableHttpPostResponse::Accepted),
        (401, Some(challenge)) => Err(Error::AuthRequired(AuthRequiredError::new(challenge))),
        (403, Some(challenge)) => Err(Error::InsufficientScope(InsufficientScopeError::new(
            challenge, None,
        ))),
        (401 | 403 | 429, _) => Err(refusal.into()),
        (200..300, _) if is("text/event-stream") => Ok(StreamableHttpPostResponse::Sse(
            events(response, id),
            session,
        )),
        (200..300, _) if is("application/json") => {
            let message = read(whole(response).await?);
            let message = message.unwrap_or_else(|| failed(id, ANSWER_UNREADABLE));
            Ok(StreamableHttpPostResponse::Json(message, session))
        }
        (200..300, _) => Err(Error::UnexpectedContentType(kind)),
        _ if is("application/json") => {
            let body = whole(response).await.unwrap_or_default();
            match read(body) {
                Some(error @ JsonRpcMessage::Error(_)) => {
                    Ok(StreamableHttpPostResponse::Json(error, session))
                }
                _ => Err(refusal.into()),
            }
        }
        _ => Err(refusal.into()),
    }
}

async fn whole(mut response: Response) -> Result<Bytes, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
            return Err(Error::ResponseBodyTooLarge {
                max_size: MAX_MESSAGE_BYTES,
            });
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.into())
}

/// The events of the answer to the request `id`. One past the limit ends them, and fails it.
fn events(response: Response, id: RequestId) -> Events {
    let (unparsed, span) = (Arc::new(AtomicUsize::new(0)), Span::current());
    let (counted, reset) = (unparsed.clone(), unparsed.clone());
    let chunks = response.bytes_stream().try_take_while(move |chunk| {
        future::ok(counted.fetch_add(chunk.len(), Relaxed) + chunk.len() <= MAX_MESSAGE_BYTES)
    });
    let events = SseStream::from_bytes_stream(chunks).map_ok(move |event| {
        reset.store(0, Relaxed);
        span.in_scope(|| mended(event))
    });
    let too_long = stream::iter([id]).filter_map(move |id| {
        let is_over = unparsed.load(Relaxed) > MAX_MESSAGE_BYTES;
        let data = serde_json::to_string(&failed(id, ANSWER_TOO_LONG)).ok();
        future::ready(is_over.then(|| {
            Ok(Sse {
                data,
                ..Sse::default()
            })
        }))
    });
    events.chain(too_long).boxed()
}

/// The event, with a message that rmcp can parse or with none.
fn mended(mut event: Sse) -> Sse {
    let message = event.data.take().and_then(|data| read(data.into()));
    event.data = message.and_then(|message| serde_json::to_string(&message).ok());
    event
}

fn read(text: Bytes) -> Option<ServerJsonRpcMessage> {
    match incoming::parse::<RoleClient>(text) {
        Incoming::Deliver(message) => Some(message),
        Incoming::Refuse(..) | Incoming::Skip => None,
    }
}

fn failed(id: RequestId, cause: &'static str) -> ServerJsonRpcMessage {
    JsonRpcMessage::error(ErrorData::internal_error(cause, None), Some(id))
}
