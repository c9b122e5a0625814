//! The stack to compare with: tower's own retry and timeout, used as well as a client library can.

use std::time::Duration;

use tokio::time::{Sleep, sleep};
use tower::{BoxError, ServiceBuilder, retry::Policy, util::BoxCloneService};

use crate::{ATTEMPT_TIME, call::Call, client::Client, model::Tools};

pub(crate) fn plain(client: &Client) -> Tools {
    Tools {
        issue_refund: sender(client),
        send_receipt: sender(client),
    }
}

fn sender(client: &Client) -> BoxCloneService<Call, String, BoxError> {
    ServiceBuilder::new()
        .boxed_clone()
        // As Stripe's SDK does: a fresh key for each call, kept through that call's retries.
        .map_request(|call| Call {
            key: Some(format!("{:032x}", fastrand::u128(..))),
            ..call
        })
        .retry(Retries(2))
        .timeout(ATTEMPT_TIME)
        .and_then(async |response: reqwest::Response| response.error_for_status()?.text().await)
        .map_request(client.to_request())
        .service(client.http())
}

/// Sends a failed request again, this many times.
#[derive(Clone)]
struct Retries(u32);

impl Policy<Call, String, BoxError> for Retries {
    type Future = Sleep;

    fn retry(&mut self, _: &mut Call, result: &mut Result<String, BoxError>) -> Option<Sleep> {
        self.0 = self.0.checked_sub(1).filter(|_| result.is_err())?;
        Some(sleep(Duration::from_millis(250)))
    }

    fn clone_request(&mut self, call: &Call) -> Option<Call> {
        Some(call.clone())
    }
}
