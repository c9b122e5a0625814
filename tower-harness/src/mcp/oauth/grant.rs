//! Gets a new token from the authorisation server.

use std::time::{Duration, SystemTime};

use http::HeaderValue;
use rmcp::transport::auth::{
    AuthError, ClientCredentialsConfig, CredentialStore, InMemoryCredentialStore,
    OAuthClientConfig, StoredCredentials,
};
use serde_json::json;

use super::{Account, refusal::Cause, token_file::TokenFile};

/// How long before its end a token is renewed, at most.
const RENEW_BEFORE: Duration = Duration::from_secs(60);
/// The same for when it is no longer sent, since it might end on its way.
const RETIRE_BEFORE: Duration = Duration::from_secs(5);

/// An access token. Its times are the calendar's, which goes on while a laptop sleeps.
#[derive(Clone)]
pub(super) struct Token {
    pub(super) header: HeaderValue,
    received: SystemTime,
    lifetime: Option<Duration>,
}

impl Token {
    pub(super) fn of(credentials: &StoredCredentials) -> Option<Self> {
        // rmcp does not export the trait that has a response's getters.
        let response = json!(credentials.token_response);
        let header = format!("Bearer {}", response["access_token"].as_str()?);
        let mut header = HeaderValue::try_from(header).ok()?;
        header.set_sensitive(true);
        let received = Duration::from_secs(credentials.token_received_at?);
        Some(Self {
            header,
            received: SystemTime::UNIX_EPOCH.checked_add(received)?,
            lifetime: response["expires_in"].as_u64().map(Duration::from_secs),
        })
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.outlasts(|lifetime| RENEW_BEFORE.min(lifetime / 2))
    }

    pub(super) fn is_usable(&self) -> bool {
        self.outlasts(|lifetime| RETIRE_BEFORE.min(lifetime / 4))
    }

    fn outlasts(&self, margin: impl Fn(Duration) -> Duration) -> bool {
        let age = self.received.elapsed().unwrap_or_default();
        self.lifetime.is_none_or(|it| age < it - margin(it))
    }
}

impl Account {
    /// Signs in as the client itself. Such a token is kept in no file, since another can be had.
    pub(super) async fn ask_as_client(&self) -> Result<Token, AuthError> {
        let (mut manager, _) = self.discover().await?;
        let store = InMemoryCredentialStore::new();
        manager.set_credential_store(store.clone());
        let scopes = match &self.policy.scopes {
            scopes if scopes.is_empty() => {
                let mut named = manager.select_initial_scopes(&[]).await;
                named.retain(|scope| scope != "offline_access");
                named
            }
            scopes => scopes.clone(),
        };
        let client = ClientCredentialsConfig::ClientSecret {
            client_id: self.policy.client_id.clone().unwrap_or_default(),
            client_secret: self.policy.client_secret.clone().unwrap_or_default(),
            scopes,
            resource: Some(self.url.to_string()),
        };
        manager.configure_client_credentials(&client)?;
        manager.exchange_client_credentials(&client).await?;
        Ok(issued(&store).await?.0)
    }

    /// Refreshes a person's sign-in, unless another process has just replaced the token `stale`.
    pub(super) async fn refresh(&self, file: &TokenFile, stale: &Token) -> Result<Token, Cause> {
        let (mut manager, _) = self.discover().await?;
        let locked = file.lock().await?;
        let mut sign_in = file.read().await?.ok_or(AuthError::AuthorizationRequired)?;
        let held = Token::of(&sign_in.credentials);
        if let Some(newer) = held.filter(|it| it.header != stale.header && it.is_usable()) {
            tracing::debug!(
                server = self.server,
                "took the token that another process got"
            );
            return Ok(newer);
        }
        // A new refresh token that could not be saved would be lost, along with the old one.
        locked.write(sign_in.clone()).await?;

        let id = &sign_in.credentials.client_id;
        let mut client = OAuthClientConfig::new(id, self.url.as_str());
        client.client_secret = match self.policy.client_id.as_ref() == Some(id) {
            true => self.policy.client_secret.clone(),
            false => sign_in.client_secret.clone(),
        };
        let store = InMemoryCredentialStore::new();
        store.save(sign_in.credentials.clone()).await?;
        manager.set_credential_store(store.clone());
        manager.configure_client(client)?;
        match manager.refresh_token().await {
            Ok(_) => {
                let token;
                (token, sign_in.credentials) = issued(&store).await?;
                locked.write(sign_in).await?;
                tracing::debug!(server = self.server, "refreshed the token");
                Ok(token)
            }
            Err(AuthError::TokenRefreshRejected(_)) => {
                // So that no process offers it again.
                sign_in.credentials.token_response = None;
                locked.write(sign_in).await?;
                Err(AuthError::AuthorizationRequired.into())
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// What a manager has just put in its store.
pub(super) async fn issued(
    store: &InMemoryCredentialStore,
) -> Result<(Token, StoredCredentials), AuthError> {
    let issued = store.load().await?;
    let issued = issued.and_then(|credentials| Some((Token::of(&credentials)?, credentials)));
    issued.ok_or_else(|| AuthError::OAuthError("the token does not fit in a header".into()))
}
