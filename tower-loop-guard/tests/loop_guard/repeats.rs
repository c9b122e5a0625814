use std::time::Duration;

use tower_classify::Code;
use tower_loop_guard::LoopGuard;

use crate::agent::{Agent, RAN, STOPPED, WARNED, read, write};

#[tokio::test]
async fn a_warning_spares_other_calls_and_a_stop_spares_none() {
    let agent = Agent::fresh();
    let verdicts = agent.play([1, 1, 1, 2, 1, 3].map(read)).await;
    assert_eq!(verdicts, [RAN, RAN, WARNED, RAN, STOPPED, STOPPED]);
    assert_eq!(agent.reached(), 5);
}

#[tokio::test]
async fn a_build_after_each_new_edit_and_a_rising_poll_all_run() {
    let agent = Agent::fresh();
    let builds = (1..=5).flat_map(|edit| [write(edit), write(0)]);
    let polls = [10, 40, 70, 100].map(|percent| read(0).gives(percent));
    assert_eq!(agent.play(builds.chain(polls)).await, [RAN; 14]);
}

#[tokio::test]
async fn a_cycle_of_reads_is_warned_and_then_stopped() {
    let verdicts = Agent::fresh().play([1, 2, 1, 2, 1, 2, 1].map(read)).await;
    assert_eq!(verdicts, [RAN, RAN, RAN, RAN, WARNED, WARNED, STOPPED]);
}

#[tokio::test]
async fn a_cycle_of_writes_is_progress_only_on_its_first_round() {
    let asks = [1, 2, 1, 2, 1, 2, 1, 2].map(write);
    let verdicts = Agent::fresh().play(asks).await;
    assert_eq!(verdicts[..5], [RAN; 5]);
    assert_eq!(verdicts[5..], [WARNED, WARNED, STOPPED]);
}

#[tokio::test]
async fn a_fresh_id_in_a_writes_result_is_no_progress() {
    let sends = (1..=4).map(|message_id| write(0).gives(message_id));
    assert_eq!(
        Agent::fresh().play(sends).await,
        [RAN, RAN, WARNED, STOPPED]
    );
}

#[tokio::test]
async fn a_reworded_replay_is_no_progress() {
    let replay = |wording| write(wording).with(|ask| ask.replayed = true);
    let asks = [read(0), replay(1), read(0), replay(2), read(0)];
    assert_eq!(
        Agent::fresh().play(asks).await,
        [RAN, RAN, RAN, RAN, WARNED]
    );
}

#[tokio::test]
async fn new_reads_do_not_hide_a_failing_write() {
    let book = || write(0).fails(Code::ToolError, "the amounts do not add up");
    let asks = [book(), read(1), book(), read(2), book()];
    assert_eq!(Agent::fresh().play(asks).await[4], WARNED);
}

#[tokio::test]
async fn a_repeated_read_is_answered_if_its_result_has_changed_even_after_a_warning() {
    let listings = [1, 1, 2, 2, 2, 3, 3, 3, 3].map(|files| read(0).gives(files));
    let verdicts = Agent::fresh().play(listings).await;
    assert_eq!(
        verdicts,
        [RAN, RAN, RAN, RAN, WARNED, RAN, RAN, WARNED, STOPPED]
    );
}

#[tokio::test]
async fn a_repeatable_write_goes_by_its_results_and_none_that_ran_is_refused() {
    let agent = Agent::fresh();
    let click = |page| write(0).gives(page).with(|ask| ask.repeatable = true);
    assert_eq!(agent.play((1..=5).map(click)).await, [RAN; 5]);
    let verdicts = agent.play([5; 4].map(click)).await;
    assert_eq!(verdicts, [RAN, RAN, WARNED, STOPPED]);
    assert_eq!(agent.reached(), 7);
}

#[tokio::test]
async fn polls_waits_and_transient_failures_use_steps_but_may_repeat() {
    let failing = [
        Code::ApprovalPending,
        Code::RateLimited,
        Code::Timeout,
        Code::CircuitOpen,
        Code::InProgress,
    ];
    let others = [
        read(0).with(|ask| ask.polled = true),
        write(0).with(|ask| ask.interim = true),
    ];
    for ask in others
        .into_iter()
        .chain(failing.map(|code| write(0).fails(code, "wait")))
    {
        let agent = Agent::new(&LoopGuard::new().max_steps(8));
        agent.play(vec![ask.clone(); 10]).await;
        assert_eq!(agent.reached(), 8, "{ask:?}");
    }
}

#[tokio::test]
async fn a_long_cycle_is_caught_late_in_a_long_run() {
    let agent = Agent::new(&LoopGuard::new().max_steps(u32::MAX));
    agent.play((1_000..2_000).map(read)).await;
    let verdicts = agent.play((0..256).cycle().take(513).map(read)).await;
    assert_eq!(verdicts.iter().position(Result::is_err), Some(512));
}

#[tokio::test(start_paused = true)]
async fn outside_a_run_a_loop_is_refused_only_for_a_while() {
    let agent = Agent::new(&LoopGuard::new().max_steps(1).max_tool_calls("read", 1));
    let ask = read(0).with(|ask| ask.run = None);
    assert_eq!(agent.play(vec![ask.clone(); 2]).await, [RAN; 2]);
    for _ in 0..5 {
        tokio::time::advance(Duration::from_secs(11)).await;
        assert_eq!(agent.ask(ask.clone()).await, WARNED);
    }
    let stranger = ask.clone().with(|ask| ask.caller = "other");
    assert_eq!(agent.ask(stranger).await, RAN);
    tokio::time::advance(Duration::from_secs(5)).await;
    assert_eq!(agent.ask(ask).await, RAN);
}
