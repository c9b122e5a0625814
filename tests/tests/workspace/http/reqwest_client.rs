use std::{convert::Infallible, time::Duration};

use axum::{
    Router,
    http::StatusCode,
    response::{IntoResponse, Redirect},
    routing::post,
};
use examples::loopback::{reqwest_builder, serve};
use futures_util::stream;
use reqwest::{Body, Client, redirect::Policy};
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_breaker::BreakerLayer;
use tower_classify::{Class, ClassifyLayer, Code};
use tower_deadline::DeadlineLayer;

use super::{
    hyper_client::retry,
    upstream::{Reply, Upstream, answer, closed_port, status},
};

const LONG: Duration = Duration::from_secs(60);

fn client() -> Client {
    reqwest_builder().build().unwrap()
}

/// In memory, empty, and streamed with and without a length.
fn bodies() -> [Body; 4] {
    let streamed = Body::wrap_stream(stream::iter([Ok::<_, Infallible>("order 7")]));
    let sized = Body::wrap(String::from("order 7"));
    ["order 7".into(), "".into(), streamed, sized]
}

#[tokio::test]
async fn a_client_drops_in_and_its_responses_are_whole() {
    let json = answer(200, &[("content-type", "application/json")], "[7]");
    let server = Upstream::start([status(429), json]).await;
    let url = format!("{}orders?page=2", server.url);
    let client = client();
    let request = client
        .post(&url)
        .bearer_auth("token")
        .body("order 7")
        .build()
        .unwrap();

    let stack = ServiceBuilder::new()
        .layer(DeadlineLayer::http(LONG))
        .layer(retry())
        .layer(BreakerLayer::http().per_host())
        .layer(DeadlineLayer::http(LONG))
        .service(client);
    let response = tokio::spawn(async move { stack.oneshot(request).await })
        .await
        .unwrap()
        .unwrap();

    assert_eq!(
        (response.url().as_str(), response.content_length()),
        (&*url, Some(3))
    );
    assert!(response.remote_addr().is_some());
    assert_eq!(response.json::<[u8; 1]>().await.unwrap(), [7]);
    assert_eq!(server.requests().len(), 2);
    for seen in server.requests() {
        assert_eq!(seen.body(), "order 7");
        assert_eq!(seen.headers()["authorization"], "Bearer token");
    }
}

#[tokio::test]
async fn a_larger_body_or_a_stream_is_sent_once() {
    let streamed = Body::wrap_stream(stream::iter(["123", "456"].map(Ok::<_, Infallible>)));
    for (body, limit) in [(Body::from("123456"), 5), (streamed, 100)] {
        let server = Upstream::start([status(429)]).await;
        let request = client().post(&server.url).body(body).build().unwrap();
        let response = retry()
            .replay_limit(limit)
            .layer(client())
            .oneshot(request)
            .await
            .unwrap();
        assert_eq!(
            (response.status().as_u16(), server.requests().len()),
            (429, 1)
        );
        assert_eq!(server.requests()[0].body(), "123456");
    }
}

#[tokio::test]
async fn a_post_that_commits_and_redirects_to_a_closed_port_is_in_doubt() {
    let (_socket, closed) = closed_port();
    for redirect in [302, 303, 307] {
        let location = format!("http://{closed}/");
        let server = Upstream::start([answer(redirect, &[("location", &location)], "")]).await;
        let request = client().post(&server.url).body("order 7").build().unwrap();
        let failure = retry().layer(client()).oneshot(request).await.unwrap_err();
        assert_eq!(
            (failure.class(), server.requests().len()),
            (Class::Ambiguous, 1)
        );
    }
}

#[tokio::test]
async fn a_post_that_commits_and_redirects_to_a_429_is_in_doubt() {
    let cases = ["/receipt", "/"].map(|location| bodies().map(|body| (location, body)));
    for (location, body) in cases.into_iter().flatten() {
        let server =
            Upstream::start([answer(303, &[("location", location)], ""), status(429)]).await;
        let request = client().post(&server.url).body(body).build().unwrap();
        let stack = (ClassifyLayer::http(), retry(), BreakerLayer::http()).layer(client());
        assert_eq!(
            stack.oneshot(request).await.unwrap_err().class(),
            Class::Ambiguous
        );
        assert_eq!(server.requests().len(), 2);
    }
}

#[tokio::test]
async fn a_post_that_was_not_redirected_is_retried_after_a_429_however_slow() {
    for body in ["order 7", ""] {
        let server = Upstream::start([Reply::Stall(429), status(200)]).await;
        let request = client().post(&server.url).body(body).build().unwrap();
        let stack = (
            retry(),
            BreakerLayer::http(),
            DeadlineLayer::http(LONG),
            ClassifyLayer::http(),
        );
        let response = stack.layer(client()).oneshot(request).await.unwrap();
        assert_eq!(
            (response.status().as_u16(), server.requests().len()),
            (200, 2)
        );
    }
}

#[tokio::test]
async fn two_presets_do_not_take_each_others_watch_for_a_redirect() {
    for body in bodies() {
        let server = Upstream::start([status(429)]).await;
        let request = client().post(&server.url).body(body).build().unwrap();
        let stack = (ClassifyLayer::http(), BreakerLayer::http()).layer(client());
        let failure = stack.oneshot(request).await.unwrap_err();
        assert_eq!(failure.class(), Class::Retryable);
    }
}

#[tokio::test]
async fn a_stream_arrives_whole_over_http2_and_its_redirect_is_seen() {
    let form = post(async |order: String| match &*order {
        "order 7" => Redirect::to("/").into_response(),
        _ => StatusCode::BAD_REQUEST.into_response(),
    });
    let app = Router::new().route("/", form.get(StatusCode::TOO_MANY_REQUESTS));
    let url = serve(app).await.unwrap();
    let client = reqwest_builder().http2_prior_knowledge().build().unwrap();
    let (redirected, refused) = (Class::Ambiguous, Class::Fatal);
    for (body, class) in bodies()
        .into_iter()
        .zip([redirected, refused, redirected, redirected])
    {
        let request = client.post(&url).body(body).build().unwrap();
        let call = ClassifyLayer::http().layer(client.clone()).oneshot(request);
        assert_eq!(call.await.unwrap_err().class(), class);
    }
}

#[tokio::test]
async fn behind_an_adapter_a_post_is_sent_again_only_if_it_was_not_redirected() {
    let (_socket, closed) = closed_port();
    let redirect = |to: &str| answer(303, &[("location", to)], "");
    for (first, posts) in [
        (redirect(&format!("http://{closed}/")), 1),
        (redirect("/receipt"), 1),
        (status(429), 3),
    ] {
        let server = Upstream::start([first, status(429)]).await;
        let adapter = client()
            .map_request(|request: http::Request<String>| request.try_into().unwrap())
            .map_response(http::Response::<Body>::from);
        let request = http::Request::post(&server.url).body("order 7".into());
        let _ = retry().layer(adapter).oneshot(request.unwrap()).await;
        let seen = server.requests();
        assert_eq!(
            seen.iter().filter(|it| it.method() == "POST").count(),
            posts
        );
    }
}

#[tokio::test]
async fn a_307_is_still_followed_with_its_body() {
    let server = Upstream::start([answer(307, &[("location", "/new")], ""), status(200)]).await;
    let request = client().post(&server.url).body("order 7").build().unwrap();
    assert_eq!(
        retry()
            .layer(client())
            .oneshot(request)
            .await
            .unwrap()
            .url()
            .path(),
        "/new"
    );
    assert_eq!(server.requests()[1].body(), "order 7");
}

#[tokio::test]
async fn a_refused_connection_was_not_sent_if_no_redirect_can_have_come_first() {
    let (_socket, closed) = closed_port();
    let url = format!("http://{closed}/");

    let read = ClassifyLayer::http()
        .layer(client())
        .oneshot(client().get(&url).build().unwrap());
    assert_eq!(read.await.unwrap_err().class(), Class::Retryable);

    let direct = reqwest_builder().redirect(Policy::none()).build().unwrap();
    let stack = retry().layer(ClassifyLayer::http().no_redirects().layer(direct));
    let write = stack.oneshot(client().post(&url).build().unwrap());
    assert_eq!(write.await.unwrap_err().class(), Class::Retryable);
}

#[tokio::test]
async fn its_own_timeout_is_a_timeout() {
    let server = Upstream::start([Reply::Hang]).await;
    let request = client()
        .post(&server.url)
        .timeout(Duration::from_millis(50));
    let failure = retry()
        .layer(client())
        .oneshot(request.build().unwrap())
        .await
        .unwrap_err();
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::Timeout, Class::Ambiguous)
    );
}

#[tokio::test]
async fn a_stream_that_goes_silent_times_out_and_closes_its_connection() {
    let server = Upstream::start([Reply::Stall(200)]).await;
    let stack = DeadlineLayer::http(LONG)
        .idle(Duration::from_millis(100))
        .layer(client());
    let request = client().get(&server.url).build().unwrap();
    let response = stack.clone().oneshot(request).await.unwrap();
    assert!(response.text().await.unwrap_err().is_timeout());
    assert!(server.sees_a_connection_close().await);
    drop(stack);
}
