use tower_loop_guard::{LoopGuard, Stop};

use crate::agent::{Agent, RAN, SPENT, STOPPED, WARNED, read, write};

#[tokio::test]
async fn steps_loops_and_their_stops_belong_to_the_turn() {
    let guard = LoopGuard::new().max_steps(4);
    let (agent, run) = (Agent::new(&guard), guard.run("", "run").unwrap());
    for _ in 0..2 {
        let verdicts = agent.play([0; 4].map(write)).await;
        assert_eq!(verdicts, [RAN, RAN, WARNED, STOPPED]);
        run.user_input();
        let verdicts = agent.play((0..5).map(read)).await;
        assert_eq!(verdicts, [RAN, RAN, RAN, RAN, SPENT]);
        run.user_input();
    }
    assert_eq!(run.usage().steps, 16);
}

#[tokio::test]
async fn a_tools_calls_tokens_and_a_cancellation_belong_to_the_run() {
    let guard = LoopGuard::new().max_tool_calls("write", 1).max_tokens(9);
    let (agent, run) = (Agent::new(&guard), guard.run("", "run").unwrap());
    assert_eq!(agent.ask(write(0)).await, RAN);
    run.user_input();
    assert_eq!(agent.play([write(1), read(0)]).await, [SPENT, RAN]);
    run.charge(9, 0);
    run.user_input();
    assert_eq!(agent.ask(read(1)).await, SPENT);

    let cancelled = guard.run("", "cancelled").unwrap();
    cancelled.stop(Stop::Time);
    cancelled.stop(Stop::Cancelled);
    cancelled.user_input();
    assert_eq!(cancelled.stopped(), Some(Stop::Cancelled));
}

#[tokio::test]
async fn a_snapshot_keeps_its_turn_and_an_earlier_turns_stops_nothing() {
    let guard = LoopGuard::new().max_steps(2);
    let (agent, run) = (Agent::new(&guard), guard.run("", "run").unwrap());
    agent.play((0..3).map(read)).await;
    let stopped = run.usage();
    run.user_input();
    agent.ask(read(0)).await.unwrap();
    let stored = serde_json::to_string(&run.usage()).unwrap();
    let later = serde_json::from_str(&stored).unwrap();

    for (id, snapshots) in [("a", [&stopped, &later]), ("b", [&later, &stopped])] {
        let resumed = guard.run("", id).unwrap();
        snapshots.into_iter().for_each(|it| resumed.restore(it));
        let verdicts = agent.play([1, 2].map(|n| read(n).in_run(id))).await;
        assert_eq!(verdicts, [RAN, SPENT]);
    }
}
