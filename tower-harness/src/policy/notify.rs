use std::fmt;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Policy, complaints::Complaints};

/// A `[[notify]]` table: a webhook that hears of requests and doubts. It needs the feature `notify`,
/// and a process that has [started its background work](crate::Harness::start_background).
///
/// ```
/// use tower_harness::policy::{NoticeKind, NotifyPolicy, Policy};
///
/// let chat = NotifyPolicy::url_env("SLACK_WEBHOOK").on([NoticeKind::RequestOpened]);
/// let policy = Policy::new().store("sqlite:harness.db").notify(chat);
/// policy.check()?;
/// # Ok::<(), tower_harness::policy::PolicyError>(())
/// ```
#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct NotifyPolicy {
    /// Where notices are posted. It is never logged.
    #[serde(default)]
    pub url: Option<String>,
    /// The environment variable that holds the URL, for one that is a secret.
    #[serde(default)]
    pub url_env: Option<String>,
    /// What the receiver hears of. Everything by default.
    #[serde(default = "NoticeKind::all")]
    pub on: Vec<NoticeKind>,
    /// The environment variable that holds the secret with which notices are signed: `whsec_`, and
    /// the key in base64. Each of several, with spaces between them, gives a signature.
    #[serde(default)]
    pub secret_env: Option<String>,
    /// Notices show the call's arguments, a reviewer's edit and the reason for a denial.
    #[serde(default)]
    pub arguments: bool,
}

/// What a notice tells of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum NoticeKind {
    /// A call waits for a person.
    #[serde(rename = "request.opened")]
    RequestOpened,
    /// A person approved, edited or denied it.
    #[serde(rename = "request.decided")]
    RequestDecided,
    /// Nobody knows whether a write happened.
    #[serde(rename = "doubt.opened")]
    DoubtOpened,
    /// That has been found out.
    #[serde(rename = "doubt.ended")]
    DoubtEnded,
}

impl NoticeKind {
    fn all() -> Vec<Self> {
        vec![
            Self::RequestOpened,
            Self::RequestDecided,
            Self::DoubtOpened,
            Self::DoubtEnded,
        ]
    }
}

impl NotifyPolicy {
    /// Posts every notice to `url`.
    pub fn url(url: impl Into<String>) -> Self {
        Self::new(Some(url.into()), None)
    }

    /// Posts every notice to the URL in this environment variable.
    pub fn url_env(variable: impl Into<String>) -> Self {
        Self::new(None, Some(variable.into()))
    }

    fn new(url: Option<String>, url_env: Option<String>) -> Self {
        Self {
            url,
            url_env,
            on: NoticeKind::all(),
            secret_env: None,
            arguments: false,
        }
    }

    /// Sets [`on`](#structfield.on).
    pub fn on(mut self, kinds: impl IntoIterator<Item = NoticeKind>) -> Self {
        self.on = kinds.into_iter().collect();
        self
    }

    /// Sets [`secret_env`](#structfield.secret_env).
    pub fn secret_env(mut self, variable: impl Into<String>) -> Self {
        self.secret_env = Some(variable.into());
        self
    }

    /// Sets [`arguments`](#structfield.arguments).
    pub fn arguments(mut self) -> Self {
        self.arguments = true;
        self
    }

    /// The error never quotes `text`.
    pub(crate) fn parse_url(text: &str) -> Result<Url, &'static str> {
        let url = Url::parse(text).ok();
        url.filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or("must be a whole address that starts with https:// or http://")
    }
}

impl fmt::Debug for NotifyPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NotifyPolicy")
            .field("on", &self.on)
            .field("arguments", &self.arguments)
            .finish_non_exhaustive()
    }
}

impl Policy {
    /// Adds a receiver of notices.
    #[must_use]
    pub fn notify(mut self, receiver: NotifyPolicy) -> Self {
        self.notify.push(receiver);
        self
    }

    pub(super) fn check_notify(&self, found: &mut Complaints) {
        // What is not a name may be a secret in the wrong place, so it is not quoted.
        const NOT_A_NAME: &str = "must be the name of an environment variable, and not its value";
        let is_no_name = |variable: &Option<String>| {
            let is_letter = |c: char| c.is_ascii_alphanumeric() || c == '_';
            let is_name = |it: &str| !it.starts_with("whsec_") && it.chars().all(is_letter);
            (variable.as_deref()).is_some_and(|it| it.is_empty() || !is_name(it))
        };
        for (at, receiver) in self.notify.iter().enumerate() {
            let NotifyPolicy { url, url_env, .. } = receiver;
            let is_same = |other: &NotifyPolicy| (&other.url, &other.url_env) == (url, url_env);
            let bad_url = url.as_deref().map(NotifyPolicy::parse_url);
            let bad_url = bad_url.and_then(Result::err);
            found
                .about(&["notify", &(at + 1).to_string()])
                .when(
                    !cfg!(feature = "notify"),
                    "",
                    "needs the feature `notify` of tower-harness",
                )
                .when(
                    url.is_some() == url_env.is_some(),
                    "",
                    "give either `url` or `url_env`",
                )
                .when(bad_url.is_some(), "url", bad_url.unwrap_or_default())
                .when(
                    self.notify[..at].iter().any(is_same),
                    "",
                    "an earlier table has this address; list all that it hears of in one `on`",
                )
                .when(
                    receiver.on.is_empty(),
                    "on",
                    "names nothing; leave it out to hear of everything",
                )
                .when(is_no_name(url_env), "url_env", NOT_A_NAME)
                .when(is_no_name(&receiver.secret_env), "secret_env", NOT_A_NAME);
        }
    }
}
