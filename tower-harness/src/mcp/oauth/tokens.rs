//! Holds a server's current token, and decides when to get another.

use std::{sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use http::HeaderValue;
use parking_lot::Mutex;
use rmcp::transport::auth::AuthError;
use tokio::time::{Instant, timeout};
use tower_classify::warning::WarningLimit;

use super::{Account, grant::Token, refusal::Cause};
use crate::{Failure, policy::Grant};

/// How long a failure stands for the calls after it, so that they do not all ask again.
const PAUSE: Duration = Duration::from_secs(3);
const FINISH_TIME: Duration = Duration::from_secs(5);

type Renewal = Shared<BoxFuture<'static, Result<(), Failure>>>;

pub(in crate::mcp) struct Tokens {
    pub(super) account: Account,
    state: Mutex<State>,
    failures: WarningLimit,
}

#[derive(Default)]
struct State {
    token: Option<Token>,
    /// Nobody has signed in, and the server has not asked for it.
    is_anonymous: bool,
    /// The token that the next renewal must not take from the file.
    refused: Option<HeaderValue>,
    /// When the server last refused a token, unless it has taken a call since.
    refused_at: Option<Instant>,
    failure: Option<(Instant, Failure)>,
    renewal: Option<Renewal>,
}

impl Tokens {
    pub(in crate::mcp) fn new(account: Account) -> Arc<Self> {
        Arc::new(Self {
            account,
            state: Mutex::default(),
            failures: WarningLimit::per_minute(1),
        })
    }

    pub(super) fn current(&self) -> Option<HeaderValue> {
        Some(self.state.lock().token.as_ref()?.header.clone())
    }

    /// Waits until a request can be sent: with a usable token, or with none if nobody has signed in.
    pub(in crate::mcp) async fn ready(self: &Arc<Self>) -> Result<(), Failure> {
        let renewal = {
            let mut state = self.state.lock();
            if state.is_anonymous || state.token.as_ref().is_some_and(Token::is_fresh) {
                return Ok(());
            }
            let renewal = state
                .renewal
                .get_or_insert_with(|| self.begin_renewal())
                .clone();
            if state.has_usable_token() {
                return Ok(());
            }
            renewal
        };
        match renewal.await {
            Err(_) if self.state.lock().has_usable_token() => Ok(()),
            renewed => renewed,
        }
    }

    /// Gets another token, since the server answered 401 to a request that had `sent`.
    pub(super) async fn replace(
        self: &Arc<Self>,
        sent: Option<HeaderValue>,
    ) -> Result<(), Failure> {
        {
            let mut state = self.state.lock();
            // If not, the refusal of another request has come first.
            if state.token.as_ref().map(|it| &it.header) == sent.as_ref() {
                (state.token, state.is_anonymous) = (None, false);
                if sent.is_some() {
                    let earlier = state.refused_at.replace(Instant::now());
                    if earlier.is_some_and(|at| at.elapsed() < PAUSE) && state.pause().is_none() {
                        let failure = self.account.unauthorized("it answered 401 to a new token");
                        state.failure = Some((Instant::now(), failure));
                    }
                    state.refused = sent;
                }
            }
        }
        self.ready().await?;
        match self.state.lock().is_anonymous {
            true => Err(self.account.unauthorized("it answered 401")),
            false => Ok(()),
        }
    }

    /// The server has taken a call, so a later refusal says nothing against new tokens.
    pub(super) fn accepted(&self) {
        self.state.lock().refused_at = None;
    }

    /// Lets a refresh that is under way save its token, before the process ends.
    pub(in crate::mcp) async fn finish(&self) {
        let renewal = self.state.lock().renewal.clone();
        if let Some(renewal) = renewal {
            let _ = timeout(FINISH_TIME, renewal).await;
        }
    }

    /// In a task, since a refresh that was dropped halfway would lose a rotated token.
    fn begin_renewal(self: &Arc<Self>) -> Renewal {
        let tokens = self.clone();
        let task = tokio::spawn(async move {
            let renewed = tokens.renew().await;
            let mut state = tokens.state.lock();
            // A refused token gets another chance: one 401 may have been the server's own fault.
            (state.renewal, state.refused) = (None, None);
            renewed
        });
        let stopped = |_| Err(Failure::retryable("the gateway is shutting down"));
        let renewal = task.map(move |joined| joined.unwrap_or_else(stopped));
        renewal.boxed().shared()
    }

    async fn renew(&self) -> Result<(), Failure> {
        let account = &self.account;
        let token = match account.policy.grant {
            Grant::ClientCredentials => {
                self.ask(async { Ok(account.ask_as_client().await?) })
                    .await?
            }
            Grant::AuthorizationCode => {
                let failed = |Cause(cause)| account.unauthorized(cause);
                let (Some(file), Some(stored)) =
                    (&account.file, self.stored().await.map_err(failed)?)
                else {
                    let mut state = self.state.lock();
                    (state.token, state.is_anonymous) = (None, true);
                    return Ok(());
                };
                if self.state.lock().adopt(&stored) {
                    return Ok(());
                }
                self.ask(account.refresh(file, &stored)).await?
            }
        };
        self.state.lock().token = Some(token);
        Ok(())
    }

    /// The token in the file, where a person or another gateway may have put a new one.
    async fn stored(&self) -> Result<Option<Token>, Cause> {
        let Some(file) = &self.account.file else {
            return Ok(None);
        };
        let Some(sign_in) = file.read().await? else {
            return Ok(None);
        };
        let token = Token::of(&sign_in.credentials).ok_or(AuthError::AuthorizationRequired)?;
        Ok(Some(token))
    }

    /// Asks the authorisation server, unless that has just failed.
    async fn ask(
        &self,
        request: impl Future<Output = Result<Token, Cause>>,
    ) -> Result<Token, Failure> {
        let pause = self.state.lock().pause();
        if let Some(failure) = pause {
            return Err(failure);
        }
        request.await.map_err(|Cause(cause)| {
            let failure = self.account.unauthorized(cause);
            if let Some(suppressed) = self.failures.admit() {
                tracing::warn!(suppressed, "{}", failure.message());
            }
            self.state.lock().failure = Some((Instant::now(), failure.clone()));
            failure
        })
    }
}

impl State {
    fn has_usable_token(&self) -> bool {
        self.token.as_ref().is_some_and(Token::is_usable)
    }

    /// Takes a token that the server has not refused, and says whether it needs no refresh.
    fn adopt(&mut self, token: &Token) -> bool {
        if self.refused.as_ref() == Some(&token.header) {
            return false;
        }
        self.token = Some(token.clone());
        token.is_fresh()
    }

    fn pause(&self) -> Option<Failure> {
        let (at, failure) = self.failure.as_ref()?;
        (at.elapsed() < PAUSE).then(|| failure.clone())
    }
}
