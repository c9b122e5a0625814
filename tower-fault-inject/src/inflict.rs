//! What each fault does to a call.

use std::{
    future::{pending, poll_fn},
    io,
    time::Duration,
};

use futures_util::future::join;
use tokio::time::sleep;
use tower_classify::{BoxError, Code, Failure};
use tower_service::Service;

use crate::{Fault, fault::Kind};

pub(crate) async fn inflict<S, Req, Res>(
    fault: Fault<Req, Res>,
    ready: S,
    request: Req,
) -> Result<Res, Failure>
where
    S: Service<Req, Response = Res, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    Req: Send + 'static,
    Res: Send + 'static,
{
    match &*fault.0 {
        Kind::Delay(time) => {
            sleep(*time).await;
            send(ready, request).await
        }
        Kind::SlowReply(time) => {
            let answer = send(ready, request).await;
            sleep(*time).await;
            answer
        }
        Kind::Hang => pending().await,
        Kind::HangAfterCommit => {
            drop(send(ready, request).await);
            pending().await
        }
        Kind::Refuse(failure) => Err(failure.clone()),
        Kind::LoseReply => {
            drop(send(ready, request).await);
            let reset = io::Error::from(io::ErrorKind::ConnectionReset);
            Err(Failure::ambiguous("the connection was reset").with_source(reset))
        }
        Kind::LateCommit(after) => {
            send_later(ready.clone(), request, *after);
            Err(Failure::new(Code::Timeout, "no answer came in time"))
        }
        Kind::Garbage(spoil) => send(ready, request).await.map(spoil),
        Kind::Duplicate(copy) => {
            let second = send_when_ready(ready.clone(), copy(&request));
            join(send(ready, request), second).await.0
        }
        Kind::Redeliver(after, copy) => {
            send_later(ready.clone(), copy(&request), *after);
            send(ready, request).await
        }
    }
}

async fn send<S, Req>(mut ready: S, request: Req) -> Result<S::Response, Failure>
where
    S: Service<Req, Error: Into<BoxError>>,
{
    ready.call(request).await.map_err(Failure::from_error)
}

async fn send_when_ready<S, Req>(mut service: S, request: Req)
where
    S: Service<Req, Error: Into<BoxError>>,
{
    if poll_fn(|cx| service.poll_ready(cx).map_err(drop))
        .await
        .is_ok()
    {
        drop(send(service, request).await);
    }
}

/// A request on its way outlives its caller, and holds no capacity until it arrives.
fn send_later<S, Req>(service: S, request: Req, after: Duration)
where
    S: Service<Req, Error: Into<BoxError>, Future: Send> + Send + 'static,
    Req: Send + 'static,
{
    let arrival = sleep(after);
    tokio::spawn(async move {
        arrival.await;
        send_when_ready(service, request).await;
    });
}
