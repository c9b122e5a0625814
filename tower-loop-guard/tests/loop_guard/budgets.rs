use tower::{ServiceBuilder, ServiceExt};
use tower_classify::{Code, Failure};
use tower_loop_guard::{Call, LoopGuard, LoopGuardLayer, Run, Stop, Usage};

use crate::agent::{Agent, RAN, SPENT, STOPPED, read, write};

#[tokio::test]
async fn a_run_gets_fifty_steps_and_is_stopped_only_if_it_asks_for_more() {
    let guard = LoopGuard::new();
    let (agent, run) = (Agent::new(&guard), guard.run("", "run").unwrap());
    assert_eq!(agent.play((0..50).map(read)).await, [RAN; 50]);
    assert!(run.check().is_ok());
    assert_eq!(agent.ask(read(50)).await, SPENT);
    assert_eq!(run.stopped(), Some(Stop::Steps));
}

#[tokio::test]
async fn a_tools_budget_leaves_other_tools_working() {
    let agent = Agent::new(&LoopGuard::new().max_tool_calls("write", 2));
    let verdicts = agent.play([write(1), write(2), write(3), read(1)]).await;
    assert_eq!(verdicts, [RAN, RAN, SPENT, RAN]);
}

#[tokio::test]
async fn tokens_and_cost_bar_calls_and_model_turns() {
    let guard = LoopGuard::new().max_tokens(100).max_cost(7);
    let (agent, run) = (Agent::new(&guard), guard.run("", "run").unwrap());
    run.charge(60, 0);
    assert_eq!(agent.ask(read(0).with(|ask| ask.tokens = 40)).await, RAN);
    assert_eq!(agent.ask(read(1)).await, SPENT);
    assert_eq!(run.stopped(), Some(Stop::Tokens));

    let costly = guard.run("", "costly").unwrap();
    costly.charge(0, u64::MAX);
    costly.charge(0, 1);
    assert_eq!(costly.check().unwrap_err().code(), Code::BudgetExceeded);
    assert_eq!(costly.end().stop, Some(Stop::Cost));
}

#[tokio::test]
async fn a_spent_budget_stays_spent_after_a_resume() {
    let options = || LoopGuard::new().max_steps(4).max_tool_calls("write", 1);
    let before = options();
    Agent::new(&before).play([write(1), read(1)]).await;
    let stored = serde_json::to_string(&before.run("", "run").unwrap().usage()).unwrap();

    let after = options();
    let run = after.run("", "run").unwrap();
    run.restore(&serde_json::from_str(&stored).unwrap());
    let verdicts = Agent::new(&after).play([write(2), read(2), read(3)]).await;
    assert_eq!(verdicts, [SPENT, RAN, SPENT]);

    run.restore(&Usage::default());
    assert_eq!((run.usage().steps, run.stopped()), (4, Some(Stop::Steps)));
}

#[tokio::test]
async fn format_one_is_read_and_a_newer_one_is_refused() {
    let stored = r#"{"version":1,"steps":4,"tool_calls":{},"tokens":9,"cost":0,"stop":"loop"}"#;
    let guard = LoopGuard::new();
    let usage = serde_json::from_str(stored).unwrap();
    guard.run("", "run").unwrap().restore(&usage);
    assert_eq!(Agent::new(&guard).ask(read(0)).await, STOPPED);

    let error = serde_json::from_str::<Usage>(&stored.replacen('1', "2", 1)).unwrap_err();
    assert!(error.to_string().contains("format 2"), "{error}");
}

#[tokio::test]
async fn a_handle_carries_its_own_budget() {
    let guard = LoopGuard::new();
    let short = guard.clone().max_steps(1).run("", "short").unwrap();
    let tool = ServiceBuilder::new()
        .layer(LoopGuardLayer::new(guard, |run: &Run| {
            Call::new("tool", &()).within(run)
        }))
        .service_fn(|_| async { Ok::<_, Failure>(()) });
    tool.clone().oneshot(short.clone()).await.unwrap();
    let refusal = tool.oneshot(short).await.unwrap_err();
    assert_eq!(refusal.code(), Code::BudgetExceeded);
}

#[tokio::test]
async fn a_cancelled_run_keeps_its_reason_and_its_end_does_not_revive_it() {
    let guard = LoopGuard::new();
    let run = guard.run("", "run").unwrap();
    run.stop(Stop::Cancelled);
    run.stop(Stop::Time);
    assert_eq!(run.end().stop, Some(Stop::Cancelled));
    drop(run);
    assert_eq!(Agent::new(&guard).ask(read(0)).await, STOPPED);
}
