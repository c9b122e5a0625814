use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use futures_util::stream;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tonic::{Code as GrpcCode, Status};
use tower_classify::{Class, ClassifyLayer, Code, Failure, RespondLayer, grpc::classify_status};

use crate::{
    http_responses::{response, through},
    respond::{every_failure, render},
};

const GRPC: (&str, &str) = ("content-type", "application/grpc+proto");

async fn in_headers(status: u16, headers: &[(&str, &str)]) -> Option<Failure> {
    let response = response(status, headers, String::new());
    through(ClassifyLayer::grpc(), Request::default(), response)
        .await
        .err()
}

async fn in_trailers(trailers: &[(&str, &str)]) -> Option<Failure> {
    let trailers = Frame::<Bytes>::trailers(response(200, trailers, ()).headers().clone());
    let body = StreamBody::new(stream::iter([Ok::<_, Infallible>(trailers)]));
    let response = response(200, &[GRPC], body);
    through(ClassifyLayer::grpc(), Request::default(), response)
        .await
        .err()
}

#[tokio::test]
async fn a_status_is_read_in_headers_and_trailers() {
    let classes: [(Option<Class>, &[&str]); 3] = [
        (None, &["0"]),
        (
            Some(Class::Ambiguous),
            &["1", "2", "4", "13", "14", "15", "99", "x"],
        ),
        (
            Some(Class::Fatal),
            &["3", "5", "6", "7", "9", "10", "12", "16"],
        ),
    ];
    for (class, codes) in classes {
        for code in codes {
            let status = [("grpc-status", *code)];
            assert_eq!(
                in_headers(200, &status).await.map(|it| it.class()),
                class,
                "{code}"
            );
            assert_eq!(
                in_trailers(&status).await.map(|it| it.class()),
                class,
                "{code}"
            );
        }
    }
}

#[tokio::test]
async fn a_limit_that_is_met_while_answering_leaves_doubt() {
    for code in ["8", "11"] {
        let status = [("grpc-status", code)];
        for failure in [in_headers(200, &status).await, in_trailers(&status).await] {
            assert_eq!(failure.unwrap().class(), Class::Ambiguous, "{code}");
        }
    }
    let invited = [("grpc-status", "8"), ("grpc-retry-pushback-ms", "10")];
    assert_eq!(
        in_headers(200, &invited).await.unwrap().class(),
        Class::Retryable
    );
}

#[tokio::test]
async fn a_pushback_sets_the_wait_or_ends_retries() {
    let with = |pushback| [("grpc-status", "14"), ("grpc-retry-pushback-ms", pushback)];
    let failure = in_headers(200, &with("1500")).await.unwrap();
    assert_eq!(failure.class(), Class::Retryable);
    assert_eq!(failure.retry_after(), Some(Duration::from_millis(1500)));
    for stop in ["-1", "soon", "99999999999"] {
        assert!(!in_headers(200, &with(stop)).await.unwrap().allows_retries());
    }
}

#[tokio::test]
async fn an_answer_that_is_not_grpc_is_read_as_http() {
    assert_eq!(
        in_headers(429, &[]).await.unwrap().code(),
        Code::RateLimited
    );
    assert_eq!(
        in_headers(502, &[]).await.unwrap().class(),
        Class::Ambiguous
    );
    let login_page = in_headers(200, &[("content-type", "text/html")]).await;
    assert_eq!(login_page.unwrap().code(), Code::InvalidResult);
}

#[tokio::test(start_paused = true)]
async fn late_trailers_are_waited_for_only_as_long_as_was_asked() {
    let millis = Duration::from_millis;
    for (layer, is_seen, waited) in [
        (ClassifyLayer::grpc(), false, 0),
        (
            ClassifyLayer::grpc().wait_for_trailers(millis(20)),
            false,
            20,
        ),
        (
            ClassifyLayer::grpc().wait_for_trailers(millis(100)),
            true,
            50,
        ),
    ] {
        let trailers = Box::pin(stream::once(async {
            tokio::time::sleep(millis(50)).await;
            let status = response(200, &[("grpc-status", "14")], ());
            Ok::<_, Infallible>(Frame::<Bytes>::trailers(status.headers().clone()))
        }));
        let start = tokio::time::Instant::now();
        let response = response(200, &[GRPC], StreamBody::new(trailers));
        let outcome = through(layer, Request::default(), response).await;
        assert_eq!(
            (outcome.is_err(), start.elapsed()),
            (is_seen, millis(waited))
        );
    }
}

#[test]
fn each_code_has_its_status() {
    for (code, status) in [
        (Code::Timeout, GrpcCode::DeadlineExceeded),
        (Code::RateLimited, GrpcCode::ResourceExhausted),
        (Code::CircuitOpen, GrpcCode::Unavailable),
        (Code::StoreUnavailable, GrpcCode::Unavailable),
        (Code::InProgress, GrpcCode::Unknown),
        (Code::OutcomeUnknown, GrpcCode::Unknown),
        (Code::InvalidResult, GrpcCode::Internal),
        (Code::InvalidArguments, GrpcCode::InvalidArgument),
        (Code::UnknownTool, GrpcCode::NotFound),
        (Code::Conflict, GrpcCode::FailedPrecondition),
        (Code::Unauthorized, GrpcCode::Unauthenticated),
        (Code::Denied, GrpcCode::PermissionDenied),
        (Code::ApprovalPending, GrpcCode::FailedPrecondition),
        (Code::BudgetExceeded, GrpcCode::FailedPrecondition),
    ] {
        let failure = Failure::new(code, "");
        assert_eq!(Status::from(failure.clone()).code(), status, "{code}");
        if code.class() != Class::Ambiguous {
            assert_eq!(
                Status::from(failure.after_effect()).code(),
                GrpcCode::Unknown
            );
        }
    }
}

#[tokio::test]
async fn class_and_code_survive_a_hop_and_the_source_does_not() {
    for sent in every_failure() {
        let response = render(RespondLayer::grpc(), sent.clone()).await;
        assert!(!format!("{:?}", response.headers()).contains("secret"));
        let typed = classify_status(Status::from_header_map(response.headers()).unwrap());
        let read = through(ClassifyLayer::grpc(), Request::default(), response)
            .await
            .unwrap_err();
        for read in [typed, read] {
            assert_eq!((read.code(), read.class()), (sent.code(), sent.class()));
        }
    }
}

#[tokio::test]
async fn a_status_that_a_layer_returned_reaches_the_client() {
    let failure = Failure::from_error(Status::unauthenticated("no token"));
    let response: Response<_> = render(RespondLayer::grpc(), failure).await;
    assert_eq!(response.headers()["grpc-status"], "16");
    assert!(response.collect().await.unwrap().to_bytes().is_empty());
}

#[test]
fn a_failure_inside_a_status_comes_back_whole() {
    let status = Status::from_error(Failure::retryable("busy").after_effect().into());
    let failure = classify_status(status);
    assert_eq!(
        (failure.message(), failure.class()),
        ("busy", Class::Ambiguous)
    );
}

#[test]
fn a_dated_response_is_passed_on_though_no_status_was_rethrown() {
    use tower_classify::grpc::{is_passed_on, is_rethrown};

    let mut response = tower_classify::grpc::response(&Failure::retryable("busy"));
    assert!(!is_passed_on(&response));
    let date = "Sun, 06 Nov 1994 08:49:30 GMT".parse().unwrap();
    response.headers_mut().insert("date", date);
    assert!(is_passed_on(&response) && !is_rethrown(&response));
}
