use std::{cell::RefCell, convert::Infallible, future::ready};

use tower::{Layer, ServiceExt, service_fn};
use tower_classify::{Class, Effect, Failure};
use tower_retry_jitter::{RetryLayer, Strategy};

use crate::fake::{OK, Script, fail};

/// Not `Clone`, like a request with a body.
struct Request {
    streaming: bool,
    attempt: u32,
}

#[derive(Debug)]
struct Response {
    status: u16,
    is_final: bool,
}

#[derive(Clone)]
struct Statuses;

impl Strategy<Request, Response> for Statuses {
    fn effect(&self, _: &Request) -> Effect {
        Effect::Idempotent
    }

    fn clone_request(&self, request: &Request) -> Option<Request> {
        (!request.streaming).then_some(Request { ..*request })
    }

    fn failure_of(&self, response: &Response) -> Option<Failure> {
        let failure = match response.status {
            200 => return None,
            429 => Failure::retryable("429"),
            _ => Failure::ambiguous("502"),
        };
        Some(if response.is_final {
            failure.without_retries()
        } else {
            failure
        })
    }

    fn on_retry(&self, request: &mut Request, attempt: u32) {
        request.attempt = attempt;
    }

    fn on_give_up(&self, response: &mut Response) {
        response.is_final = true;
    }
}

/// Sends a request through two nested layers. Gives the end, and the attempt numbers that arrived.
async fn send(
    streaming: bool,
    effect: Option<Effect>,
    statuses: &[u16],
) -> (Result<u16, Class>, Vec<u32>) {
    let seen = RefCell::new(Vec::new());
    let server = service_fn(|request: Request| {
        let status = statuses[seen.borrow().len()];
        seen.borrow_mut().push(request.attempt);
        ready(Ok::<_, Infallible>(Response {
            status,
            is_final: false,
        }))
    });
    let mut layer = RetryLayer::new().strategy(Statuses);
    if let Some(effect) = effect {
        layer = layer.effect(effect);
    }
    let request = Request {
        streaming,
        attempt: 1,
    };
    let result = layer.layer(layer.layer(server)).oneshot(request).await;
    (result.map(|r| r.status).map_err(|f| f.class()), seen.take())
}

#[tokio::test(start_paused = true)]
async fn a_bad_response_is_retried_and_the_last_is_handed_on() {
    assert_eq!(
        send(false, None, &[502, 429, 200]).await,
        (Ok(200), vec![1, 2, 3])
    );
    assert_eq!(
        send(false, None, &[429, 429, 502]).await,
        (Ok(502), vec![1, 2, 3])
    );
}

#[tokio::test(start_paused = true)]
async fn earlier_doubt_turns_the_last_response_into_an_error() {
    assert_eq!(
        send(false, None, &[502, 429, 429]).await.0,
        Err(Class::Ambiguous)
    );
    assert_eq!(
        send(false, Some(Effect::Read), &[502, 429, 429]).await.0,
        Ok(429)
    );
}

#[tokio::test(start_paused = true)]
async fn a_request_that_cannot_be_copied_is_sent_once() {
    assert_eq!(send(true, None, &[429]).await, (Ok(429), vec![1]));
}

#[tokio::test(start_paused = true)]
async fn a_declared_effect_overrides_the_strategys() {
    assert_eq!(
        send(false, Some(Effect::Write), &[502]).await,
        (Ok(502), vec![1])
    );
}

#[tokio::test(start_paused = true)]
async fn the_effect_can_differ_from_request_to_request() {
    for (effect, retried) in [(Effect::Read, true), (Effect::Write, false)] {
        let script = Script::new([fail(tower_classify::Code::Timeout), OK]);
        let service = RetryLayer::new()
            .effect_of(|effect: &Effect| *effect)
            .layer(script.map_request(|_| ()));
        assert_eq!(service.oneshot(effect).await.is_ok(), retried);
    }
}
