//! The gate in axum's and tonic's routers.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::Request,
    http::StatusCode,
    routing::post,
};
use futures_util::stream;
use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_approval::{Action, ApprovalLayer, Approvals, Risk, http::HttpApprovalLayer};
use tower_classify::{Failure, RespondLayer};

use crate::bank::{approvals, approve, assert_no_prompt, the_request};

type Books = Arc<Mutex<Vec<Bytes>>>;

fn gate(approvals: &Approvals) -> HttpApprovalLayer {
    ApprovalLayer::http(approvals.clone(), |head| {
        let risk = if head.uri.path() == "/notes" {
            Risk::Auto
        } else {
            Risk::Review
        };
        Action::new("refund", risk)
    })
    .wait(Duration::ZERO)
    .max_body(100)
}

fn handlers() -> (Router, Books) {
    let books = Books::default();
    let log = books.clone();
    let record = post(async move |body: Bytes| log.lock().unwrap().push(body));
    (Router::new().route("/{*path}", record), books)
}

fn app(approvals: &Approvals) -> (Router, Books) {
    let (router, books) = handlers();
    (router.layer((RespondLayer::http(), gate(approvals))), books)
}

async fn send(app: &Router, target: &str, token: &str, body: impl Into<Body>) -> StatusCode {
    let request = Request::post(target).header("authorization", token);
    let Ok(response) = app
        .clone()
        .oneshot(request.body(body.into()).unwrap())
        .await;
    response.status()
}

#[tokio::test]
async fn an_approval_is_bound_to_target_body_and_credentials() {
    let approvals = approvals();
    let (app, books) = app(&approvals);
    let ten = r#"{"order": 7, "cents": 10}"#;
    assert_eq!(send(&app, "/refunds", "secret-a", ten).await, 409);
    let request = approve(&approvals).await;
    assert_eq!(
        request.arguments,
        json!({"method": "POST", "target": "/refunds", "body": {"order": 7, "cents": 10}})
    );
    assert!(!json!(request).to_string().contains("secret"));

    assert_eq!(
        send(&app, "/refunds", "secret-a", ten.replace("10", "1000")).await,
        409
    );
    assert_eq!(send(&app, "/refunds?twice", "secret-a", ten).await, 409);
    assert_eq!(send(&app, "/refunds", "secret-b", ten).await, 409);
    assert_eq!(send(&app, "/refunds", "secret-a", ten).await, 200);
    assert_eq!(send(&app, "/refunds", "secret-a", ten).await, 409);
    assert_eq!(*books.lock().unwrap(), [ten]);
}

#[tokio::test]
async fn a_body_is_shown_in_a_form_that_loses_nothing() {
    let twice = r#"{"cents":1000,"cents":1}"#;
    let long = "123456789012345678901234567890";
    // Rounding swaps their last digits, so the body keeps the same bytes in another order.
    let swapped = "[0.39921542718601115,0.31136833878997956]";
    for (body, name, shown) in [
        (swapped.as_bytes(), "body_text", swapped),
        (twice.as_bytes(), "body_text", twice),
        (long.as_bytes(), "body_text", long),
        (b"\xff\x00", "body_hex", "ff00"),
    ] {
        let approvals = approvals();
        let (app, _) = app(&approvals);
        send(&app, "/refunds", "", body).await;
        let request = the_request(&approvals).await;
        assert_eq!(request.arguments[name], shown);
        approvals.deny(&request, "reviewer", "no").await.unwrap();
        assert_eq!(send(&app, "/refunds", "", body).await, 403);
    }
}

#[tokio::test]
async fn only_a_gated_body_is_bounded() {
    let approvals = approvals();
    let (app, books) = app(&approvals);
    let endless = Body::from_stream(stream::repeat(Ok::<_, Infallible>("more")));
    let broken = Body::from_stream(stream::iter([Ok("part"), Err("reset")]));
    assert_eq!(send(&app, "/refunds", "", vec![0; 101]).await, 413);
    assert_eq!(send(&app, "/refunds", "", endless).await, 413);
    assert_eq!(send(&app, "/refunds", "", broken).await, 400);
    assert_eq!(send(&app, "/notes", "", vec![0; 1000]).await, 200);
    assert_eq!(books.lock().unwrap().len(), 1);
    assert_no_prompt(&approvals).await;
}

#[tokio::test]
async fn a_refusal_rendered_below_gives_the_approval_back() {
    let approvals = approvals();
    let busy = tower::service_fn(async |_: Request| {
        Err::<axum::response::Response, _>(Failure::retryable("busy"))
    });
    let busy = Router::new().route_service("/refunds", RespondLayer::http().layer(busy));
    let busy = busy.layer((RespondLayer::http(), gate(&approvals)));
    send(&busy, "/refunds", "", "10").await;
    approve(&approvals).await;
    assert_eq!(send(&busy, "/refunds", "", "10").await, 503);
    assert_eq!(send(&app(&approvals).0, "/refunds", "", "10").await, 200);
}

#[tokio::test]
async fn a_grpc_message_is_decoded_for_the_reviewer_and_bound_by_its_bytes() {
    let approvals = approvals();
    let (router, books) = handlers();
    let gate = gate(&approvals).show_body(|_, message| Some(json!({"cents": message.get(1)?})));
    let server = (RespondLayer::grpc(), gate).layer(tonic::service::Routes::from(router));
    let call = async |frame: &'static [u8]| {
        let request = Request::post("/shop.Shop/Refund").header("content-type", "application/grpc");
        let request = request
            .body(tonic::body::Body::new(Body::from(frame)))
            .unwrap();
        let Ok(response) = server.clone().oneshot(request).await;
        tonic::Status::from_header_map(response.headers()).map(|status| status.code())
    };
    let (ten, ten_and_more) = (b"\0\0\0\0\x02\x08\x0a", b"\0\0\0\0\x04\x08\x0a\x10\x01");
    assert_eq!(call(ten).await, Some(tonic::Code::FailedPrecondition));
    assert_eq!(
        approve(&approvals).await.arguments["body"],
        json!({"cents": 10})
    );
    assert_eq!(
        call(ten_and_more).await,
        Some(tonic::Code::FailedPrecondition)
    );
    assert_eq!(call(ten).await, None);
    assert_eq!(*books.lock().unwrap(), [&ten[..]]);
}
