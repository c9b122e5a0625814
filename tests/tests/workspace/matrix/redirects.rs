//! A real client whose write is carried out, and then redirected to where it fails.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use axum::{
    Router,
    body::Body,
    http::{Request, StatusCode},
    response::Redirect,
    routing::{get, post},
};
use examples::loopback::serve;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use tokio::net::TcpSocket;
use tower::{Layer, ServiceExt};
use tower_classify::{Class, ClassifyLayer};
use tower_http::follow_redirect::FollowRedirectLayer;
use tower_retry_jitter::RetryLayer;

#[tokio::test]
async fn a_redirected_write_has_one_effect_and_is_in_doubt_on_either_side_of_the_retry_layer() {
    // Bound and not listening, so that it refuses connections.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let nowhere = format!("http://{}/", closed.local_addr().unwrap());

    // The second is a redirect back to the same URL, as after a form.
    for location in [nowhere, "/orders".to_owned()] {
        let effects = Arc::new(AtomicU32::new(0));
        let count = effects.clone();
        let order = post(async move || {
            count.fetch_add(1, Relaxed);
            Redirect::to(&location)
        });
        let orders = order.merge(get(StatusCode::TOO_MANY_REQUESTS));
        let url = serve(Router::new().route("/orders", orders)).await.unwrap();
        let write = || {
            Request::post(format!("{url}/orders"))
                .body(Body::empty())
                .unwrap()
        };
        let client = Client::builder(TokioExecutor::new()).build_http();
        let retry = RetryLayer::http().backoff(Default::default(), Default::default());
        let (classify, follow) = (ClassifyLayer::http(), FollowRedirectLayer::new());

        let inside = (&classify, &follow, &retry).layer(client.clone());
        let failure = inside.oneshot(write()).await.unwrap_err();
        assert_eq!(
            (failure.class(), effects.load(Relaxed)),
            (Class::Ambiguous, 1)
        );

        let outside = (&classify, &retry, &follow).layer(client);
        let failure = outside.oneshot(write()).await.unwrap_err();
        assert_eq!(
            (failure.class(), effects.load(Relaxed)),
            (Class::Ambiguous, 2)
        );
    }
}
