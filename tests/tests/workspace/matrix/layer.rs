//! Layers with their types erased.

use axum::body::Body;
use bytes::Bytes;
use tower::{BoxError, Layer, Service, ServiceExt, util::BoxCloneSyncService};

pub(super) type Boxed<Req, Res> = BoxCloneSyncService<Req, Res, BoxError>;
pub(super) type Request = http::Request<Body>;
pub(super) type Response = http::Response<Body>;

/// A name, and what makes a new layer around a service.
pub(super) type Named<Req, Res> = (&'static str, fn(Boxed<Req, Res>) -> Boxed<Req, Res>);

pub(super) fn boxed<S, Req>(service: S) -> Boxed<Req, S::Response>
where
    S: Service<Req, Error: Into<BoxError> + 'static, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static,
{
    Boxed::new(service.map_err(Into::into))
}

/// Applies a layer that may change the types of the bodies, and changes them back.
pub(super) fn http<L, In, Out>(
    layer: L,
    inner: Boxed<Request, Response>,
) -> Boxed<Request, Response>
where
    L: Layer<Boxed<http::Request<In>, Response>>,
    L::Service: Service<
            Request,
            Response = http::Response<Out>,
            Error: Into<BoxError> + 'static,
            Future: Send + 'static,
        >,
    L::Service: Clone + Send + Sync + 'static,
    In: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let inner = Boxed::new(inner.map_request(|request: http::Request<In>| request.map(Body::new)));
    boxed(
        layer
            .layer(inner)
            .map_response(|response| response.map(Body::new)),
    )
}

/// Applies a layer that passes the request's body on as it is.
pub(super) fn plain<L, Out>(layer: L, inner: Boxed<Request, Response>) -> Boxed<Request, Response>
where
    L: Layer<Boxed<Request, Response>>,
    L::Service: Service<
            Request,
            Response = http::Response<Out>,
            Error: Into<BoxError> + 'static,
            Future: Send + 'static,
        >,
    L::Service: Clone + Send + Sync + 'static,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    http::<L, Body, Out>(layer, inner)
}
