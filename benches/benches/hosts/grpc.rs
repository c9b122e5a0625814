//! A unary call whose message comes back, with layers on the client and on the server.

use std::{convert::Infallible, time::Duration};

use axum::{body::Bytes, http};
use benches::Comparison;
use http_body_util::{BodyExt, Full};
use tokio::runtime::Runtime;
use tonic::{
    Request, Response, Status,
    body::Body,
    client::{self, GrpcService},
    server,
    transport::{Channel, Endpoint, Server, server::TcpIncoming},
};
use tonic_prost::ProstCodec;
use tower::{
    BoxError, ServiceBuilder, filter::AsyncFilterLayer, service_fn, timeout::TimeoutLayer,
};
use tower_breaker::BreakerLayer;
use tower_classify::{Effect, RespondLayer};
use tower_deadline::DeadlineLayer;
use tower_retry_jitter::RetryLayer;

use crate::{ATTEMPT_TIME, CALL_TIME, SIZES, peer, timed};

pub(crate) fn compare(runtime: &Runtime) {
    for (size, bytes) in SIZES {
        let message = Bytes::from(vec![b'x'; bytes]);
        Comparison::new(
            format!("tonic unary call, {size}"),
            calls(runtime, ours(), &message),
        )
        .against("no layers", None, calls(runtime, bare(), &message))
        .against(
            "tower's timeout and retry",
            (bytes == SIZES[0].1).then_some(0.93),
            calls(runtime, towers(), &message),
        )
        .run();
    }
}

/// What a generated client takes.
trait Transport:
    GrpcService<
        Body,
        ResponseBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    >
{
}

impl<T> Transport for T where
    T: GrpcService<
            Body,
            ResponseBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
        >
{
}

fn bare() -> impl Transport {
    let (incoming, channel) = listen();
    tokio::spawn(Server::builder().serve_with_incoming(service_fn(echo), incoming));
    channel
}

fn ours() -> impl Transport {
    let (incoming, channel) = listen();
    let server = Server::builder()
        .layer(RespondLayer::grpc())
        .layer(DeadlineLayer::grpc(CALL_TIME))
        .layer(BreakerLayer::grpc().per_method());
    tokio::spawn(server.serve_with_incoming(service_fn(echo), incoming));
    ServiceBuilder::new()
        .layer(RespondLayer::grpc())
        .layer(DeadlineLayer::grpc(CALL_TIME))
        .layer(RetryLayer::grpc().effect(Effect::Read))
        .layer(BreakerLayer::grpc())
        .layer(DeadlineLayer::grpc(ATTEMPT_TIME))
        .service(channel)
}

/// It has no breaker, and sends no deadline to its server.
fn towers() -> impl Transport {
    let (incoming, channel) = listen();
    let server = Server::builder().layer(TimeoutLayer::new(CALL_TIME));
    tokio::spawn(server.serve_with_incoming(service_fn(echo), incoming));
    let is_unavailable = |response: &http::Response<Body>| {
        let status = response.headers().get(Status::GRPC_STATUS);
        status.is_some_and(|status| status == "14")
    };
    ServiceBuilder::new()
        .timeout(CALL_TIME)
        .layer(AsyncFilterLayer::new(buffer))
        .layer(peer::retry(
            |request: &http::Request<Bytes>| Some(request.clone()),
            is_unavailable,
        ))
        .timeout(ATTEMPT_TIME)
        .map_request(|request: http::Request<Bytes>| request.map(|it| Body::new(Full::new(it))))
        .service(channel)
}

/// A body must be read before tower's retry can copy it.
async fn buffer(request: http::Request<Body>) -> Result<http::Request<Bytes>, BoxError> {
    let (parts, body) = request.into_parts();
    Ok(http::Request::from_parts(
        parts,
        body.collect().await?.to_bytes(),
    ))
}

fn listen() -> (TcpIncoming, Channel) {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let channel = Endpoint::from_shared(url).unwrap().connect_lazy();
    (incoming.with_nodelay(Some(true)), channel)
}

async fn echo(request: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
    let method = service_fn(async |call: Request<Bytes>| Ok(Response::new(call.into_inner())));
    Ok(server::Grpc::new(ProstCodec::<Bytes, Bytes>::default())
        .unary(method, request)
        .await)
}

fn calls(
    runtime: &Runtime,
    transport: impl Transport,
    message: &Bytes,
) -> impl FnMut(u64) -> Duration {
    let mut client = client::Grpc::new(transport);
    timed(runtime, async move || {
        client
            .ready()
            .await
            .map_err(Into::<BoxError>::into)
            .unwrap();
        let path = http::uri::PathAndQuery::from_static("/bench.Echo/Echo");
        let codec = ProstCodec::<Bytes, Bytes>::default();
        let reply = client
            .unary(Request::new(message.clone()), path, codec)
            .await;
        assert_eq!(reply.unwrap().into_inner().len(), message.len());
    })
}
