use std::time::Duration;

use tokio::time::sleep;
use tower::{ServiceBuilder, ServiceExt};
use tower_classify::{Class, Failure};
use tower_deadline::{DeadlineLayer, IdleLayer, progress};

use crate::fake::{SECOND, timeout_of};

/// Takes `steps` of `pace` each, with an idle limit of 2 s and a total of 10 s.
async fn export(steps: u32, pace: Duration) -> Result<(), Failure> {
    let service = ServiceBuilder::new()
        .layer(DeadlineLayer::new(10 * SECOND))
        .layer(IdleLayer::new(2 * SECOND))
        .service_fn(|()| async {
            for _ in 0..steps {
                sleep(pace).await;
                progress();
            }
            Ok::<_, Failure>(())
        });
    service.oneshot(()).await
}

#[tokio::test(start_paused = true)]
async fn progress_resets_the_idle_limit() {
    export(8, SECOND).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn endless_progress_stops_at_the_total_limit() {
    let ended = timeout_of(export(u32::MAX, SECOND)).await;
    assert_eq!(ended, (Class::Ambiguous, 10 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn silence_stops_at_the_idle_limit_whatever_other_calls_report() {
    let (silent, _) = tokio::join!(timeout_of(export(1, 5 * SECOND)), export(8, SECOND));
    assert_eq!(silent, (Class::Ambiguous, 2 * SECOND));
}
