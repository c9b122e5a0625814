//! Puts the token on each request to a server, and answers a 401.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use futures_util::stream::BoxStream;
use http::{HeaderName, HeaderValue, header::AUTHORIZATION};
use rmcp::{
    model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage},
    transport::{
        auth::WWWAuthenticateParams,
        streamable_http_client::{
            SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
        },
    },
};
use sse_stream::Sse;
use tokio::time::timeout;

use super::Tokens;
use crate::Failure;

/// How long a refused call waits to learn whether a person is needed. If its own time ran out
/// meanwhile, a write would be in doubt.
const VERDICT_TIME: Duration = Duration::from_secs(2);

type Error = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub(in crate::mcp) struct Authorized<C> {
    pub(in crate::mcp) inner: C,
    /// `None` if the policy's `headers` say who calls.
    pub(in crate::mcp) tokens: Option<Arc<Tokens>>,
}

impl<C> Authorized<C> {
    /// For what is safe to repeat. After a 401 it is sent once more, with a new token.
    async fn repeatable<T, F>(
        &self,
        headers: Headers,
        send: impl Fn(Headers) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let Some(tokens) = &self.tokens else {
            return send(headers).await;
        };
        tokens.ready().await.map_err(carry)?;
        for _ in 0..2 {
            let token = tokens.current();
            match send(with_token(headers.clone(), &token)).await {
                Err(error) if is_401(&error) => {}
                answer => return answer.map_err(|error| explain(tokens, error)),
            }
            tokens.replace(token).await.map_err(carry)?;
        }
        Err(carry(
            tokens
                .account
                .unauthorized("it answered 401 to a new token"),
        ))
    }
}

impl<C> StreamableHttpClient for Authorized<C>
where
    C: StreamableHttpClient<Error = reqwest::Error> + Sync,
{
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let post = |message, headers| {
            (self.inner).post_message(uri.clone(), message, session.clone(), None, headers)
        };
        let Some(tokens) = self.tokens.as_ref().filter(|_| is_call(&message)) else {
            return match self.tokens {
                Some(_) => {
                    self.repeatable(headers, |it| post(message.clone(), it))
                        .await
                }
                None => post(message, headers).await,
            };
        };
        // A call counts as sent by now, so it has waited for its token before, and waits for none
        // here. Only the harness may send it again.
        let token = tokens.current();
        match post(message, with_token(headers, &token)).await {
            Ok(answer) => {
                tokens.accepted();
                return Ok(answer);
            }
            Err(error) if is_401(&error) => {}
            Err(error) => return Err(explain(tokens, error)),
        }
        Err(carry(
            match timeout(VERDICT_TIME, tokens.replace(token)).await {
                Ok(Err(failure)) => failure,
                _ => tokens.account.renewed(),
            },
        ))
    }

    /// A session ends as the gateway exits, which is no time to begin a refresh.
    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        let token = self.tokens.as_ref().and_then(|tokens| tokens.current());
        let headers = with_token(headers, &token);
        self.inner.delete_session(uri, session, None, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, Error> {
        let get = |headers| {
            (self.inner).get_stream(
                uri.clone(),
                session.clone(),
                last_event.clone(),
                None,
                headers,
            )
        };
        self.repeatable(headers, get).await
    }
}

/// A method that the protocol does not name may have an effect too.
fn is_call(message: &ClientJsonRpcMessage) -> bool {
    let JsonRpcMessage::Request(sent) = message else {
        return false;
    };
    matches!(
        sent.request,
        ClientRequest::CallToolRequest(_) | ClientRequest::CustomRequest(_)
    )
}

fn with_token(mut headers: Headers, token: &Option<HeaderValue>) -> Headers {
    headers.extend(token.clone().map(|token| (AUTHORIZATION, token)));
    headers
}

fn is_401(error: &Error) -> bool {
    match error {
        Error::AuthRequired(_) => true,
        Error::HttpStatus(error) => error.status == 401,
        _ => false,
    }
}

/// Says which scope is missing, if that is why the server refused.
fn explain(tokens: &Tokens, error: Error) -> Error {
    let Error::InsufficientScope(refusal) = &error else {
        return error;
    };
    let account = &tokens.account;
    let challenge = WWWAuthenticateParams::parse(&refusal.www_authenticate_header, &account.url);
    match challenge.is_insufficient_scope() {
        true => carry(account.forbidden(&challenge.scope.unwrap_or_default())),
        false => error,
    }
}

/// Takes a failure through rmcp, to `fault::of_transport`.
fn carry(failure: Failure) -> Error {
    Error::Io(io::Error::other(failure))
}
