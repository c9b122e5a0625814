//! Nested layers share one timer. Each deadline must fire all the same.

use std::{future::pending, task::Poll};

use futures_util::{
    StreamExt,
    future::{BoxFuture, join_all},
    poll,
    stream::FuturesUnordered,
};
use tokio::time::sleep;
use tower_classify::{Class, Failure};

use crate::fake::{SECOND, limited, timeout_of};

fn hang(seconds: u32) -> BoxFuture<'static, Result<(), Failure>> {
    Box::pin(limited(seconds * SECOND, pending()))
}

#[tokio::test(start_paused = true)]
async fn the_parent_fires_after_its_child_is_dropped() {
    let parent = limited(5 * SECOND, async {
        assert!(poll!(hang(1)).is_pending());
        pending::<Result<(), Failure>>().await
    });
    assert_eq!(timeout_of(parent).await, (Class::Ambiguous, 5 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_future_fires_after_it_moves_to_another_task() {
    let mut call = Box::pin(limited(5 * SECOND, hang(2)));
    assert!(poll!(&mut call).is_pending());
    let moved = tokio::spawn(timeout_of(call));
    assert_eq!(moved.await.unwrap(), (Class::Ambiguous, 2 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_child_fires_after_it_moves_out_of_its_parent() {
    let parent = limited(5 * SECOND, async {
        let mut child = hang(2);
        assert!(matches!(poll!(&mut child), Poll::Pending));
        Ok(tokio::spawn(timeout_of(child)))
    });
    let ended = parent.await.unwrap().await.unwrap();
    assert_eq!(ended, (Class::Ambiguous, 2 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn children_side_by_side_each_fire_on_time() {
    let children = || [3, 1, 2].map(|seconds| timeout_of(hang(seconds)));
    let parent = limited(60 * SECOND, async {
        let with_one_waker = join_all(children()).await;
        let with_their_own = FuturesUnordered::from_iter(children()).collect().await;
        Ok([with_one_waker, with_their_own])
    });
    let seconds = |ends: Vec<(_, std::time::Duration)>| -> Vec<_> {
        ends.iter().map(|(_, took)| took.as_secs_f64()).collect()
    };
    let ended = parent.await.unwrap().map(seconds);
    assert_eq!(ended, [[3.0, 1.0, 2.0], [1.0, 2.0, 3.0]]);
}

#[tokio::test(start_paused = true)]
async fn children_in_turn_each_fire_on_time() {
    let parent = limited(60 * SECOND, async {
        sleep(SECOND).await;
        limited(9 * SECOND, async {
            sleep(SECOND).await;
            Ok(())
        })
        .await?;
        for seconds in [2, 20, 1] {
            assert_eq!(timeout_of(hang(seconds)).await.1, seconds * SECOND);
        }
        pending::<Result<(), Failure>>().await
    });
    assert_eq!(timeout_of(parent).await.1, 60 * SECOND);
}
