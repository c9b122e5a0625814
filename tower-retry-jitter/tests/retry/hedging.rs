use tower::{Layer, ServiceExt};
use tower_classify::{Code, Effect};
use tower_retry_jitter::{Budget, RetryLayer};

use crate::fake::{HANG, OK, SECOND, Script, Step, after, come_back_in, eager, fail};

fn hedged() -> RetryLayer {
    eager(Effect::Read).hedge_after(2 * SECOND)
}

/// Which attempt won, when each was sent, and when the call ended.
async fn run<const N: usize>(
    layer: RetryLayer,
    steps: [Step; N],
) -> (Option<usize>, Vec<f64>, u64) {
    let script = Script::new(steps);
    let winner = layer.layer(script.clone()).oneshot(()).await.ok();
    (winner, script.arrivals(), script.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn a_prompt_read_is_not_hedged() {
    assert_eq!(run(hedged(), [after(1, OK)]).await, (Some(1), vec![0.0], 1));
}

#[tokio::test(start_paused = true)]
async fn the_first_success_wins() {
    let sent = vec![0.0, 2.0];
    assert_eq!(
        run(hedged(), [HANG, after(1, OK)]).await,
        (Some(2), sent.clone(), 3)
    );
    assert_eq!(
        run(hedged(), [after(9, OK), HANG]).await,
        (Some(1), sent, 9)
    );
}

#[tokio::test(start_paused = true)]
async fn only_reads_are_hedged() {
    for effect in [Effect::Idempotent, Effect::Write] {
        let ended = run(hedged().effect(effect), [after(9, OK)]).await;
        assert_eq!(ended, (Some(1), vec![0.0], 9));
    }
}

#[tokio::test(start_paused = true)]
async fn one_failure_does_not_end_the_other_attempt() {
    let sent = vec![0.0, 2.0];
    let hedge_refused = [after(9, OK), fail(Code::CircuitOpen)];
    assert_eq!(
        run(hedged(), hedge_refused).await,
        (Some(1), sent.clone(), 9)
    );
    let first_fails = [after(3, fail(Code::Failed)), after(5, OK)];
    assert_eq!(run(hedged(), first_fails).await, (Some(2), sent, 7));
}

#[tokio::test(start_paused = true)]
async fn hedges_use_up_attempts() {
    let ended = run(hedged(), [after(5, fail(Code::Failed))]).await;
    assert_eq!(ended, (None, vec![0.0, 2.0, 7.0], 12));
}

#[tokio::test(start_paused = true)]
async fn a_retry_is_hedged_too() {
    let ended = run(hedged(), [after(1, fail(Code::Failed)), HANG, OK]).await;
    assert_eq!(ended, (Some(3), vec![0.0, 1.0, 3.0], 3));
}

#[tokio::test(start_paused = true)]
async fn a_hedges_retry_after_binds_the_next_attempt() {
    let steps = [after(5, fail(Code::Failed)), come_back_in(10 * SECOND), OK];
    assert_eq!(
        run(hedged(), steps).await,
        (Some(3), vec![0.0, 2.0, 12.0], 12)
    );
}

#[tokio::test(start_paused = true)]
async fn hedges_stop_when_the_budget_is_spent() {
    let layer = hedged().budget(Budget::new(1, 0.0));
    assert_eq!(run(layer.clone(), [after(9, OK), OK]).await.0, Some(2));
    assert_eq!(run(layer, [after(9, OK), OK]).await.0, Some(1));
}
