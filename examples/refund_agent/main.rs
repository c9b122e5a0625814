//! A refund agent against an API that misbehaves: first with tower's own retry and timeout, then
//! with this workspace's layers. `--help` lists the options.

mod api;
mod call;
mod client;
mod model;
mod plain;
mod report;
mod reviewer;
mod session;

use std::time::Duration;

use tower::{BoxError, ServiceBuilder, service_fn, util::BoxCloneService};
use tower_approval::{Action, ApprovalLayer, Approvals, Risk};
use tower_breaker::BreakerLayer;
use tower_classify::{ClassifyLayer, Effect, Failure};
use tower_deadline::DeadlineLayer;
use tower_idempotent::{IdempotentLayer, Intent, Ledger, Recovery, ReplayLayer, Replayed};
use tower_retry_jitter::RetryLayer;

use crate::{call::Call, client::Client, model::Tools};

const ATTEMPT_TIME: Duration = Duration::from_secs(1);

fn guarded(client: &Client, ledger: &Ledger, approvals: &Approvals) -> Tools {
    // What makes two calls the same action, however the model words them.
    let refund = |c: &Call| {
        Intent::new("issue_refund")
            .in_run(&c.run)
            .identity(&c.order)
            .must_match(&c.cents)
    };
    let receipt = |c: &Call| {
        Intent::new("send_receipt")
            .in_run(&c.run)
            .identity(&c.order)
    };
    let mark = |text: &mut String, _: &Replayed<'_>| text.push_str(" (a replay)");

    let gate = ApprovalLayer::new(approvals.clone(), |c: &Call| {
        let risk = if c.cents < 50_000 {
            Risk::Auto
        } else {
            Risk::Review
        };
        Action::new("issue_refund", risk)
            .in_run(&c.run)
            .arguments(c)
            .free_text(["note"])
            .safe_to_repeat()
    })
    .apply_edit(|_, arguments| serde_json::from_value(arguments));

    // Payments honours idempotency keys, so a doubt ends by sending the first request again.
    let issue_refund = ServiceBuilder::new()
        .boxed_clone()
        .map_err(BoxError::from)
        .layer(ReplayLayer::new(ledger.clone(), refund).on_replay(mark))
        .layer(gate)
        .layer(
            IdempotentLayer::new(ledger.clone(), refund)
                .with_key(|call, key| call.key = Some(key.to_string()))
                .recover(Recovery::new().resend())
                .on_replay(mark),
        )
        .service(sender(client, Effect::Idempotent));

    // Mail honours none, so a doubt ends by asking whether the mail went out.
    let mailer = client.clone();
    let was_sent = service_fn(move |inquiry| mailer.clone().mail_status(inquiry));
    let send_receipt = ServiceBuilder::new()
        .boxed_clone()
        .map_err(BoxError::from)
        .layer(
            IdempotentLayer::new(ledger.clone(), receipt)
                .recover(
                    Recovery::new()
                        .status_check(was_sent)
                        .settling_time(2 * ATTEMPT_TIME),
                )
                .on_replay(mark),
        )
        .service(sender(client, Effect::Write));

    Tools {
        issue_refund,
        send_receipt,
    }
}

/// Sends a call, and repeats it only where `effect` makes that safe.
fn sender(client: &Client, effect: Effect) -> BoxCloneService<Call, String, Failure> {
    ServiceBuilder::new()
        .boxed_clone()
        .layer(DeadlineLayer::new(5 * ATTEMPT_TIME))
        .layer(RetryLayer::new().max_attempts(3).effect(effect))
        .layer(
            BreakerLayer::new()
                .consecutive_failures(10)
                .cooldown(ATTEMPT_TIME),
        )
        .layer(DeadlineLayer::new(ATTEMPT_TIME))
        .and_then(client::read_text)
        .map_request(client.to_request())
        .layer(
            ClassifyLayer::http()
                .content_type("application/json")
                .no_redirects(),
        )
        .service(client.http())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    session::compare(plain::plain, guarded).await
}
