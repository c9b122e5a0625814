//! Carries jobs as HTTP or gRPC, so that one set of probes serves every kind of stack.

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, future::BoxFuture, stream};
use http::{HeaderMap, Method, StatusCode, header};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::time::{Instant, sleep};
use tower::{BoxError, Service, ServiceExt};
use tower_classify::{Class, ClassifyLayer, Code, Failure, capacity, grpc};
use tower_http::decompression::DecompressionLayer;

use super::{
    SECOND,
    layer::{Boxed, Request, Response, plain},
    shop::{Act, Job, Shop},
};

/// Long enough to be compressed.
const TEXT: &str = "a part of a body, which must arrive whole and in time\n";
const PARTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Wire {
    pub(super) grpc: bool,
    /// Whether both bodies come in parts, with pauses between them.
    pub(super) streams: bool,
}

/// A request that tower's retry and hedge can copy.
pub(super) trait Copyable: Sized + Send + 'static {
    fn copy(&self) -> Option<Self>;
}

impl Copyable for Job {
    fn copy(&self) -> Option<Self> {
        Some(*self)
    }
}

impl Copyable for Request {
    fn copy(&self) -> Option<Self> {
        let &(wire, job) = self.extensions().get::<(Wire, Job)>()?;
        let mut copy = wire.request(job);
        copy.headers_mut().clone_from(self.headers());
        Some(copy)
    }
}

impl Wire {
    /// Sends jobs through `stack`, and reads the responses as our clients do.
    pub(super) fn client(self, stack: Boxed<Request, Response>) -> Boxed<Job, u32> {
        let classify = if self.grpc {
            ClassifyLayer::grpc()
        } else {
            ClassifyLayer::http()
        };
        let stack = plain(classify, plain(DecompressionLayer::new(), stack));
        Boxed::new(
            stack
                .map_request(move |job| self.request(job))
                .and_then(move |response| self.read(response)),
        )
    }

    pub(super) fn server(self, shop: Shop) -> Boxed<Request, Response> {
        Boxed::new(Server(self, shop))
    }

    fn request(self, job: Job) -> Request {
        let body = if self.streams {
            parts(SECOND / 100, None)
        } else {
            Body::from(TEXT.repeat(PARTS))
        };
        http::Request::post(format!("http://shop.example/{}/{:?}", job.id, job.act))
            .header("idempotency-key", format!("{}-{:?}", job.id, job.act))
            .header(header::ORIGIN, "http://app.example")
            .extension((self, job))
            .body(body)
            .unwrap()
    }

    fn response(self, id: u32) -> Response {
        let trailers = self
            .grpc
            .then(|| HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]));
        let (media_type, body) = match (self.grpc, self.streams) {
            (true, streams) => (
                "application/grpc",
                parts(u32::from(streams) * SECOND, trailers),
            ),
            (false, true) => ("text/event-stream", parts(SECOND, None)),
            (false, false) => ("text/plain", Body::from(TEXT.repeat(PARTS))),
        };
        let response = http::Response::builder().header(header::CONTENT_TYPE, media_type);
        response.header("job", id).body(body).unwrap()
    }

    /// A plain status, as a server that knows nothing of our classes gives.
    fn refusal(self, failure: &Failure) -> Response {
        if self.grpc {
            return grpc::response(failure).map(Body::from);
        }
        status(match failure.class() {
            Class::Retryable => StatusCode::TOO_MANY_REQUESTS,
            Class::Fatal => StatusCode::NOT_FOUND,
            Class::Ambiguous => StatusCode::INTERNAL_SERVER_ERROR,
        })
    }

    async fn read(self, response: Response) -> Result<u32, BoxError> {
        let Some(id) = response.headers().get("job") else {
            return Err(Failure::new(Code::InvalidResult, "no answer to the job").into());
        };
        let id = id.to_str()?.parse()?;
        let (began, body) = (Instant::now(), response.into_body().collect().await?);
        let status = body
            .trailers()
            .and_then(|trailers| trailers.get("grpc-status"));
        if self.grpc && status.is_none_or(|status| status != "0") {
            return Err(Failure::ambiguous("the stream did not end well").into());
        }
        assert_eq!(body.to_bytes(), TEXT.repeat(PARTS));
        assert!(
            !self.streams || began.elapsed() > SECOND * 3 / 2,
            "the stream was held back"
        );
        Ok(id)
    }
}

fn parts(pause: std::time::Duration, trailers: Option<HeaderMap>) -> Body {
    let parts = stream::iter(0..PARTS).then(move |part| async move {
        if part > 0 && !pause.is_zero() {
            sleep(pause).await;
        }
        Frame::data(Bytes::from(TEXT))
    });
    let frames = parts.chain(stream::iter(trailers.map(Frame::trailers)));
    Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>)))
}

fn status(status: StatusCode) -> Response {
    http::Response::builder()
        .status(status)
        .body(Body::from(TEXT))
        .unwrap()
}

#[derive(Clone)]
struct Server(Wire, Shop);

impl Service<Request> for Server {
    type Response = Response;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.1.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let (wire, mut shop) = (self.0, capacity::take_ready(&mut self.1));
        Box::pin(async move {
            // The page that a write is redirected to is busy.
            if request.method() == Method::GET {
                return Ok(status(StatusCode::TOO_MANY_REQUESTS));
            }
            let &(_, job) = request.extensions().get::<(Wire, Job)>().unwrap();
            let body = request.into_body().collect().await?.to_bytes();
            assert_eq!(body, TEXT.repeat(PARTS));
            match shop.call(job).await {
                Ok(_) if job.act == Act::Redirect => {
                    let mut response = status(StatusCode::SEE_OTHER);
                    response
                        .headers_mut()
                        .insert(header::LOCATION, "/receipt".parse()?);
                    Ok(response)
                }
                Ok(id) => Ok(wire.response(id)),
                Err(error) => error.downcast().map(|failure| wire.refusal(&failure)),
            }
        })
    }
}
