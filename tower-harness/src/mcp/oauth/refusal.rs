//! The failures of a gateway that is not signed in. A model and the log read them, so they quote
//! nothing that an authorisation server wrote, which might repeat a secret.

use std::{fmt::Display, io};

use rmcp::transport::auth::AuthError;

use super::Account;
use crate::{Code, Failure, policy::Grant};

/// The errors of a token endpoint, from RFC 6749 and RFC 8707.
const CODES: [&str; 7] = [
    "invalid_client",
    "invalid_grant",
    "invalid_request",
    "invalid_scope",
    "invalid_target",
    "unauthorized_client",
    "unsupported_grant_type",
];

/// The source of a failure whose message says what a person must do.
#[derive(Debug, thiserror::Error)]
#[error("the gateway is not signed in")]
pub(in crate::mcp) struct NeedsSignIn;

/// The source of a call's failure for a token that has been replaced since.
#[derive(Debug, thiserror::Error)]
#[error("the token was renewed")]
pub(in crate::mcp) struct Renewed;

/// Why no token could be had.
pub(super) struct Cause(pub(super) String);

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        Self(format!("its token file cannot be used: {error}"))
    }
}

impl From<AuthError> for Cause {
    fn from(error: AuthError) -> Self {
        let text = error.to_string();
        let code = CODES.iter().find(|&&code| text.contains(code));
        Self(match (error, code) {
            (AuthError::AuthorizationRequired, _) => "the sign-in has ended".into(),
            (AuthError::AuthorizationServerMismatch { .. }, _) => {
                "it names another authorisation server than was expected".into()
            }
            (_, Some(code)) => format!("its authorisation server answered {code}"),
            _ => "its authorisation server cannot be reached, or gave no token".into(),
        })
    }
}

impl Account {
    pub(super) fn unauthorized(&self, cause: impl Display) -> Failure {
        self.refusal(Code::Unauthorized, cause)
    }

    /// `scope` is the server's text, and is shown only if it is plainly a list of scopes.
    pub(super) fn forbidden(&self, scope: &str) -> Failure {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || " _-.:/".contains(c);
        let scope =
            Some(scope).filter(|it| (1..=200).contains(&it.len()) && it.chars().all(is_plain));
        let wanted = scope.map_or("a further scope".into(), |it| format!("{it:?}"));
        let cause = format_args!("it wants {wanted} among the `oauth.scopes` of its table");
        self.refusal(Code::Forbidden, cause)
    }

    fn refusal(&self, code: Code, cause: impl Display) -> Failure {
        let (server, command) = (&self.server, super::Login::command(&self.server));
        let step = match self.policy.grant {
            Grant::AuthorizationCode => "must sign in",
            Grant::ClientCredentials => "can try the client's credentials",
        };
        let message = format!(
            "the gateway is not let in to the server {server:?}: {cause}. \
             A person {step} with `{command}`, on the gateway's policy"
        );
        Failure::new(code, message).with_source(NeedsSignIn)
    }

    pub(super) fn renewed(&self) -> Failure {
        let server = &self.server;
        let message = format!(
            "the server {server:?} refused an old token, and the gateway has asked for a new one"
        );
        Failure::retryable(message).with_source(Renewed)
    }
}
