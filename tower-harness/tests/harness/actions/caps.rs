//! A write's `max_calls` holds over every process on the store.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};
use tower_harness::{Code, Settlement};

use super::{downstream::Act, world::*};

const SPENT: Told = Told::Failed(Code::BudgetExceeded);
const TWO: &str = "max_calls = 2";

/// A write with a record, one that is meant to repeat, and one with no record.
fn kinds(risk: &str) -> [String; 3] {
    [
        write("pay", risk, &[BY_ORDER, TWO]),
        write("pay", risk, &[BY_ALL, "scope = 'call'", TWO]),
        write("pay", risk, &[TWO]).replace("'write'", "'idempotent'"),
    ]
}

#[tokio::test(start_paused = true)]
async fn three_processes_that_race_make_just_two_calls() {
    for policy in kinds("auto") {
        let world = World::default();
        let fleet = join_all((0..3).map(|_| world.harness(&policy))).await;
        world.store.delay(Duration::from_millis(1));
        let calls = (0..12).map(|at| send(&fleet[at % 3], order("pay", at as u64)));
        let told = join_all(calls).await;
        let count = |wanted| told.iter().filter(|it| **it == wanted).count();
        assert_eq!((count(Told::Ran), count(SPENT)), (2, 10), "{policy}");
        assert_eq!(world.count("pay"), 2);

        let restarted = world.harness(&policy).await;
        assert_eq!(send(&restarted, order("pay", 20)).await, SPENT);
        let others = [
            order("pay", 20).in_run("another"),
            order("pay", 20).by_caller("ann"),
        ];
        for call in others {
            assert_eq!(send(&restarted, call).await, Told::Ran);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_and_a_resend_use_no_call() {
    let world = World::default();
    let harness = world
        .harness(&write("pay", "auto", &[BY_ORDER, KEYED, TWO]))
        .await;
    assert_eq!(send(&harness, order("pay", 1)).await, Told::Ran);
    assert_eq!(send(&harness, order("pay", 1)).await, Told::Replayed);
    (world.leave_in_doubt(&harness, order("pay", 2), Act::Lose)).await;
    assert_eq!(send(&harness, order("pay", 3)).await, SPENT);
    for number in [1, 2, 2] {
        assert_eq!(send(&harness, order("pay", number)).await, Told::Replayed);
    }
    assert_eq!(world.count("pay"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_never_sent_uses_none_and_one_that_was_refused_does() {
    for policy in kinds("auto") {
        let world = World::default();
        let policy = policy + "breaker_failures = 1\nmax_attempts = 1";
        let harness = world.harness(&policy).await;
        world.downstream.set("pay", Act::InternalError);
        send(&harness, order("pay", 1).in_run("another")).await;
        for number in 0..3 {
            let told = send(&harness, order("pay", number)).await;
            assert_eq!(told, Told::Failed(Code::CircuitOpen));
        }
        let harness = world.harness(&policy).await;
        world.downstream.set("pay", Act::Reject);
        send(&harness, order("pay", 4)).await;
        world.downstream.mend();
        assert_eq!(send(&harness, order("pay", 5)).await, Told::Ran);
        assert_eq!(send(&harness, order("pay", 6)).await, SPENT);
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_point_leaves_the_count_exact() {
    let (policy, step) = (&kinds("auto")[0], Duration::from_millis(10));
    for steps in 1..16 {
        let world = World::default();
        let first = world.harness(policy).await;
        world.store.delay(step);
        let mut call = Box::pin(send(&first, order("pay", 0)));
        let _ = timeout(step * steps + step / 2, &mut call).await;
        world.store.kill_processes();
        drop(call);

        let harness = world.harness(policy).await;
        sleep(MINUTE).await;
        let truth = match world.count("pay") {
            0 => Settlement::DidNotHappen,
            _ => happened(),
        };
        settle(&harness, truth).await;
        for number in 1..5 {
            send(&harness, order("pay", number)).await;
        }
        assert_eq!(world.count("pay"), 2, "after {steps} steps");
    }
}

#[tokio::test(start_paused = true)]
async fn nobody_is_asked_about_a_call_over_the_cap() {
    for policy in kinds("review") {
        let world = World::default();
        let harness = world.harness(&policy).await;
        for number in 0..2 {
            get_approved(&harness, order("pay", number)).await;
            assert_eq!(send(&harness, order("pay", number)).await, Told::Ran);
        }
        assert_eq!(send(&harness, order("pay", 2)).await, SPENT);
        assert!(pending(&harness).await.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_crashed_before_its_refusal_needs_no_operator() {
    let policy = write("pay", "auto", &[BY_ORDER, KEYED, "max_calls = 1"]);
    let (world, step) = (World::default(), Duration::from_millis(10));
    let first = world.harness(&policy).await;
    assert_eq!(send(&first, order("pay", 0)).await, Told::Ran);
    world.store.delay(step);
    let mut call = Box::pin(send(&first, order("pay", 1)));
    timeout(step + step / 2, &mut call).await.unwrap_err();
    world.store.kill_processes();
    drop(call);

    let harness = world.harness(&policy).await;
    sleep(MINUTE).await;
    assert_eq!(doubts(&harness).await.len(), 1);
    assert_eq!(send(&harness, order("pay", 1)).await, SPENT);
    assert_eq!((doubts(&harness).await.len(), world.count("pay")), (0, 1));
}
