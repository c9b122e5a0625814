//! Seeded properties of the header and error-body parsers.

use std::time::Duration;

use http::Request;
use tower_classify::{Class, ClassifyLayer, Failure};

use crate::http_responses::{response, through};

async fn failure(status: u16, headers: &[(&str, &str)], body: &str) -> Failure {
    let response = response(status, headers, body.to_owned());
    let answer = through(ClassifyLayer::http(), Request::default(), response);
    answer.await.unwrap_err()
}

#[tokio::test]
async fn a_wait_is_never_shorter_than_the_server_asked_for() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let millis = u64::from(random.u32(..)) << 8 >> random.u32(..40);
        let seconds = format!("{}.{:03}", millis / 1000, millis % 1000);
        let body = format!(r#"{{"error":{{"details":[{{"retryDelay":"{seconds}s"}}]}}}}"#);
        for failure in [
            failure(429, &[("retry-after", &seconds)], "").await,
            failure(429, &[("retry-after-ms", &millis.to_string())], "").await,
            failure(429, &[], &body).await,
        ] {
            let wait = failure.retry_after();
            assert_eq!(wait, Some(Duration::from_millis(millis)));
        }
    }
}

#[tokio::test]
async fn no_body_ends_doubt_or_makes_a_bad_request_worth_repeating() {
    let names = ["error", "code", "type", "details", "error_code"];
    let words = ["insufficient_quota", "idempotency_error", "card_error", ""];
    let (mut random, mut refined) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..1000 {
        let mut body = format!("{:?}", random.choice(words).unwrap());
        for _ in 0..random.usize(..4) {
            body = match names.get(random.usize(..=names.len())) {
                Some(name) => format!("{{{name:?}:{body}}}"),
                None => format!("[{body}]"),
            };
        }
        let body = format!(r#"{{"error":{body}}}"#);
        assert_eq!(failure(500, &[], &body).await.class(), Class::Ambiguous);
        assert_ne!(failure(400, &[], &body).await.class(), Class::Retryable);
        refined += u32::from(failure(429, &[], &body).await.class() != Class::Retryable);
    }
    assert!(refined > 20, "{refined}");
}
