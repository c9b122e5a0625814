//! A person's sign-in: the authorisation code grant, with PKCE.

use std::{fmt, path::PathBuf};

use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, InMemoryCredentialStore, OAuthClientConfig,
};

use super::{Account, grant::issued, token_file::SignIn};
use crate::{Policy, mcp::SetupError, policy::Grant};

const CLIENT_NAME: &str = "tower-harness";

/// Signs in to one of a policy's servers. The caller brings the browser and the listener.
pub struct Login {
    account: Account,
}

/// A sign-in that waits for the person's browser to come back.
pub struct PendingLogin<'a> {
    login: &'a Login,
    manager: AuthorizationManager,
    store: InMemoryCredentialStore,
    client_secret: Option<String>,
    url: Url,
}

impl Login {
    /// For the server of this name.
    pub fn new(policy: &Policy, name: &str) -> Result<Self, SetupError> {
        let wrong = |cause| SetupError::setting(format_args!("servers.{name}"), cause);
        let Some(server) = policy.servers.get(name) else {
            let names: Vec<_> = policy.servers.keys().collect();
            return Err(wrong(format!(
                "the policy has no such server, only {names:?}"
            )));
        };
        let account = Account::of(name, server, policy.folder())?.ok_or_else(|| {
            wrong("OAuth is for a server with a `url` and no `Authorization` header".into())
        })?;
        Ok(Self { account })
    }

    /// The command that signs in to `server`, as a shell takes it.
    pub fn command(server: &str) -> String {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        let dashes = if server.starts_with('-') { "-- " } else { "" };
        match !server.is_empty() && server.chars().all(is_plain) {
            true => format!("tower-harness login {dashes}{server}"),
            false => format!(
                "tower-harness login {dashes}'{}'",
                server.replace('\'', r"'\''")
            ),
        }
    }

    /// Whether it takes a person. If not, there is only [`try_client`](Self::try_client).
    pub fn needs_person(&self) -> bool {
        self.account.policy.grant == Grant::AuthorizationCode
    }

    /// Where the browser should come back to. Port 0 stands for any.
    pub fn redirect_uri(&self) -> Result<Url, SetupError> {
        let given = self.account.policy.redirect_uri.as_deref();
        Url::parse(given.unwrap_or("http://127.0.0.1:0/callback")).map_err(|it| self.failed(it))
    }

    /// Asks for a token with the client's own credentials, to see that they work.
    pub async fn try_client(&self) -> Result<(), SetupError> {
        let token = self.account.ask_as_client().await;
        token.map(drop).map_err(|error| self.refused(error))
    }

    /// Finds the authorisation server, and registers with it unless the policy names a client.
    pub async fn begin(&self, redirect_uri: &Url) -> Result<PendingLogin<'_>, SetupError> {
        let begun = self.authorize(redirect_uri.as_str()).await;
        begun.map_err(|error| self.refused(error))
    }

    async fn authorize(&self, redirect_uri: &str) -> Result<PendingLogin<'_>, AuthError> {
        let (policy, store) = (&self.account.policy, InMemoryCredentialStore::new());
        let (mut manager, found) = self.account.discover().await?;
        manager.set_credential_store(store.clone());
        let mut scopes = policy.scopes.clone();
        // Some servers give a refresh token only for this scope.
        let offline = "offline_access".to_owned();
        let supported = found.metadata.scopes_supported.unwrap_or_default();
        if scopes.is_empty() {
            scopes = manager.select_initial_scopes(&[]).await;
        } else if supported.contains(&offline) && !scopes.contains(&offline) {
            scopes.push(offline);
        }
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
        // rmcp's `AuthorizationSession` would keep to itself a secret that each refresh needs.
        let client_secret = match &policy.client_id {
            Some(id) => {
                let mut client = OAuthClientConfig::new(id, redirect_uri);
                client.client_secret = policy.client_secret.clone();
                manager.configure_client(client)?;
                None
            }
            None => match manager
                .register_client(CLIENT_NAME, redirect_uri, &scopes)
                .await
            {
                Ok(client) => client.client_secret,
                Err(_) if !found.source.is_discovered() => {
                    return Err(AuthError::NoAuthorizationSupport);
                }
                Err(error) => return Err(error),
            },
        };
        Ok(PendingLogin {
            login: self,
            url: manager.get_authorization_url(&scopes).await?.parse()?,
            manager,
            store,
            client_secret,
        })
    }

    fn failed(&self, cause: impl fmt::Display) -> SetupError {
        let server = &self.account.server;
        SetupError::setting(format_args!("cannot sign in to {server:?}"), cause)
    }

    /// A person reads this, and needs the authorisation server's own words.
    fn refused(&self, error: AuthError) -> SetupError {
        let step = match error {
            AuthError::RegistrationFailed(_) => {
                ". Register a client with the server's owner, and set `oauth.client_id` and `oauth.redirect_uri`"
            }
            AuthError::NoAuthorizationSupport => {
                ". If the server takes a key, put that in its `headers`"
            }
            AuthError::DiscoveryRequestFailed { .. }
            | AuthError::AuthorizationServersUnavailable { .. } => {
                ". See that it is up. If it has a private address, set `oauth.private_network`"
            }
            _ => "",
        };
        let mut cause = format!("{error}{step}");
        let secret = self.account.policy.client_secret.as_ref();
        if let Some(secret) = secret.filter(|it| !it.is_empty()) {
            cause = cause.replace(secret, "(the secret)");
        }
        self.failed(cause)
    }
}

impl PendingLogin<'_> {
    /// Where the person signs in.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Whether a browser that asks for `callback` comes from this sign-in. Any page can send it there.
    pub fn is_answered_by(&self, callback: &Url) -> bool {
        parameter(callback, "state").is_some_and(|it| Some(it) == parameter(&self.url, "state"))
    }

    /// Trades the code in `callback` for tokens, and gives the file that now has them.
    pub async fn finish(self, callback: &Url) -> Result<PathBuf, SetupError> {
        let (login, given) = (self.login, |name| parameter(callback, name));
        let (Some(code), Some(state)) = (given("code"), given("state")) else {
            let cause = given("error").unwrap_or("no code".into());
            return Err(login.failed(format_args!("the authorisation server answered {cause:?}")));
        };
        let Some(file) = &login.account.file else {
            return Err(login.failed("this user has no home folder, so set `oauth.token_file`"));
        };
        let exchange = async {
            let issuer = given("iss");
            (self.manager)
                .exchange_code_for_token_with_issuer(&code, &state, issuer.as_deref())
                .await?;
            issued(&self.store).await
        };
        let (_, credentials) = exchange.await.map_err(|error| login.refused(error))?;
        let sign_in = SignIn {
            client_secret: self.client_secret,
            credentials,
        };
        let path = file.path.display();
        let saved = async { file.lock().await?.write(sign_in).await }.await;
        saved.map_err(|error| login.failed(format_args!("cannot write {path}: {error}")))?;
        Ok(file.path.clone())
    }
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    let found = url.query_pairs().find(|(key, _)| key == name);
    found.map(|(_, value)| value.into_owned())
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Login").field(&self.account.server).finish()
    }
}

impl fmt::Debug for PendingLogin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PendingLogin").field(self.login).finish()
    }
}
