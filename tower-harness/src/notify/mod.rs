//! Posting a notice of each event to the policy's webhooks.
//!
//! A notice stays in its receiver's queue in the store until that has answered with a success.

mod notice;
mod signature;
mod webhook;

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tower_classify::{BoxError, Class, warning::WarningLimit};
use tower_deadline::Backoff;
use tower_state_store::{StoreError, events::EventKind};

use self::{notice::Notice, webhook::Webhook};
use crate::{
    Harness, Policy,
    events::{Confirmed, Inbox},
    policy::{Complaints, NoticeKind, NotifyPolicy, PolicyError},
};

const POLL: Duration = Duration::from_millis(500);
/// How long a harness that is being built waits for the store, which a gateway can start without.
const SUBSCRIBING: Duration = Duration::from_secs(3);
const BATCH: usize = 16;
/// How long a notice is hidden from other processes while this one posts it.
const LEASE: Duration = webhook::TIME.saturating_add(Duration::from_secs(5));
/// After a failure that may pass, and after an answer such as a 400 or a 404.
const AFTER_OUTAGE: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_mins(1));
const AFTER_REFUSAL: Backoff = Backoff::new(Duration::from_secs(5), Duration::from_mins(15));
/// The most that a receiver's `Retry-After` counts for.
const LONGEST_WAIT: Duration = Duration::from_mins(15);
/// How long a receiver that is down is left alone, however many notices wait.
const LONGEST_REST: Duration = Duration::from_secs(10);

/// One `[[notify]]` table, with what it takes from the environment.
#[derive(Clone)]
pub(crate) struct Receiver {
    /// Its place in the policy, from 1, which is how the log names it.
    number: usize,
    policy: NotifyPolicy,
    webhook: Webhook,
}

impl Receiver {
    /// None for a policy with faults, which are reported together with those against its tools.
    pub(crate) fn all(policy: &Policy) -> Result<Vec<Self>, PolicyError> {
        if policy.notify.is_empty() || policy.check().is_err() {
            return Ok(Vec::new());
        }
        let (mut all, mut found) = (Vec::new(), Complaints::default());
        for (number, table) in (1..).zip(&policy.notify) {
            match Webhook::new(number, table) {
                Ok(webhook) => all.push(Self {
                    number,
                    policy: table.clone(),
                    webhook,
                }),
                Err((key, why)) => {
                    (found.about(&["notify", &number.to_string()])).when(true, key, why);
                }
            }
        }
        found.into_result(policy).map(|()| all)
    }

    /// Has its notices kept from now on, whether or not this process will post them.
    pub(crate) async fn subscribe(&self, harness: &Harness) {
        let subscribed = timeout(SUBSCRIBING, self.inbox(harness).subscribe()).await;
        if !matches!(subscribed, Ok(Ok(_))) {
            let receiver = self.number;
            tracing::warn!(
                receiver,
                "a new receiver's notices start when the store answers"
            );
        }
    }

    /// It goes by what the table says, so a new URL in the same variable gets what is waiting.
    fn inbox(&self, harness: &Harness) -> Inbox {
        let address = self.policy.url.as_ref().or(self.policy.url_env.as_ref());
        let name = format!("notify {}", address.map_or("", String::as_str));
        let kinds: Vec<_> = self.policy.on.iter().map(|&it| event_kind(it)).collect();
        harness.inbox(&name, &kinds)
    }

    /// Posts its notices, for as long as this is polled.
    pub(crate) async fn deliver(self, harness: Harness) {
        let mut courier = Courier {
            inbox: self.inbox(&harness),
            receiver: self,
            harness,
            warnings: WarningLimit::per_minute(1),
        };
        loop {
            let rest = courier.round().await.unwrap_or_else(|error| {
                let receiver = courier.receiver.number;
                if let Some(suppressed) = courier.warnings.admit() {
                    tracing::warn!(receiver, %error, suppressed, "notices wait for the store");
                }
                POLL
            });
            sleep(rest).await;
        }
    }
}

struct Courier {
    receiver: Receiver,
    inbox: Inbox,
    harness: Harness,
    warnings: WarningLimit,
}

impl Courier {
    /// Posts some of the notices that are due, and says when to look for more.
    async fn round(&mut self) -> Result<Duration, BoxError> {
        let began = Instant::now();
        let due = self.inbox.due(BATCH).await?;
        let rest = match due.is_empty() {
            // A look reads every notice that is put off, so a long backlog is looked at less often.
            true => (5 * began.elapsed()).clamp(POLL, LONGEST_REST),
            false => Duration::ZERO,
        };
        for event in due {
            if let Some(rest) = self.post(event).await? {
                return Ok(rest);
            }
        }
        Ok(rest)
    }

    /// Gives how long to leave the receiver alone, if it is down or busy.
    async fn post(&self, mut event: Confirmed) -> Result<Option<Duration>, StoreError> {
        let (queue, receiver) = (self.inbox.queue(), self.receiver.number);
        // Each try puts it off twice: for its lease, and after its failure.
        let tries = event.queued.delays / 2 + 1;
        if !queue.put_off(&mut event.queued, LEASE).await? {
            return Ok(None);
        }
        let review = &self.harness.policy().review;
        let notice = Notice::of(&event, review, self.receiver.policy.arguments);
        let (id, kind) = (&event.queued.event.id, notice.kind);
        let Err(failure) = self.receiver.webhook.post(event.queued.id(), &notice).await else {
            tracing::debug!(receiver, id, ?kind, "a notice was delivered");
            return queue.finish(&event.queued).await.map(|()| None);
        };

        let cause = failure.message();
        match self.warnings.admit() {
            Some(suppressed) => {
                tracing::warn!(
                    receiver,
                    id,
                    cause,
                    suppressed,
                    "a notice will be posted again"
                );
            }
            None => tracing::debug!(receiver, id, cause, "a notice will be posted again"),
        }
        let is_refusal = failure.code().class() == Class::Fatal;
        let backoff = if is_refusal {
            AFTER_REFUSAL
        } else {
            AFTER_OUTAGE
        };
        let asked = failure.retry_after().unwrap_or_default().min(LONGEST_WAIT);
        let delay = backoff.delay_in_upper_half(tries).max(asked);
        queue.put_off(&mut event.queued, delay).await?;
        Ok((!is_refusal).then(|| delay.min(LONGEST_REST).max(asked)))
    }
}

fn event_kind(kind: NoticeKind) -> EventKind {
    match kind {
        NoticeKind::RequestOpened => EventKind::RequestOpened,
        NoticeKind::RequestDecided => EventKind::RequestDecided,
        NoticeKind::DoubtOpened => EventKind::DoubtOpened,
        NoticeKind::DoubtEnded => EventKind::DoubtEnded,
    }
}
