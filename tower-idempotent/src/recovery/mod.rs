mod budget;

use std::{fmt, future::poll_fn, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, value::to_raw_value};
use tower_classify::{BoxError, Failure};
use tower_service::Service;

pub(crate) use self::budget::RecoveryBudget;
use crate::{DownstreamKey, ResponseFuture, body::Json, ledger::Found};

type Check<Req, Res> = dyn Fn(Inquiry<Req>) -> ResponseFuture<Verdict<Res>> + Send + Sync;
type Save<Req> = dyn Fn(&Req) -> serde_json::Result<Json> + Send + Sync;
type Restore<Req> = dyn Fn(&Req, &Json) -> Option<Req> + Send + Sync;

/// How a tool's doubts are ended: by a resend, a status check, or both.
///
/// The request is stored with the claim, so that any process can recover it. If it holds
/// credentials, choose what is stored with [`saving`](Self::saving).
///
/// ```
/// use std::time::Duration;
/// use tower::service_fn;
/// use tower_classify::Failure;
/// use tower_idempotent::{Inquiry, Recovery, Verdict};
///
/// # async fn find_sent(_: &str) -> Result<Option<u64>, Failure> { Ok(None) }
/// let payments: Recovery<String, u64> = Recovery::new().resend();
///
/// let mail = Recovery::new()
///     .status_check(service_fn(|inquiry: Inquiry<String>| async move {
///         let sent = find_sent(&inquiry.request).await?;
///         Ok::<_, Failure>(sent.map_or(Verdict::NotApplied, Verdict::Applied))
///     }))
///     .settling_time(Duration::from_secs(20));
/// ```
#[must_use]
pub struct Recovery<Req, Res> {
    pub(crate) key_lifetime: Option<Duration>,
    pub(crate) check: Option<Arc<Check<Req, Res>>>,
    pub(crate) checks_by_key: bool,
    pub(crate) settling_time: Duration,
    pub(crate) max_rounds: u32,
    pub(crate) sends_once: bool,
    // As functions, so that a layer with no recovery asks nothing of its request type.
    pub(crate) save: Arc<Save<Req>>,
    restore: Arc<Restore<Req>>,
    pub(crate) copy: fn(&Req) -> Req,
}

/// What a status check is asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inquiry<Req> {
    /// The request as it was sent.
    pub request: Req,
    /// The key that it was sent with.
    pub key: DownstreamKey,
}

/// What a status check answers. An error counts as `Unknown`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict<Res> {
    /// It happened, with this result.
    Applied(Res),
    /// It happened, but the result is lost. Callers get `RESULT_UNAVAILABLE`.
    AppliedWithoutResult,
    /// There is no sign of it.
    NotApplied,
    /// There is no telling.
    Unknown,
}

impl<Req, Res> Recovery<Req, Res> {
    /// Stores the whole request. Until a method below is added, that only lets an operator see it.
    pub fn new() -> Self
    where
        Req: Clone + Serialize + DeserializeOwned,
    {
        Self::with_codec(
            Arc::new(|request| to_raw_value(request)),
            Arc::new(|_, json| serde_json::from_str(json.get()).ok()),
        )
    }

    /// Stores only what `save` takes from the request. `restore` makes the original again out of
    /// that and a later call's request, which brings its own credentials and context.
    pub fn saving<T: Serialize + DeserializeOwned>(
        save: impl Fn(&Req) -> T + Send + Sync + 'static,
        restore: impl Fn(&Req, T) -> Req + Send + Sync + 'static,
    ) -> Self
    where
        Req: Clone,
    {
        Self::with_codec(
            Arc::new(move |request| to_raw_value(&save(request))),
            restoring(restore),
        )
    }

    /// As [`saving`](Self::saving), for a request that holds its arguments as JSON. They are
    /// written from where they are, with no copy.
    pub fn saving_json(
        save: impl Fn(&Req) -> &Value + Send + Sync + 'static,
        restore: impl Fn(&Req, Value) -> Req + Send + Sync + 'static,
    ) -> Self
    where
        Req: Clone,
    {
        Self::with_codec(
            Arc::new(move |request| to_raw_value(save(request))),
            restoring(restore),
        )
    }

    /// The request that is in doubt, which `current` may have reworded.
    pub(crate) fn original(&self, found: &Found, current: &Req) -> Option<Req> {
        (self.restore)(current, found.body.request.as_ref()?)
    }

    pub(crate) fn with_codec(save: Arc<Save<Req>>, restore: Arc<Restore<Req>>) -> Self
    where
        Req: Clone,
    {
        Self {
            key_lifetime: None,
            check: None,
            checks_by_key: false,
            settling_time: Duration::from_secs(300),
            max_rounds: 8,
            sends_once: false,
            save,
            restore,
            copy: Req::clone,
        }
    }

    /// Sends the original request again with the same key, to a downstream that honours keys for
    /// 24 hours. The layer needs [`with_key`](crate::IdempotentLayer::with_key).
    pub fn resend(self) -> Self {
        self.resend_within(Duration::from_secs(24 * 3600))
    }

    /// As [`resend`](Self::resend), for a downstream that keeps keys for `key_lifetime`.
    pub fn resend_within(mut self, key_lifetime: Duration) -> Self {
        self.key_lifetime = Some(key_lifetime);
        self
    }

    /// Asks `service` whether the action happened. If it certainly did not, the call that found
    /// that out sends its own request, with a fresh key. Beside a resend, the check goes first.
    pub fn status_check<S>(mut self, service: S) -> Self
    where
        S: Service<Inquiry<Req>, Response = Verdict<Res>> + Clone + Send + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send,
        Req: Send + 'static,
    {
        let service = Mutex::new(service);
        self.check = Some(Arc::new(move |inquiry| {
            let mut service = service.lock().clone();
            Box::pin(async move {
                poll_fn(|cx| service.poll_ready(cx).map_err(Failure::from_ready_error)).await?;
                service.call(inquiry).await.map_err(Failure::from_error)
            })
        }));
        self
    }

    /// Says whether the status check looks for the key that a resend would use. It then cannot see
    /// an attempt that was made before the tool had keys.
    #[doc(hidden)]
    pub fn checks_by_key(mut self, by_key: bool) -> Self {
        self.checks_by_key = by_key;
        self
    }

    /// How long a request may still be on its way. "Not applied" counts only from this long after
    /// the last one ended. The default is five minutes.
    pub fn settling_time(mut self, time: Duration) -> Self {
        self.settling_time = time;
        self
    }

    /// Leaves a resend to a later call, where a retry layer below has made this call's attempts.
    #[doc(hidden)]
    pub fn one_send_a_call(mut self) -> Self {
        self.sends_once = true;
        self
    }

    /// The most rounds of check and resend within one call. The default is 8.
    ///
    /// # Panics
    ///
    /// If it is zero.
    pub fn max_rounds(mut self, rounds: u32) -> Self {
        assert!(rounds > 0, "a recovery needs at least one round");
        self.max_rounds = rounds;
        self
    }
}

impl<Req: Clone + Serialize + DeserializeOwned, Res> Default for Recovery<Req, Res> {
    fn default() -> Self {
        Self::new()
    }
}

fn restoring<Req, T: DeserializeOwned>(
    restore: impl Fn(&Req, T) -> Req + Send + Sync + 'static,
) -> Arc<Restore<Req>> {
    Arc::new(move |current, json| Some(restore(current, serde_json::from_str(json.get()).ok()?)))
}

impl<Req, Res> Clone for Recovery<Req, Res> {
    fn clone(&self) -> Self {
        Self {
            check: self.check.clone(),
            save: self.save.clone(),
            restore: self.restore.clone(),
            ..*self
        }
    }
}

impl<Req, Res> fmt::Debug for Recovery<Req, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recovery")
            .field("key_lifetime", &self.key_lifetime)
            .field("status_check", &self.check.is_some())
            .field("settling_time", &self.settling_time)
            .finish_non_exhaustive()
    }
}
