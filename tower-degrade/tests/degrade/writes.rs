use tower::{Layer, ServiceExt};
use tower_classify::{Class, Code, Failure};
use tower_degrade::{Cache, CacheKey};

use crate::fake::{ASK, Fake, HOUR, SECOND, Tiers};

#[tokio::test(start_paused = true)]
async fn a_second_sender_gets_no_call_while_the_first_is_in_doubt() {
    let open_after_a_lost_reply = Failure::new(Code::CircuitOpen, "open").after_effect();
    for first in [
        Fake::failing(Code::Timeout),
        Fake::hanging(),
        Fake::answering("").fail_with(open_after_a_lost_reply),
    ] {
        let second = Fake::answering("sent");
        let tiers = Tiers::writes()
            .tier_timeout(SECOND)
            .fallback("b", second.clone());
        let failure = tiers.layer(first).oneshot(ASK).await.unwrap_err();
        assert_eq!((failure.class(), second.calls()), (Class::Ambiguous, 0));
    }
}

#[tokio::test]
async fn a_second_sender_sends_once_after_a_refused_connection() {
    let second = Fake::answering("sent");
    let tiers = Tiers::writes().fallback("b", second.clone());
    let served = tiers
        .layer(Fake::failing(Code::Unavailable))
        .oneshot(ASK)
        .await
        .unwrap();
    assert_eq!((served.source.name(), second.calls()), ("b", 1));
}

#[tokio::test]
async fn doubt_at_a_later_sender_sticks_and_ends_the_walk() {
    let third = Fake::answering("sent");
    let tiers = Tiers::writes().fallback("b", Fake::failing(Code::Timeout));
    let tool = tiers
        .fallback("c", third.clone())
        .layer(Fake::failing(Code::RateLimited));
    let failure = tool.oneshot(ASK).await.unwrap_err();
    assert_eq!((failure.class(), third.calls()), (Class::Ambiguous, 0));
    assert!(
        failure
            .message()
            .ends_with("live: rate_limited; b: timeout")
    );
    assert!(!failure.allows_retries());
}

#[test]
#[should_panic = "a write cannot be served from a cache"]
fn a_cache_for_writes_is_refused() {
    let _ = Tiers::writes().cache(Cache::new(HOUR), |_| CacheKey::new("", "", &()));
}

#[test]
#[should_panic = "a failed write cannot end in a statement"]
fn a_statement_for_writes_is_refused() {
    let _ = Tiers::writes().statement(|_, _| "not sent");
}
