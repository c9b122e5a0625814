use std::{fmt, sync::Arc};

use tower_classify::{
    ClassifyLayer, Effect, Failure,
    http::{Head, HttpClassify, HttpClassifyLayer, HttpResponse, effect_of},
    misuse::CloneService,
};
use tower_layer::Layer;

use super::{HttpRetry, Record, ReplayRequest};
use crate::{RetryLayer, Strategy};

const DEFAULT_REPLAY_LIMIT: usize = 1024 * 1024;

type EffectOf = dyn Fn(&Head<'_>) -> Effect + Send + Sync;

/// The strategy of [`RetryLayer::http`] and its gRPC twin.
#[derive(Clone)]
pub struct Http {
    classify: HttpClassifyLayer,
    pub(super) record: Record,
    effect_of: Option<Arc<EffectOf>>,
    honours_keys: bool,
}

impl RetryLayer {
    /// Retries the requests of an HTTP client: hyper-util's, or with the feature `reqwest`, that one.
    ///
    /// The method gives the effect, so a POST is sent again only if it certainly did nothing.
    /// Responses are read as by [`ClassifyLayer::http`], and the last is handed on as it came. But
    /// if an earlier attempt may have had its effect, a call that does not succeed ends as `Err`.
    ///
    /// ```
    /// # use tower_retry_jitter::RetryLayer;
    /// let payments = RetryLayer::http().honours_keys().max_attempts(4);
    /// ```
    pub fn http() -> RetryLayer<Http> {
        Self::preset(ClassifyLayer::http(), false)
    }

    /// Retries the calls of a tonic `Channel`, until a reply has begun.
    ///
    /// Nothing on the wire says what a method does, so each is a write unless declared:
    ///
    /// ```
    /// # use tower_classify::Effect;
    /// # use tower_retry_jitter::RetryLayer;
    /// let shop = RetryLayer::grpc().effect_of(|call| match call.path {
    ///     "/shop.Shop/LookUp" => Effect::Read,
    ///     _ => Effect::Write,
    /// });
    /// ```
    #[cfg(feature = "grpc")]
    pub fn grpc() -> RetryLayer<Http> {
        Self::preset(ClassifyLayer::grpc(), true)
    }

    fn preset(classify: HttpClassifyLayer, unless_it_waits: bool) -> RetryLayer<Http> {
        Self::new().with_strategy(Http {
            classify: classify.pass_responses(),
            record: Record {
                limit: DEFAULT_REPLAY_LIMIT,
                unless_it_waits,
            },
            effect_of: None,
            honours_keys: false,
        })
    }
}

impl RetryLayer<Http> {
    /// Declares that the server honours `Idempotency-Key`, so that a write with one is idempotent.
    pub fn honours_keys(mut self) -> Self {
        self.strategy.honours_keys = true;
        self
    }

    /// Reads from each request what repeating it would do. [`Head::effect`] is the default.
    pub fn effect_of(
        mut self,
        effect: impl Fn(&Head<'_>) -> Effect + Send + Sync + 'static,
    ) -> Self {
        self.strategy.effect_of = Some(Arc::new(effect));
        self.set(|policy| policy.effect = None)
    }

    /// Sets the largest body that is kept for a further attempt. The default is 1 MiB.
    ///
    /// A request with a larger body, or a stream, is sent once.
    pub fn replay_limit(mut self, bytes: usize) -> Self {
        self.strategy.record.limit = bytes;
        self
    }
}

impl<S: CloneService> Layer<S> for RetryLayer<Http> {
    type Service = HttpRetry<HttpClassify<S>>;

    fn layer(&self, inner: S) -> Self::Service {
        let classified = self.strategy.classify.layer(inner);
        HttpRetry::new(self.wrap(classified, self.strategy.clone()))
    }
}

impl<Request: ReplayRequest, Response: HttpResponse> Strategy<Request, Response> for Http {
    fn effect(&self, request: &Request) -> Effect {
        let effect = match &self.effect_of {
            Some(of) => of(&request.head()),
            None => effect_of(request.method()),
        };
        match effect {
            Effect::Write if self.honours_keys && request.head().is_keyed() => Effect::Idempotent,
            effect => effect,
        }
    }

    fn clone_request(&self, request: &Request) -> Option<Request> {
        request.replay(self.record)
    }

    fn failure_of(&self, response: &Response) -> Option<Failure> {
        response.extensions().get().cloned()
    }

    fn on_give_up(&self, response: &mut Response) {
        if let Some(failure) = response.extensions_mut().get_mut::<Failure>() {
            *failure = failure.clone().without_retries();
        }
    }

    #[cfg(feature = "grpc")]
    fn keep_doubt(&self, response: &mut Response) {
        if let Some(reply) = tower_classify::grpc::SilentReply::take(response.extensions_mut()) {
            reply.keep_doubt();
        }
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http")
            .field("record", &self.record)
            .field("honours_keys", &self.honours_keys)
            .finish_non_exhaustive()
    }
}
