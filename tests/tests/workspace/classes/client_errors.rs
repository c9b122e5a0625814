//! The errors of reqwest, hyper and tonic, through a bare `?`.

use std::time::Duration;

use anyhow::Context;
use examples::shop_grpc::{Order, ShopClient};
use http::Request;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tonic::transport::Endpoint;
use tower_classify::{Class, Code, Failure};

use super::client;
use crate::{
    grpc::shop::channel_to,
    http::upstream::{Reply, Upstream, answer, closed_port, hyper_client, status},
};

async fn verdict(call: impl AsyncFnOnce() -> Result<(), Failure>) -> (Code, Class) {
    let failure = call().await.unwrap_err();
    (failure.code(), failure.class())
}

const REFUSED: (Code, Class) = (Code::Unavailable, Class::Retryable);
const LOST: (Code, Class) = (Code::Failed, Class::Ambiguous);

#[tokio::test]
async fn reqwests_errors_have_their_class() {
    for (reply, expected) in [
        (status(404), (Code::NotFound, Class::Fatal)),
        (status(429), (Code::RateLimited, Class::Retryable)),
        (status(408), (Code::Timeout, Class::Ambiguous)),
        (status(503), LOST),
        (Reply::Reset, LOST),
        (Reply::Hang, (Code::Timeout, Class::Ambiguous)),
    ] {
        let hangs = matches!(reply, Reply::Hang);
        let limit = Duration::from_millis(if hangs { 20 } else { 60_000 });
        let server = Upstream::start([reply]).await;
        let post = async || {
            let request = client().post(&server.url).timeout(limit);
            request.send().await?.error_for_status().map(drop)
        };
        assert_eq!(verdict(async || Ok(post().await?)).await, expected);
        let with_context = async || Ok(post().await.context("while paying")?);
        assert_eq!(verdict(with_context).await, expected);
    }
    let unbuilt = async || Ok(client().post("no url").send().await.map(drop)?);
    assert_eq!(verdict(unbuilt).await, (Code::Rejected, Class::Fatal));
}

#[tokio::test]
async fn reqwests_error_after_a_redirect_is_in_doubt() {
    let (_held, dead) = closed_port();
    for location in [format!("http://{dead}/"), "ftp://127.0.0.1/".into()] {
        let server = Upstream::start([answer(303, &[("location", &location)], "")]).await;
        let post = async || Ok(client().post(&server.url).send().await.map(drop)?);
        assert_eq!(verdict(post).await.1, Class::Ambiguous, "{location}");
    }
}

#[tokio::test]
async fn hypers_errors_have_their_class() {
    let ((_held, dead), server) = (closed_port(), Upstream::start([Reply::Reset]).await);
    let post = |url: &str| Request::post(url).body(String::new()).unwrap();
    for (url, expected) in [
        (format!("http://{dead}/"), REFUSED),
        (server.url.clone(), LOST),
    ] {
        let pooled = async || Ok(hyper_client().request(post(&url)).await.map(drop)?);
        assert_eq!(verdict(pooled).await, expected);

        let bare = async || {
            let socket = TcpStream::connect(url["http://".len()..].trim_end_matches('/')).await?;
            let handshake = hyper::client::conn::http1::handshake(TokioIo::new(socket));
            let (mut sender, connection) = handshake.await?;
            tokio::spawn(connection);
            Ok(sender.send_request(post("/")).await.map(drop)?)
        };
        assert_eq!(verdict(bare).await, expected);
    }
}

#[tokio::test]
async fn tonics_errors_have_their_class() {
    let (_held, dead) = closed_port();
    let endpoint = Endpoint::from_shared(format!("http://{dead}")).unwrap();
    let connect = async || Ok(endpoint.connect().await.map(drop)?);
    assert_eq!(verdict(connect).await, REFUSED);

    let mut shop = ShopClient::new(channel_to(dead));
    let call = async || Ok(shop.refund(Order { id: 7 }).await.map(drop)?);
    assert_eq!(verdict(call).await, REFUSED);

    let missing = async || Err(tonic::Status::not_found("no such order"))?;
    assert_eq!(verdict(missing).await, (Code::NotFound, Class::Fatal));
}
