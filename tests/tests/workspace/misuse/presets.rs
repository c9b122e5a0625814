//! A warning is given once in a process, so each case runs in a process of its own.

use std::{env, io, process::Command, time::Duration};

use axum::{
    Router,
    body::Body,
    http::{Request, StatusCode},
    routing::get,
};
use examples::loopback::reqwest_builder;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use tonic::{service::Routes, transport::Channel};
use tower::{Layer, ServiceExt};
use tower_breaker::BreakerLayer;
use tower_classify::{ClassifyLayer, RespondLayer};
use tower_deadline::DeadlineLayer;
use tower_degrade::DegradeLayer;
use tower_retry_jitter::RetryLayer;

const CASE: &str = "MISUSE_CASE";

async fn play(case: &str) {
    let reqwest = reqwest_builder().build().unwrap();
    let hyper = Client::builder(TokioExecutor::new()).build_http::<String>();
    // Never called, so it never connects.
    let channel = Channel::from_static("http://127.0.0.1:1").connect_lazy();
    let deadline = DeadlineLayer::new(Duration::MAX);
    match case {
        "axum" | "axum with a log" => {
            if case.ends_with("log") {
                tracing_subscriber::fmt().with_writer(io::stderr).init();
            }
            let app = Router::new()
                .route("/", get(StatusCode::INTERNAL_SERVER_ERROR))
                .layer((RespondLayer::http(), BreakerLayer::new(), deadline));
            for _ in 0..20 {
                let Ok(response) = app.clone().oneshot(Request::new(Body::empty())).await;
                assert_eq!(response.status(), 500);
            }
        }
        "breaker on reqwest" => drop(BreakerLayer::new().layer(reqwest)),
        "breaker on a tonic server" => drop(BreakerLayer::new().layer(Routes::default())),
        "retry on hyper" => drop(RetryLayer::new().layer(hyper)),
        "degrade on hyper" => drop(DegradeLayer::<(), ()>::reads().layer(hyper)),
        "http on a channel" => drop(RetryLayer::http().layer(channel)),
        "no mistake" => {
            drop((BreakerLayer::new(), ClassifyLayer::http()).layer(hyper.clone()));
            drop((RetryLayer::http(), BreakerLayer::http(), deadline).layer(reqwest));
            drop((RetryLayer::grpc(), BreakerLayer::grpc()).layer(channel));
            drop(BreakerLayer::new().failure_of(|_: &()| None).layer(hyper));
        }
        _ => unreachable!(),
    }
}

#[tokio::test]
async fn a_layer_that_cannot_read_the_responses_names_the_one_that_can() {
    if let Ok(case) = env::var(CASE) {
        return play(&case).await;
    }
    let name = "misuse::presets::a_layer_that_cannot_read_the_responses_names_the_one_that_can";
    for (case, advice) in [
        ("axum", Some("use `BreakerLayer::http()`")),
        ("axum with a log", Some("WARN")),
        ("breaker on reqwest", Some("use `BreakerLayer::http()`")),
        ("breaker on a tonic server", Some("`BreakerLayer::grpc()`")),
        ("retry on hyper", Some("use `RetryLayer::http()`")),
        ("degrade on hyper", Some("put `ClassifyLayer::http()`")),
        ("http on a channel", Some("use its `grpc()`")),
        ("no mistake", None),
    ] {
        let mut child = Command::new(env::current_exe().unwrap());
        let output = child
            .args(["--exact", name, "--nocapture"])
            .env(CASE, case)
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{case}: {said}");
        assert_eq!(
            said.lines().count(),
            usize::from(advice.is_some()),
            "{case}: {said}"
        );
        assert!(said.contains(advice.unwrap_or_default()), "{case}: {said}");
    }
}
