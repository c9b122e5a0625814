use std::{
    future::{Ready, ready},
    task::{Context, Poll},
    time::Duration,
};

use http::{Request, Response};
use http_body_util::BodyExt;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_classify::{
    Class, ClassifyLayer, Code, Failure, RespondLayer,
    http::{Buffered, Rendered},
};

use crate::http_responses::through;

pub(crate) async fn render(layer: RespondLayer, failure: Failure) -> Response<Buffered<String>> {
    let handler = service_fn(|()| ready(Err::<Response<String>, _>(failure.clone())));
    layer.layer(handler).oneshot(()).await.unwrap()
}

pub(crate) fn every_failure() -> impl Iterator<Item = Failure> {
    Code::ALL.iter().flat_map(|&code| {
        [Class::Retryable, Class::Fatal, Class::Ambiguous].map(|class| {
            Failure::new(code, "message")
                .with_class(class)
                .with_source("secret")
        })
    })
}

#[tokio::test]
async fn each_code_has_its_status() {
    for (code, status) in [
        (Code::Timeout, 504),
        (Code::RateLimited, 429),
        (Code::CircuitOpen, 503),
        (Code::StoreUnavailable, 503),
        (Code::InProgress, 409),
        (Code::OutcomeUnknown, 409),
        (Code::InvalidResult, 502),
        (Code::InvalidArguments, 400),
        (Code::UnknownTool, 404),
        (Code::Conflict, 422),
        (Code::TooLarge, 413),
        (Code::Unauthorized, 401),
        (Code::Denied, 403),
        (Code::ApprovalPending, 409),
        (Code::LoopDetected, 409),
        (Code::RunStopped, 409),
        (Code::BudgetExceeded, 409),
        (Code::Failed, 500),
    ] {
        let response = render(RespondLayer::http(), Failure::new(code, "")).await;
        assert_eq!(response.status(), status, "{code}");
        assert_eq!(
            response.headers().contains_key("retry-after"),
            status == 503
        );
        assert_eq!(
            response.extensions().get::<Rendered>().unwrap().0.code(),
            code
        );
    }
}

#[tokio::test]
async fn class_and_code_survive_a_hop() {
    for sent in every_failure() {
        let response = render(RespondLayer::http(), sent.clone()).await;
        let read = through(ClassifyLayer::http(), Request::default(), response)
            .await
            .unwrap_err();
        assert_eq!((read.code(), read.class()), (sent.code(), sent.class()));
    }
}

#[tokio::test]
async fn stuck_doubt_looks_like_doubt_to_a_client_that_knows_only_statuses() {
    for &code in Code::ALL
        .iter()
        .filter(|code| code.class() != Class::Ambiguous)
    {
        let failure = Failure::new(code, "").with_retry_after(Duration::from_secs(1));
        let response = render(RespondLayer::http(), failure.after_effect()).await;
        assert_eq!(response.status(), 500, "{code}");
        assert!(!response.headers().contains_key("retry-after"));
    }
}

#[tokio::test]
async fn a_problem_has_only_messages_that_were_written_for_the_client() {
    for (code, shown) in [
        (Code::Denied, true),
        (Code::InvalidArguments, true),
        (Code::Failed, false),
        (Code::ToolError, false),
        (Code::StoreUnavailable, false),
        (Code::Rejected, false),
    ] {
        let failure = Failure::new(code, "the \"message\"").with_source("secret");
        let response = render(RespondLayer::http(), failure).await;
        assert_eq!(
            response.headers()["content-type"],
            "application/problem+json"
        );
        let body = response.collect().await.unwrap().to_bytes();
        let problem: serde_json::Value = serde_json::from_slice(&body).unwrap();
        assert_eq!(problem["code"], code.as_str());
        assert_eq!(problem["detail"] == "the \"message\"", shown, "{code}");
        assert!(!problem.to_string().contains("secret"));
    }
}

#[tokio::test]
async fn a_wait_is_rounded_up() {
    let failure = Failure::retryable("").with_retry_after(Duration::from_millis(2001));
    assert_eq!(
        render(RespondLayer::http(), failure).await.headers()["retry-after"],
        "3"
    );
}

#[tokio::test]
async fn a_service_that_cannot_get_ready_is_not_called() {
    struct Broken;

    impl Service<()> for Broken {
        type Response = Response<String>;
        type Error = &'static str;
        type Future = Ready<Result<Self::Response, Self::Error>>;

        fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
            Poll::Ready(Err("closed"))
        }

        fn call(&mut self, (): ()) -> Self::Future {
            panic!("called without being ready")
        }
    }

    let Ok(response) = RespondLayer::http().layer(Broken).oneshot(()).await;
    assert_eq!(response.status(), 503);
}
