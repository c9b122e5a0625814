//! The layers of tower and tower-http. One that is not `Clone` and `Sync` has a `Buffer`, as it would in use.

use std::{
    future::{Ready, ready},
    time::Duration,
};

use axum::body::Body;
use http::{
    HeaderValue, StatusCode,
    header::{AUTHORIZATION, SERVER, USER_AGENT},
};
use tower::{
    BoxError, Layer, Service,
    balance::p2c::Balance,
    buffer::Buffer,
    discover::ServiceList,
    filter::{AsyncFilter, Filter},
    hedge::{self, Hedge},
    limit::{ConcurrencyLimit, RateLimitLayer},
    load::{CompleteOnResponse, PendingRequests},
    load_shed::LoadShed,
    reconnect::Reconnect,
    retry::{self, Retry},
    service_fn,
    spawn_ready::SpawnReady,
    steer::Steer,
    timeout::Timeout,
};
use tower_classify::{Class, Failure};
use tower_http::{
    body::Limited,
    catch_panic::CatchPanicLayer,
    compression::CompressionLayer,
    cors::CorsLayer,
    decompression::{DecompressionBody, DecompressionLayer, RequestDecompressionLayer},
    follow_redirect::FollowRedirectLayer,
    limit::RequestBodyLimitLayer,
    normalize_path::NormalizePathLayer,
    request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer},
    sensitive_headers::SetSensitiveHeadersLayer,
    set_header::{SetRequestHeaderLayer, SetResponseHeaderLayer},
    timeout::{RequestBodyTimeoutLayer, ResponseBodyTimeoutLayer, TimeoutBody, TimeoutLayer},
    trace::TraceLayer,
    validate_request::ValidateRequestHeaderLayer,
};

use super::{
    SECOND,
    layer::{Boxed, Named, Request, Response, boxed, http, plain},
    wire::Copyable,
};

const TIMEOUT: Duration = SECOND.saturating_mul(5);

pub(super) fn tower<Req: Copyable, Res: Send + 'static>() -> Vec<Named<Req, Res>> {
    vec![
        ("buffer", buffered),
        ("concurrency_limit", |s| boxed(ConcurrencyLimit::new(s, 1))),
        ("rate_limit", |s| {
            buffered(RateLimitLayer::new(2, SECOND / 10).layer(s))
        }),
        ("load_shed", |s| {
            boxed(LoadShed::new(ConcurrencyLimit::new(s, 1)))
        }),
        ("timeout", |s| boxed(Timeout::new(s, TIMEOUT))),
        ("retry", |s| boxed(Retry::new(OnceIfUnchanged(true), s))),
        ("filter", |s| boxed(Filter::new(s, Ok::<Req, BoxError>))),
        ("async_filter", |s| {
            boxed(AsyncFilter::new(s, |request: Req| {
                ready(Ok::<_, BoxError>(request))
            }))
        }),
        ("balance", |s| {
            let endpoints =
                [s.clone(), s].map(|s| PendingRequests::new(s, CompleteOnResponse::default()));
            buffered(Balance::new(ServiceList::new(endpoints)))
        }),
        ("spawn_ready", |s| buffered(SpawnReady::new(s))),
        ("hedge", |s| {
            buffered(Hedge::new(s, NoWrites, 0, 0.9, 60 * SECOND))
        }),
        ("steer", |s| {
            buffered(Steer::new([s.clone(), s], |_: &Req, _: &[_]| 1))
        }),
        ("reconnect", |s| {
            let connect = service_fn(move |()| ready(Ok::<_, BoxError>(s.clone())));
            buffered(Reconnect::new(connect, ()))
        }),
    ]
}

pub(super) const TOWER_HTTP: &[Named<Request, Response>] = &[
    ("trace", |s| plain(TraceLayer::new_for_http(), s)),
    ("http timeout", |s| {
        plain(
            TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, TIMEOUT),
            s,
        )
    }),
    ("body timeouts", |s| {
        let both = (
            RequestBodyTimeoutLayer::new(TIMEOUT),
            ResponseBodyTimeoutLayer::new(TIMEOUT),
        );
        http::<_, TimeoutBody<Body>, _>(both, s)
    }),
    ("compression", |s| plain(CompressionLayer::new(), s)),
    ("decompression", |s| {
        plain((DecompressionLayer::new(), CompressionLayer::new()), s)
    }),
    ("request decompression", |s| {
        http::<_, DecompressionBody<Body>, _>(RequestDecompressionLayer::new(), s)
    }),
    ("cors", |s| plain(CorsLayer::very_permissive(), s)),
    ("body limit", |s| {
        http::<_, Limited<Body>, _>(RequestBodyLimitLayer::new(1024), s)
    }),
    ("catch_panic", |s| plain(CatchPanicLayer::new(), s)),
    ("follow_redirect", |s| plain(FollowRedirectLayer::new(), s)),
    ("headers", |s| {
        let name = HeaderValue::from_static("shop");
        let layers = (
            NormalizePathLayer::trim_trailing_slash(),
            SetSensitiveHeadersLayer::new([AUTHORIZATION]),
            SetRequestIdLayer::x_request_id(MakeRequestUuid),
            PropagateRequestIdLayer::x_request_id(),
            ValidateRequestHeaderLayer::accept("application/json"),
            SetRequestHeaderLayer::appending(USER_AGENT, name.clone()),
            SetResponseHeaderLayer::overriding(SERVER, name),
        );
        plain(layers, s)
    }),
];

fn buffered<S, Req: Send + 'static>(service: S) -> Boxed<Req, S::Response>
where
    S: Service<Req, Error = BoxError, Future: Send + 'static> + Send + 'static,
{
    boxed(Buffer::new(service, 1))
}

/// A policy for tower's retry that goes by the class.
#[derive(Clone)]
struct OnceIfUnchanged(bool);

impl<Req: Copyable, Res> retry::Policy<Req, Res, BoxError> for OnceIfUnchanged {
    type Future = Ready<()>;

    fn retry(&mut self, _: &mut Req, result: &mut Result<Res, BoxError>) -> Option<Ready<()>> {
        let failure = result.as_ref().err()?.downcast_ref::<Failure>()?;
        let is_safe = failure.class() == Class::Retryable && failure.allows_retries();
        (is_safe && std::mem::take(&mut self.0)).then(|| ready(()))
    }

    fn clone_request(&mut self, request: &Req) -> Option<Req> {
        request.copy()
    }
}

/// Every job is a write, which tower's hedge copies but must not send.
#[derive(Clone)]
struct NoWrites;

impl<Req: Copyable> hedge::Policy<Req> for NoWrites {
    fn clone_request(&self, request: &Req) -> Option<Req> {
        request.copy()
    }

    fn can_retry(&self, _: &Req) -> bool {
        false
    }
}
