//! One receiver's address, behind a retry and a deadline.

use std::{
    env,
    sync::Arc,
    time::{Duration, SystemTime},
};

use reqwest::{Client, header::CONTENT_TYPE};
use serde::Serialize;
use tower::{ServiceBuilder, ServiceExt, util::BoxCloneSyncService};
use tower_deadline::DeadlineLayer;
use tower_retry_jitter::RetryLayer;
use url::Url;

use super::signature::Signer;
use crate::{Code, Effect, Failure, http_client, policy::NotifyPolicy};

/// The time for all attempts at one post.
pub(super) const TIME: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(super) struct Webhook(BoxCloneSyncService<Arc<Message>, (), Failure>);

struct Message {
    id: String,
    body: String,
}

struct Endpoint {
    client: Client,
    url: Url,
    signer: Option<Signer>,
}

/// The key of the table that is at fault, and why. It quotes no value.
type Fault = (&'static str, String);

impl Webhook {
    pub(super) fn new(number: usize, policy: &NotifyPolicy) -> Result<Self, Fault> {
        let (endpoint, label) = (Arc::new(Endpoint::new(policy)?), format!("notify:{number}"));
        // A receiver knows a repeat by its id. Longer waits are left to the queue, which a crash spares.
        let retry = RetryLayer::new().effect(Effect::Idempotent).max_attempts(2);
        let service = ServiceBuilder::new()
            .layer(DeadlineLayer::new(TIME).named(label.clone()))
            .layer(retry.max_wait(Duration::from_secs(1)).named(label))
            .service_fn(move |message: Arc<Message>| endpoint.clone().send(message));
        Ok(Self(BoxCloneSyncService::new(service)))
    }

    /// `id` is the same each time that a notice is posted.
    pub(super) async fn post(&self, id: u128, body: &impl Serialize) -> Result<(), Failure> {
        let message = Message {
            id: format!("msg_{id:032x}"),
            body: serde_json::to_string(body).map_err(Failure::from_error)?,
        };
        self.0.clone().oneshot(Arc::new(message)).await
    }
}

impl Endpoint {
    fn new(policy: &NotifyPolicy) -> Result<Self, Fault> {
        let (key, url) = match &policy.url_env {
            Some(variable) => ("url_env", read("url_env", variable)?),
            None => ("url", policy.url.clone().unwrap_or_default()),
        };
        let url = NotifyPolicy::parse_url(&url).map_err(|why| (key, format!("the URL {why}")))?;
        let signer = |variable: &String| {
            Signer::new(&read("secret_env", variable)?).ok_or_else(|| {
                let why = format!(
                    "{variable} must hold `whsec_` and a key in base64; \
                     `echo whsec_$(openssl rand -base64 32)` makes one"
                );
                ("secret_env", why)
            })
        };
        let signer = policy.secret_env.as_ref().map(signer).transpose()?;
        let client = http_client::builder(&url)
            .user_agent(concat!("tower-harness/", env!("CARGO_PKG_VERSION")))
            .build();
        Ok(Self {
            client: client.map_err(|error| (key, error.without_url().to_string()))?,
            url,
            signer,
        })
    }

    async fn send(self: Arc<Self>, message: Arc<Message>) -> Result<(), Failure> {
        let Message { id, body } = &*message;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut request = (self.client.post(self.url.clone()))
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", now.as_secs());
        if let Some(signer) = &self.signer {
            request = request.header("webhook-signature", signer.sign(id, now.as_secs(), body));
        }
        let response = request.body(body.clone()).send().await;
        let response = response.map_err(|error| Failure::from_error(error.without_url()))?;
        match response.status() {
            status if status.is_success() => Ok(()),
            status => Err(
                Failure::from_status(status, response.headers()).unwrap_or_else(|| {
                    let cause = format!("the service answered {status}; give the final address");
                    Failure::new(Code::Rejected, cause)
                }),
            ),
        }
    }
}

fn read(key: &'static str, variable: &str) -> Result<String, Fault> {
    let value = env::var(variable).ok().filter(|value| !value.is_empty());
    value.ok_or_else(|| {
        (
            key,
            format!("the environment variable {variable} is not set"),
        )
    })
}
