//! The layers that change or constrain the type of a body fit ours with no box between them.
//!
//! These functions are only checked, and never compiled to code.

#![expect(dead_code)]

use std::convert::Infallible;

use axum::body::Body;
use http::{Request, Response};
use tower::{
    Layer, Service,
    util::{MapRequestLayer, MapResponseLayer},
};
use tower_approval::http::HttpApprovalLayer;
use tower_breaker::{BreakerLayer, Circuit};
use tower_classify::{RespondLayer, http::HttpClassifyLayer};
use tower_deadline::http::HttpDeadlineLayer;
use tower_http::{
    catch_panic::{CatchPanicLayer, DefaultResponseForPanic},
    compression::CompressionLayer,
    cors::CorsLayer,
    decompression::{DecompressionLayer, RequestDecompressionLayer},
    follow_redirect::FollowRedirectLayer,
    limit::RequestBodyLimitLayer,
    timeout::{RequestBodyTimeoutLayer, ResponseBodyTimeoutLayer, TimeoutBody, TimeoutLayer},
    trace::{HttpMakeClassifier, TraceLayer},
};
use tower_idempotent::http::ServerIdempotentLayer;
use tower_retry_jitter::RetryLayer;

/// Takes any body, as axum's router does.
#[derive(Clone)]
struct Handler;

impl<B> Service<Request<B>> for Handler {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = std::future::Ready<Result<Response<Body>, Infallible>>;

    fn poll_ready(
        &mut self,
        _: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Result<(), Infallible>> {
        Ok(()).into()
    }

    fn call(&mut self, _: Request<B>) -> Self::Future {
        std::future::ready(Ok(Response::default()))
    }
}

fn serves<B: http_body::Body + Send>(
    _: impl Service<Request<Body>, Response = Response<B>, Future: Send> + Clone,
) {
}

macro_rules! fit {
    ([$($ours:ty),*], $theirs:tt) => { $(fit!(@one $ours, $theirs);)* };
    (@one $ours:ty, [$($theirs:ty),*]) => {$(
        const _: () = {
            fn outside(ours: $ours, theirs: $theirs) {
                serves(ours.layer(theirs.layer(Handler)));
            }
            fn inside(ours: $ours, theirs: $theirs) {
                serves(theirs.layer(ours.layer(Handler)));
            }
        };
    )*};
}

type Retry = RetryLayer<tower_retry_jitter::http::Http>;
type Breaker = BreakerLayer<Circuit, tower_breaker::http::Http>;
type BoxRequest<B> = MapRequestLayer<fn(Request<B>) -> Request<Body>>;

fit!(
    [HttpDeadlineLayer, Retry, Breaker, HttpClassifyLayer, RespondLayer, ServerIdempotentLayer, HttpApprovalLayer],
    [
        TraceLayer<HttpMakeClassifier>,
        TimeoutLayer,
        CompressionLayer,
        DecompressionLayer,
        CorsLayer,
        CatchPanicLayer<DefaultResponseForPanic>,
        FollowRedirectLayer
    ]
);

// These are a server's. The retry layer takes the bodies that they make only once they are boxed.
fit!(
    [
        HttpDeadlineLayer,
        Breaker,
        HttpClassifyLayer,
        RespondLayer,
        ServerIdempotentLayer,
        HttpApprovalLayer
    ],
    [RequestDecompressionLayer, RequestBodyLimitLayer]
);

// A `TimeoutBody` is not `Unpin`, so a layer that reads ahead in it needs it boxed.
fit!(
    [HttpDeadlineLayer, Breaker, HttpClassifyLayer, RespondLayer],
    [RequestBodyTimeoutLayer]
);
fit!(
    [HttpDeadlineLayer, RespondLayer, HttpApprovalLayer],
    [ResponseBodyTimeoutLayer]
);

fn boxed_timeouts(
    request: (RequestBodyTimeoutLayer, BoxRequest<TimeoutBody<Body>>),
    ours: (ServerIdempotentLayer, HttpApprovalLayer, Breaker),
    response: ResponseBodyTimeoutLayer,
) {
    let boxed =
        MapResponseLayer::new(|response: Response<TimeoutBody<Body>>| response.map(Body::new));
    serves((request, ours, boxed, response).layer(Handler));
}
