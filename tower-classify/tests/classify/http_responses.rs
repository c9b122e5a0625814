use std::{convert::Infallible, error::Error, io, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderValue, Request, Response};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody};
use serde_json::{Value, json};
use tokio::time::Instant;
use tower::{Layer, ServiceExt, service_fn};
use tower_classify::{
    BoxError, Class, ClassifyLayer, Code, Failure, Route,
    http::{Buffered, ErrorResponse, HttpClassifyLayer},
};

pub(crate) fn response<B>(status: u16, headers: &[(&str, &str)], body: B) -> Response<B> {
    let builder = Response::builder().status(status);
    let builder = headers
        .iter()
        .fold(builder, |it, (name, value)| it.header(*name, *value));
    builder.body(body).unwrap()
}

pub(crate) async fn through<B: Body<Data = Bytes> + Unpin>(
    layer: HttpClassifyLayer,
    request: Request<()>,
    response: Response<B>,
) -> Result<Response<Buffered<B>>, Failure> {
    let mut response = Some(response);
    let client = service_fn(|_| std::future::ready(Ok::<_, Infallible>(response.take().unwrap())));
    layer.layer(client).oneshot(request).await
}

async fn failure(status: u16, headers: &[(&str, &str)], body: Value) -> Failure {
    let response = response(status, headers, body.to_string());
    through(ClassifyLayer::http(), Request::default(), response)
        .await
        .unwrap_err()
}

async fn error(error: impl Into<BoxError>) -> Failure {
    let mut error = Some(error.into());
    let client =
        service_fn(|_| std::future::ready(Err::<Response<String>, _>(error.take().unwrap())));
    ClassifyLayer::http()
        .layer(client)
        .oneshot(Request::new(()))
        .await
        .unwrap_err()
}

#[tokio::test]
async fn a_status_says_whether_the_effect_happened() {
    let classes: [(Class, &[u16]); 3] = [
        (Class::Retryable, &[421, 425, 429, 529]),
        (
            Class::Fatal,
            &[400, 401, 402, 403, 404, 409, 413, 415, 422, 501],
        ),
        (
            Class::Ambiguous,
            &[406, 408, 418, 424, 499, 500, 502, 503, 504, 522, 599, 999],
        ),
    ];
    for (class, statuses) in classes {
        for &status in statuses {
            assert_eq!(
                failure(status, &[], json!({})).await.class(),
                class,
                "{status}"
            );
        }
    }
    let varnish = failure(503, &[("retry-after", "5")], json!({})).await;
    assert_eq!(varnish.class(), Class::Ambiguous);
    assert_eq!(varnish.retry_after(), Some(Duration::from_secs(5)));
}

#[tokio::test]
async fn a_client_error_in_doubt_is_still_no_outage_and_not_worth_repeating() {
    let failed = failure(424, &[], json!({})).await;
    assert!(!failed.is_outage() && !failed.allows_retries());
    let invited = failure(424, &[("x-should-retry", "true")], json!({})).await;
    assert!(invited.allows_retries());
    assert_eq!(invited.class(), Class::Ambiguous);
}

#[tokio::test]
async fn githubs_403_is_a_rate_limit_only_if_its_headers_say_so() {
    let spent = [
        ("date", "Sun, 06 Nov 1994 08:49:30 GMT"),
        ("x-ratelimit-remaining", "0"),
        ("x-ratelimit-reset", "784111830"),
    ];
    for headers in [&spent[..], &[("retry-after", "60")]] {
        let limited = failure(403, headers, json!({})).await;
        assert_eq!(
            (limited.code(), limited.class(), limited.retry_after()),
            (
                Code::RateLimited,
                Class::Retryable,
                Some(Duration::from_secs(60))
            )
        );
    }
    let left = [("x-ratelimit-remaining", "4999"), spent[2]];
    let forbidden = failure(403, &left, json!({})).await;
    assert_eq!(
        (forbidden.code(), forbidden.retry_after()),
        (Code::Forbidden, None)
    );
}

#[tokio::test]
async fn awss_400_is_a_rate_limit_if_its_code_says_so() {
    for (name, code) in [
        ("ThrottlingException", Code::RateLimited),
        ("ValidationException", Code::InvalidArguments),
    ] {
        let header = format!("{name}:http://internal.amazon.com/coral/");
        let json = format!(r#"{{"__type": "com.amazonaws.dynamodb.v20120810#{name}"}}"#);
        let xml = format!("<ErrorResponse><Error><Code>{name}</Code></Error></ErrorResponse>");
        for answer in [
            response(400, &[("x-amzn-errortype", &header)], String::new()),
            response(400, &[], json),
            response(400, &[], xml),
        ] {
            let read = through(ClassifyLayer::http(), Request::default(), answer);
            let failure = read.await.unwrap_err();
            assert_eq!((failure.code(), failure.class()), (code, code.class()));
        }
    }
}

#[tokio::test]
async fn anthropics_400_for_spent_credit_is_not_a_fault_in_the_arguments() {
    for (message, code) in [
        (
            "Your credit balance is too low to access the Anthropic API.",
            Code::QuotaExhausted,
        ),
        (
            "messages.0: unknown role \"Your credit balance is too low\"",
            Code::InvalidArguments,
        ),
    ] {
        let error = json!({"type": "invalid_request_error", "message": message});
        let body = json!({"type": "error", "error": error});
        assert_eq!(failure(400, &[], body).await.code(), code);
    }
}

#[tokio::test]
async fn a_wait_is_read_in_every_form() {
    let now = ("date", "Sun, 06 Nov 1994 08:49:30 GMT");
    let cases: [(&[_], _); 13] = [
        (&[("retry-after", "3")], Some(3000)),
        (&[("retry-after", " 1.5 ")], Some(1500)),
        (
            &[("retry-after", "9"), ("retry-after-ms", "250")],
            Some(250),
        ),
        (&[("retry-after", "9"), ("retry-after-ms", "x")], Some(9000)),
        (
            &[now, ("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")],
            Some(7000),
        ),
        (
            &[now, ("retry-after", "Sunday, 06-Nov-94 08:49:37 GMT")],
            Some(7000),
        ),
        (
            &[now, ("retry-after", "Sun Nov  6 08:49:37 1994")],
            Some(7000),
        ),
        (&[("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")], Some(0)),
        (
            &[("retry-after", "99999999999999999999999")],
            Some(u64::from(u32::MAX) * 1000),
        ),
        (&[("retry-after", "-1")], None),
        (&[("retry-after", "NaN")], None),
        (&[("retry-after", "1e3")], None),
        (&[("retry-after", "")], None),
    ];
    for (headers, millis) in cases {
        let wait = failure(429, headers, json!({})).await.retry_after();
        assert_eq!(wait, millis.map(Duration::from_millis), "{headers:?}");
    }
}

#[tokio::test]
async fn arbitrary_header_values_never_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let alphabet = b"0123456789.,:- eGMTSunNov\t\xff";
    for _ in 0..2000 {
        let mut response = response(429, &[], String::new());
        for name in [
            "retry-after",
            "retry-after-ms",
            "date",
            "tower-failure-class",
        ] {
            let value: Vec<u8> = (0..random.usize(..32))
                .map(|_| *random.choice(alphabet).unwrap())
                .collect();
            response
                .headers_mut()
                .insert(name, HeaderValue::from_bytes(&value).unwrap());
        }
        let failure = through(ClassifyLayer::http(), Request::default(), response)
            .await
            .unwrap_err();
        assert_eq!(failure.code(), Code::RateLimited);
        assert!(
            Instant::now()
                .checked_add(failure.retry_after().unwrap_or_default())
                .is_some()
        );
    }
}

#[tokio::test]
async fn should_retry_beats_the_status_but_ends_no_doubt() {
    for name in ["x-should-retry", "stripe-should-retry"] {
        assert!(
            !failure(429, &[(name, "false")], json!({}))
                .await
                .allows_retries()
        );
        assert_eq!(
            failure(409, &[(name, "true")], json!({})).await.class(),
            Class::Retryable
        );
        assert_eq!(
            failure(500, &[(name, "true")], json!({})).await.class(),
            Class::Ambiguous
        );
    }
}

#[tokio::test]
async fn spent_credit_is_not_a_rate_limit() {
    let daily = json!({"error": {"details": [
        {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]},
        {"retryDelay": "34s"},
    ]}});
    for body in [
        json!({"error": {"type": "insufficient_quota", "code": null}}),
        json!({"error": {"code": "project_spend_limit_exceeded"}}),
        json!({"error": {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}}),
        json!([daily]),
        daily,
    ] {
        let failure = failure(429, &[], body).await;
        assert_eq!(
            (failure.class(), failure.route()),
            (Class::Fatal, Route::Person)
        );
    }

    let prose = json!({"error": {"message": "You exceeded your quota: insufficient_quota", "details": [
        {"violations": [{"quotaId": "GenerateRequestsPerMinute"}]},
        {"retryDelay": "34.5s"},
    ]}});
    let failure = failure(429, &[], prose).await;
    assert_eq!(failure.code(), Code::RateLimited);
    assert_eq!(failure.retry_after(), Some(Duration::from_millis(34_500)));
}

#[tokio::test]
async fn other_provider_codes_refine_the_status() {
    let reused = failure(400, &[], json!({"error": {"type": "idempotency_error"}})).await;
    assert_eq!(
        (reused.class(), reused.allows_retries()),
        (Class::Ambiguous, false)
    );
    let declined = failure(402, &[], json!({"error": {"type": "card_error"}})).await;
    assert_eq!(declined.code(), Code::Rejected);
    let long = failure(
        400,
        &[],
        json!({"error": {"code": "context_length_exceeded"}}),
    )
    .await;
    assert_eq!(long.code(), Code::TooLarge);
}

#[tokio::test]
async fn a_full_context_and_a_retired_model_are_told_from_other_bad_requests() {
    let says =
        |message: &str| json!({"error": {"type": "invalid_request_error", "message": message}});
    let gemini = "The input token count (9) exceeds the maximum number of tokens allowed (8).";
    let vllm = "This model's maximum context length is 8 tokens.";
    for (body, code) in [
        (
            says("prompt is too long: 9 tokens > 8 maximum"),
            Code::TooLarge,
        ),
        (
            says("input length and `max_tokens` exceed context limit: 5 + 4 > 8"),
            Code::TooLarge,
        ),
        (
            json!([{"error": {"code": 400, "message": gemini}}]),
            Code::TooLarge,
        ),
        (json!({"object": "error", "message": vllm}), Code::TooLarge),
        (
            json!({"error": "This model's maximum prompt length is 8"}),
            Code::TooLarge,
        ),
        (
            json!({"error": {"code": 400, "type": "exceed_context_size_error"}}),
            Code::TooLarge,
        ),
        (
            json!({"error": {"code": "model_not_found"}}),
            Code::NotFound,
        ),
        (
            json!({"error": {"code": "model_decommissioned"}}),
            Code::NotFound,
        ),
        (
            json!({"object": "error", "type": "invalid_model"}),
            Code::NotFound,
        ),
        (
            says("messages: roles must alternate"),
            Code::InvalidArguments,
        ),
        (json!({"message": vllm}), Code::InvalidArguments),
    ] {
        let failure = failure(400, &[], body.clone()).await;
        assert_eq!(
            (failure.code(), failure.class()),
            (code, Class::Fatal),
            "{body}"
        );
    }
}

#[tokio::test]
async fn a_409_to_a_keyed_request_is_in_doubt_and_no_outage() {
    let keyed = Request::post("/")
        .header("idempotency-key", "k")
        .body(())
        .unwrap();
    let failure = through(
        ClassifyLayer::http(),
        keyed,
        response(409, &[], String::new()),
    )
    .await
    .unwrap_err();
    assert_eq!(failure.class(), Class::Ambiguous);
    assert!(failure.allows_retries() && !failure.is_outage());
}

#[tokio::test]
async fn the_body_is_in_the_source_and_in_no_text() {
    let failure = failure(404, &[], json!("secret")).await;
    let source: &ErrorResponse = failure.source().unwrap().downcast_ref().unwrap();
    assert_eq!(source.body, r#""secret""#);
    assert!(!format!("{failure} {failure:?}").contains("secret"));
}

#[tokio::test]
async fn a_success_of_the_wrong_type_is_refused() {
    for (status, content_type, accepted) in [
        (200, "Application/JSON; charset=utf-8", true),
        (200, "application/ld+json", true),
        (200, "text/event-stream", true),
        (204, "", true),
        (200, "text/html", false),
        (302, "text/html", false),
        (200, "", false),
    ] {
        let layer = ClassifyLayer::http()
            .content_type("application/json")
            .content_type("text/event-stream");
        let response = response(status, &[("content-type", content_type)], String::new());
        let code = through(layer, Request::default(), response)
            .await
            .err()
            .map(|it| it.code());
        assert_eq!(
            code,
            (!accepted).then_some(Code::InvalidResult),
            "{content_type}"
        );
    }
}

fn chunk(text: &'static str) -> io::Result<Frame<Bytes>> {
    Ok(Frame::data(Bytes::from(text)))
}

#[tokio::test(start_paused = true)]
async fn reading_an_error_body_is_bounded_in_size_and_time() {
    let endless = StreamBody::new(stream::repeat_with(|| chunk("0123456789")));
    let failure = through(
        ClassifyLayer::http(),
        Request::default(),
        response(429, &[], endless),
    )
    .await
    .unwrap_err();
    let source: &ErrorResponse = failure.source().unwrap().downcast_ref().unwrap();
    assert_eq!(source.body.len(), 16_390);

    let start = Instant::now();
    let stalled = StreamBody::new(stream::iter([chunk("{")]).chain(stream::pending()));
    let failure = through(
        ClassifyLayer::http(),
        Request::default(),
        response(429, &[], stalled),
    )
    .await
    .unwrap_err();
    assert_eq!(
        (failure.code(), start.elapsed()),
        (Code::RateLimited, Duration::from_secs(1))
    );
}

/// Classifies beneath `change` and above it.
async fn around<B: Body<Data = Bytes> + Unpin>(
    response: Response<B>,
    change: fn(&mut Response<Buffered<B>>),
) -> Option<Failure> {
    let pass = ClassifyLayer::http().pass_responses();
    let mut response = through(pass.clone(), Request::default(), response)
        .await
        .unwrap();
    change(&mut response);
    let response = through(pass, Request::default(), response).await.unwrap();
    response.extensions().get().cloned()
}

#[tokio::test(start_paused = true)]
async fn a_response_is_classified_once_unless_a_layer_changes_it() {
    let start = Instant::now();
    let stalled = StreamBody::new(stream::iter([chunk("{")]).chain(stream::pending()));
    let failure = around(response(429, &[], stalled), |_| ()).await.unwrap();
    assert_eq!(
        (failure.code(), start.elapsed()),
        (Code::RateLimited, Duration::from_secs(1))
    );

    let missing = || response(404, &[], String::new());
    let mended = around(missing(), |it| *it.status_mut() = http::StatusCode::OK);
    assert!(mended.await.is_none());
    let forbidden = around(missing(), |it| {
        *it.status_mut() = http::StatusCode::FORBIDDEN
    });
    assert_eq!(forbidden.await.unwrap().code(), Code::Forbidden);
    let invited = around(missing(), |it| {
        let yes = HeaderValue::from_static("true");
        it.headers_mut().insert("x-should-retry", yes);
    });
    assert_eq!(invited.await.unwrap().class(), Class::Retryable);
}

#[tokio::test]
async fn a_response_that_is_handed_on_is_as_it_came() {
    let pass = || ClassifyLayer::http().pass_responses();
    let long = StreamBody::new(stream::repeat_with(|| chunk("0123456789")).take(5000));
    let passed = through(pass(), Request::default(), response(429, &[], long))
        .await
        .unwrap();
    assert_eq!(
        passed.extensions().get::<Failure>().unwrap().code(),
        Code::RateLimited
    );
    assert_eq!(
        passed.collect().await.unwrap().to_bytes(),
        "0123456789".repeat(5000)
    );

    let broken = StreamBody::new(stream::iter([chunk("{"), Err(io::Error::other("reset"))]));
    let passed = through(pass(), Request::default(), response(429, &[], broken))
        .await
        .unwrap();
    assert_eq!(passed.body().size_hint().exact(), None);
    assert!(passed.collect().await.is_err());
}

#[tokio::test]
async fn a_refused_connection_counts_only_if_it_is_the_whole_call() {
    let refused = || io::Error::from(io::ErrorKind::ConnectionRefused);
    assert_eq!(error(refused()).await.class(), Class::Retryable);
    assert_eq!(
        error(Failure::from_error(refused())).await.class(),
        Class::Retryable
    );

    assert_eq!(
        error(Failure::from_error(refused()).after_effect())
            .await
            .class(),
        Class::Ambiguous
    );
    assert_eq!(
        error(Failure::ambiguous("charged").with_source(refused()))
            .await
            .class(),
        Class::Ambiguous
    );
    assert_eq!(
        error(io::Error::from(io::ErrorKind::ConnectionReset))
            .await
            .class(),
        Class::Ambiguous
    );
}
