use std::time::Duration;

use futures_util::future::join_all;
use tower::{Layer, ServiceExt};
use tower_classify::{Code, Failure};
use tower_retry_jitter::{Backoff, RetryLayer};

use crate::fake::{OK, SECOND, Script, fail};

#[test]
fn the_ceiling_doubles_from_the_base_to_the_cap() {
    let ceilings = [1, 2, 3, 4, 5, 6, 7].map(|n| Backoff::default().ceiling(n).as_millis());
    assert_eq!(ceilings, [250, 500, 1000, 2000, 4000, 8000, 8000]);
}

#[test]
fn the_cap_holds_for_any_number_of_failures() {
    for failures in [64, 129, 1025, u32::MAX] {
        assert_eq!(Backoff::default().ceiling(failures), 8 * SECOND);
        assert!(Backoff::default().delay(failures) <= 8 * SECOND);

        let widest = Backoff::new(Duration::from_nanos(1), Duration::MAX);
        assert!(widest.delay(failures) <= widest.ceiling(failures));
        let highest = Backoff::new(Duration::MAX, Duration::MAX);
        assert_eq!(highest.ceiling(failures), Duration::MAX);
    }
}

#[test]
fn draws_from_the_upper_half_fill_it_and_stay_in_it() {
    fastrand::seed(5);
    let backoff = Backoff::new(SECOND, 8 * SECOND);
    let delays = [(); 1000].map(|()| backoff.delay_in_upper_half(3).as_millis());
    assert!((2000..2050).contains(delays.iter().min().unwrap()));
    assert!((3950..=4000).contains(delays.iter().max().unwrap()));
}

#[tokio::test(start_paused = true)]
async fn clones_spread_their_delays_evenly_up_to_the_cap() {
    fastrand::seed(1);
    let layer = RetryLayer::new()
        .backoff(10 * SECOND, 10 * SECOND)
        .without_budget();
    let scripts: Vec<_> = (0..1000)
        .map(|_| Script::new([fail(Code::Unavailable), OK]))
        .collect();
    join_all(
        scripts
            .iter()
            .map(|s| layer.clone().layer(s.clone()).oneshot(())),
    )
    .await;

    let mut per_second = [0; 10];
    for script in &scripts {
        per_second[(script.arrivals()[1].ceil() - 1.0) as usize] += 1;
    }
    assert!(
        per_second.iter().all(|n| (70..130).contains(n)),
        "{per_second:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn each_wait_is_drawn_below_its_own_ceiling() {
    fastrand::seed(2);
    let mut longest = [0.0_f64; 2];
    for _ in 0..200 {
        let script = Script::new([fail(Code::Unavailable)]);
        let _ = RetryLayer::new().layer(script.clone()).oneshot(()).await;
        let at = script.arrivals();
        longest = [longest[0].max(at[1]), longest[1].max(at[2] - at[1])];
    }
    assert!((0.24..0.252).contains(&longest[0]), "{longest:?}");
    assert!((0.48..0.502).contains(&longest[1]), "{longest:?}");
}

#[tokio::test(start_paused = true)]
async fn no_backoff_waits_for_no_tick_of_the_timer() {
    tokio::time::advance(Duration::from_micros(300)).await;
    let began = tokio::time::Instant::now();
    let layer = RetryLayer::new().backoff(Duration::ZERO, Duration::ZERO);
    let busy = tower::service_fn(|()| async { Err::<(), _>(Failure::retryable("busy")) });
    let failure = layer.layer(busy).oneshot(()).await.unwrap_err();
    assert_eq!(failure.code(), Code::Unavailable);
    assert_eq!(began.elapsed(), Duration::ZERO);
}
