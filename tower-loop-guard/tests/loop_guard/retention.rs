use std::{sync::Arc, time::Duration};

use tokio::time::advance;
use tower_classify::Code;
use tower_loop_guard::LoopGuard;

use crate::agent::{Agent, RAN, SPENT, STOPPED, read, write};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test(start_paused = true)]
async fn a_flood_of_runs_revives_none_that_is_spent_or_held() {
    let guard = LoopGuard::new().max_runs(8).max_steps(5);
    let guard = guard.max_tool_calls("write", 1);
    let agent = Agent::new(&guard);
    let _held = guard.run("", "held").unwrap();
    agent.ask(read(0).in_run("held")).await.unwrap();
    agent.ask(read(0).in_run("idle")).await.unwrap();
    agent.ask(write(0).in_run("tool")).await.unwrap();
    agent.play((0..5).map(|n| read(n).in_run("steps"))).await;
    agent.play((0..4).map(|_| read(0).in_run("loop"))).await;

    for run in 0..100 {
        advance(Duration::from_millis(1)).await;
        assert_eq!(agent.ask(read(0).in_run(run)).await, RAN);
    }
    assert_eq!(agent.ask(write(9).in_run("tool")).await, SPENT);
    assert_eq!(agent.ask(read(9).in_run("steps")).await, SPENT);
    assert_eq!(agent.ask(read(9).in_run("loop")).await, STOPPED);
    assert_eq!(guard.run("", "held").unwrap().usage().steps, 1);
    assert_eq!(guard.run("", "idle").unwrap().usage().steps, 0);
}

#[tokio::test(start_paused = true)]
async fn a_guard_full_of_spent_runs_refuses_new_ones_until_they_go_quiet() {
    let agent = Agent::new(&LoopGuard::new().max_runs(2).max_steps(1));
    let verdicts = agent.play((0..3).map(|run| read(0).in_run(run))).await;
    assert_eq!(verdicts, [RAN, RAN, Err(Code::Unavailable)]);
    advance(HOUR).await;
    assert_eq!(agent.ask(read(0).in_run(2)).await, RAN);
}

#[tokio::test(start_paused = true)]
async fn a_run_expires_only_after_it_is_let_go_and_left_alone() {
    let guard = LoopGuard::new().max_steps(1).idle_expiry(HOUR);
    let (agent, run) = (Agent::new(&guard), guard.run("", "run").unwrap());
    assert_eq!(agent.ask(read(0)).await, RAN);
    advance(5 * HOUR).await;
    drop(run);
    for _ in 0..4 {
        advance(HOUR / 2).await;
        assert_eq!(agent.ask(read(1)).await, SPENT);
    }
    advance(HOUR).await;
    assert_eq!(agent.ask(read(1)).await, RAN);
}

#[tokio::test(start_paused = true)]
async fn a_runs_own_values_last_as_long_as_it_does() {
    let guard = LoopGuard::new().idle_expiry(HOUR);
    let open = |id| guard.run("", id).unwrap();
    let kept = Arc::downgrade(&open("run").local(|| 1_u8));
    assert_eq!(*open("run").local(|| "another type"), "another type");
    assert_eq!(*open("run").local(|| 2_u8), 1);
    advance(HOUR).await;
    assert_eq!(*open("other").local(|| 3_u8), 3);
    assert!(kept.upgrade().is_none());
}

#[tokio::test(start_paused = true)]
async fn one_callers_spent_runs_lock_no_other_out_and_revive_none_of_its_runs() {
    let agent = Agent::new(&LoopGuard::new().max_steps(1));
    let of = |caller, run: u32| read(0).in_run(run).with(|ask| ask.caller = caller);
    assert_eq!(agent.ask(of("quiet", 0)).await, RAN);
    let flood = agent.play((0..12_000).map(|run| of("flood", run))).await;
    assert_eq!(flood.iter().filter(|&&it| it == RAN).count(), 9_999);

    for run in 1..4_000 {
        assert_eq!(agent.ask(of("quiet", run)).await, RAN, "{run}");
        let _ = agent.ask(of("flood", 20_000 + run)).await;
    }
    assert_eq!(agent.ask(of("quiet", 0)).await, SPENT);
}

#[tokio::test(start_paused = true)]
async fn one_callers_flood_pushes_out_no_run_of_another() {
    let guard = LoopGuard::new().max_runs(100);
    let agent = Agent::new(&guard);
    let of = |caller, run: u32| read(0).in_run(run).with(|ask| ask.caller = caller);
    agent.play((0..30).map(|run| of("quiet", run))).await;
    advance(HOUR).await;
    let flood = agent.play((0..1_000).map(|run| of("flood", run))).await;
    assert!(flood.iter().all(|&it| it == RAN));
    for run in 0..30 {
        assert_eq!(
            guard.run("quiet", &run.to_string()).unwrap().usage().steps,
            1
        );
    }
}
