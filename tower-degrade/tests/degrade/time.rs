use std::task::Poll;

use tokio::time::Instant;
use tower::{Layer, ServiceBuilder, ServiceExt, limit::ConcurrencyLimit};
use tower_classify::Code;
use tower_deadline::DeadlineLayer;
use tower_degrade::Cache;

use crate::fake::{ASK, Fake, HOUR, SECOND, Tiers, cached};

fn within_eight_seconds() -> DeadlineLayer {
    DeadlineLayer::new(8 * SECOND)
}

#[tokio::test(start_paused = true)]
async fn hung_tiers_leave_time_for_the_rest_also_behind_a_buffer() {
    let tiers = Tiers::reads()
        .fallback("never ready", Fake::hanging().readiness(Poll::Pending))
        .fallback("hung", Fake::hanging())
        .fallback("good", Fake::answering("good"));
    let stack = ServiceBuilder::new()
        .layer(within_eight_seconds())
        .buffer(1);
    let start = Instant::now();
    let served = stack
        .layer(tiers)
        .service(Fake::hanging())
        .oneshot(ASK)
        .await
        .unwrap();
    assert_eq!((served.value, start.elapsed()), ("good", 7 * SECOND));
    assert_eq!(served.cause.unwrap().code(), Code::Timeout);
}

#[tokio::test(start_paused = true)]
async fn with_only_a_cache_the_live_tier_has_all_the_time() {
    let live = Fake::answering("slow").take(7 * SECOND);
    let tool = (within_eight_seconds(), cached(Cache::new(HOUR))).layer(live.clone());
    assert_eq!(
        tool.clone().oneshot(ASK).await.unwrap().source.name(),
        "live"
    );
    live.take(HOUR);
    let start = Instant::now();
    assert_eq!(tool.oneshot(ASK).await.unwrap().source.name(), "cache");
    assert_eq!(start.elapsed(), 8 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_tier_that_is_given_up_frees_what_it_shares_with_the_next() {
    let live = Fake::hanging();
    let shared = ConcurrencyLimit::new(live.clone(), 1);
    let tiers = Tiers::reads()
        .tier_timeout(2 * SECOND)
        .fallback("again", shared.clone());
    let call = tokio::spawn(tiers.layer(shared).oneshot(ASK));
    tokio::time::sleep(SECOND).await;
    live.answer("second try").take(SECOND);
    assert_eq!(call.await.unwrap().unwrap().value, "second try");
}

#[tokio::test(start_paused = true)]
async fn a_slow_write_keeps_the_whole_deadline() {
    let tiers = Tiers::writes().fallback("b", Fake::answering("b"));
    let tool = (within_eight_seconds(), tiers).layer(Fake::answering("a").take(7 * SECOND));
    assert_eq!(tool.oneshot(ASK).await.unwrap().value, "a");
}

#[tokio::test(start_paused = true)]
async fn no_sender_starts_after_the_deadline() {
    let second = Fake::answering("b");
    let tiers = Tiers::writes().fallback("b", second.clone());
    let first = Fake::failing(Code::Unavailable).take(8 * SECOND);
    let outcome = (within_eight_seconds(), tiers)
        .layer(first)
        .oneshot(ASK)
        .await;
    assert_eq!(
        (outcome.unwrap_err().code(), second.calls()),
        (Code::Unavailable, 0)
    );
}
