//! What must hold for any pair.

use std::mem;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use tower_classify::{Class, Code, Failure};
use tower_deadline::scope;

use super::{
    SECOND,
    ours::{LIMIT, SPARE_ANSWER},
    pair::Pair,
    shop::{Act, HANG},
};

/// A success has had one effect, and the only failure is that of a call that was shed.
#[track_caller]
fn assert_done_or_shed(pair: &Pair, id: u32, answer: Result<u32, Failure>) {
    match answer {
        Ok(answer) => assert_eq!((answer, pair.shop.effects(id)), (id, 1)),
        Err(failure) => {
            assert_eq!(pair.theirs, "load_shed", "{failure}");
            assert_eq!(
                (failure.class(), pair.shop.effects(id)),
                (Class::Retryable, 0)
            );
            assert_ne!(failure.code(), Code::CircuitOpen);
        }
    }
}

async fn assert_serves(pair: &Pair) {
    let started = Instant::now();
    assert_eq!(pair.call(999, Act::Succeed).await.unwrap(), 999);
    assert_eq!(pair.shop.effects(999), 1);
    assert!(started.elapsed() < 3 * SECOND, "it had to wait");
}

pub(super) async fn calls_at_once_each_have_one_effect_or_are_shed(pair: Pair) {
    let answers = join_all((0..8).map(|id| pair.call(id, Act::Succeed))).await;
    assert!(answers.iter().any(Result::is_ok));
    for (id, answer) in (0..).zip(answers) {
        assert_done_or_shed(&pair, id, answer);
    }
    assert_serves(&pair).await;
}

pub(super) async fn a_lost_answer_is_a_doubt_and_is_not_repeated(pair: Pair) {
    let failure = pair.call(1, Act::LoseTheAnswer).await.unwrap_err();
    assert_eq!(
        (failure.class(), pair.shop.effects(1)),
        (Class::Ambiguous, 1)
    );
}

pub(super) async fn a_busy_service_is_retried_or_said_to_be_unchanged(pair: Pair) {
    // A body of unknown length is sent once, and a `TimeoutBody` does not state its length.
    let is_stream = pair.wire.is_some_and(|wire| wire.streams) || pair.theirs == "body timeouts";
    let is_retried = pair.role() == "retry" && !is_stream;
    match pair.call(1, Act::BeBusyOnce).await {
        Ok(SPARE_ANSWER) => assert_eq!(pair.shop.effects(1), 0),
        Ok(_) => assert_eq!(pair.shop.effects(1), 1),
        Err(failure) => {
            assert!(!is_retried && pair.role() != "degrade", "{failure}");
            assert_eq!(
                (failure.class(), pair.shop.effects(1)),
                (Class::Retryable, 0)
            );
        }
    }
}

pub(super) async fn rejections_stay_fatal_and_open_no_circuit(pair: Pair) {
    for id in 1..=6 {
        let failure = pair.call(id, Act::Reject).await.unwrap_err();
        assert_eq!((failure.class(), pair.shop.arrivals()), (Class::Fatal, id));
    }
}

pub(super) async fn a_hang_is_a_doubt_and_gives_its_capacity_back(pair: Pair) {
    match timeout(LIMIT + SECOND, pair.call(1, Act::Hang)).await {
        Ok(answer) => assert_eq!(answer.unwrap_err().class(), Class::Ambiguous),
        Err(_) => {
            assert!(pair.role() != "deadline" && !matches!(pair.theirs, "timeout" | "http timeout"))
        }
    }
    // A keyed handler runs on after its client has left.
    if pair.ours == "ledger of a server" {
        sleep(HANG).await;
    }
    assert_serves(&pair).await;
    assert_eq!(pair.shop.effects(1), 1);
}

pub(super) async fn a_refused_call_holds_no_capacity(pair: Pair) {
    let act = match pair.role() {
        "breaker" => Act::BeDown,
        _ => Act::Overreach,
    };
    let mut kept = pair.clone();
    let times = if matches!(pair.role(), "breaker" | "guard") {
        7
    } else {
        2
    };
    for _ in 0..times {
        let _ = kept.call_here(1, act).await;
    }
    let _ = scope(Instant::now(), kept.call_here(2, Act::Succeed)).await;
    sleep(30 * SECOND).await;
    // The guard may have stopped the run by now, but it must say so and not wait.
    if pair.role() == "guard" {
        let _ = pair.call(3, Act::Succeed).await;
    } else {
        assert_serves(&pair).await;
    }
}

pub(super) async fn a_service_that_is_not_ready_is_waited_for(pair: Pair) {
    pair.shop.readiness.stall();
    // On a task of its own, which the service has to wake.
    let call = tokio::spawn(pair.call(1, Act::Succeed));
    sleep(SECOND).await;
    assert_eq!(pair.shop.arrivals(), 0);
    pair.shop.readiness.resume();
    assert_done_or_shed(&pair, 1, call.await.unwrap());
}

pub(super) async fn a_broken_service_has_done_nothing(pair: Pair) {
    // These two wait for another service to take its place.
    if matches!(pair.theirs, "balance" | "reconnect") {
        return;
    }
    pair.shop.readiness.fail();
    let failure = pair.call(1, Act::Succeed).await.unwrap_err();
    assert_eq!(
        (failure.class(), pair.shop.arrivals()),
        (Class::Retryable, 0)
    );
}

pub(super) async fn a_panic_harms_no_later_call(pair: Pair) {
    match tokio::spawn(pair.call(1, Act::Panic)).await {
        Ok(answer) => assert_eq!(answer.unwrap_err().class(), Class::Ambiguous),
        Err(panic) => assert!(panic.into_panic().is::<&str>() && pair.theirs != "catch_panic"),
    }
    assert_serves(&pair).await;
    if pair.role() == "ledger" {
        let _ = pair.call(1, Act::Panic).await;
    }
    assert_eq!(pair.shop.effects(1), 1);
}

pub(super) async fn the_callers_deadline_reaches_the_service(pair: Pair) {
    scope(Instant::now() + 4 * SECOND, pair.call(1, Act::Succeed))
        .await
        .unwrap();
    let time_left = mem::take(&mut pair.shop.books.lock().time_left);
    assert!(
        time_left.is_some_and(|left| left <= 4 * SECOND),
        "{time_left:?}"
    );

    if pair.role() == "deadline" {
        let deadline = Instant::now() + SECOND / 2;
        let failure = scope(deadline, pair.call(2, Act::Hang)).await.unwrap_err();
        assert_eq!((failure.code(), Instant::now()), (Code::Timeout, deadline));
    }
}

pub(super) async fn a_redirected_write_is_not_repeated(pair: Pair) {
    if pair.theirs == "follow_redirect" {
        let failure = pair.call(1, Act::Redirect).await.unwrap_err();
        assert_eq!(pair.shop.effects(1), 1);
        // Inside, a layer sees each request alone, and its error is about the last.
        if pair.ours_is_outside {
            assert_eq!(failure.class(), Class::Ambiguous);
        }
    }
}

/// The other probes cover the deadline, retry, classify, respond and degrade layers.
pub(super) async fn our_layer_does_its_job(pair: Pair) {
    let (act, times, code, arrivals) = match pair.role() {
        "breaker" => (Act::BeDown, 6, Code::CircuitOpen, 5),
        "approval" => (Act::Overreach, 1, Code::ApprovalPending, 0),
        "schema" => (Act::Overreach, 1, Code::InvalidArguments, 0),
        "guard" => (Act::Succeed, 3, Code::LoopDetected, 2),
        "ledger" => return has_one_effect(pair).await,
        _ => return,
    };
    for _ in 1..times {
        let _ = pair.call(1, act).await;
    }
    let failure = pair.call(1, act).await.unwrap_err();
    assert_eq!((failure.code(), pair.shop.arrivals()), (code, arrivals));
}

async fn has_one_effect(pair: Pair) {
    for (id, act) in [(1, Act::Succeed), (2, Act::LoseTheAnswer)] {
        join_all([pair.call(id, act), pair.call(id, act)]).await;
        match pair.call(id, act).await {
            Ok(answer) => assert_eq!((answer, act), (id, Act::Succeed)),
            Err(failure) => {
                assert!(
                    act != Act::Succeed || pair.wire.is_some_and(|wire| wire.streams),
                    "{failure}"
                );
                assert_eq!(failure.class(), Class::Ambiguous);
            }
        }
        assert_eq!(pair.shop.effects(id), 1);
    }
}
