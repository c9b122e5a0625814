//! What the errors of rig's tools say about a call.

use std::{
    io::{self, ErrorKind},
    sync::atomic::Ordering::Relaxed,
};

use rig_core::tool::ToolExecutionError;
use tower_harness::{Failure, Run, ToolCall};

use crate::{
    shop::{harness, order},
    wrapped::{WRITE, always, answering},
};

const READ: &str = "tools.pay = { effect = 'read', risk = 'auto' }";

/// What rig makes of an error that a tool passes up with `?`.
fn passed_up(kind: ErrorKind) -> ToolExecutionError {
    ToolExecutionError::from_error(io::Error::from(kind))
}

async fn pay_twice(run: &Run) {
    for _ in 0..2 {
        run.call(ToolCall::new("pay", order(7))).await;
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_refusal_or_bad_arguments_leave_a_write_free_to_be_sent_again() {
    for (error, sent) in [
        (ToolExecutionError::timeout("slow"), 1),
        (ToolExecutionError::network("reset"), 1),
        (ToolExecutionError::not_found("no receipt"), 1),
        (ToolExecutionError::refused("closed"), 2),
        (ToolExecutionError::invalid_args("no such order"), 2),
        (
            ToolExecutionError::refused("closed").with_source(Failure::fatal("no")),
            2,
        ),
    ] {
        let (run, count) = answering(WRITE, Err(error.clone())).await;
        let pay = || run.call(ToolCall::new("pay", order(7)));
        assert!(pay().await.text().contains(error.message()), "{error}");
        assert!(pay().await.is_error());
        let doubts = run.finish().await.in_doubt.len();
        assert_eq!((count.load(Relaxed), doubts), (sent, 2 - sent), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_is_retried_if_rig_or_the_cause_says_that_its_error_may_pass() {
    for (error, sent) in [
        (ToolExecutionError::timeout("slow"), 3),
        (ToolExecutionError::network("reset"), 3),
        (ToolExecutionError::rate_limited("wait"), 3),
        (passed_up(ErrorKind::TimedOut), 3),
        (passed_up(ErrorKind::ConnectionRefused), 3),
        (ToolExecutionError::timeout("slow").with_retryable(false), 1),
        (passed_up(ErrorKind::TimedOut).with_retryable(false), 1),
        (ToolExecutionError::not_found("gone"), 1),
        (passed_up(ErrorKind::NotFound), 1),
        (passed_up(ErrorKind::Other), 1),
    ] {
        let (run, count) = answering(READ, Err(error.clone())).await;
        run.call(ToolCall::new("pay", order(7))).await;
        assert_eq!(count.load(Relaxed), sent, "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_rig_hides_of_an_error_stays_hidden() {
    let error = ToolExecutionError::from_error(io::Error::other("secret"));
    let (run, _) = answering(WRITE, Err(error)).await;
    let text = run.call(ToolCall::new("pay", order(7))).await.text();
    assert!(
        text.contains("the tool failed") && !text.contains("secret"),
        "{text}"
    );
}

#[tokio::test(start_paused = true)]
async fn errors_change_nothing_covers_only_what_the_tool_itself_says() {
    let policy = format!("{WRITE}\nerrors_change_nothing = true");
    let mut counts = Vec::new();
    for error in [
        ToolExecutionError::not_found("no such order"),
        passed_up(ErrorKind::TimedOut),
        passed_up(ErrorKind::ConnectionReset),
        ToolExecutionError::timeout("slow").with_retryable(false),
        ToolExecutionError::network("reset").with_retryable(false),
        ToolExecutionError::cancelled("stopped"),
    ] {
        let (run, count) = answering(&policy, Err(error)).await;
        pay_twice(&run).await;
        counts.push(count.load(Relaxed));
    }
    assert_eq!(counts, [2, 1, 1, 1, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_tool_whose_classes_are_trusted_is_not_sent_again_after_a_lost_answer() {
    let mut counts = Vec::new();
    for error in [
        ToolExecutionError::timeout("slow"),
        ToolExecutionError::network("reset"),
        ToolExecutionError::provider("502").with_retryable(true),
        passed_up(ErrorKind::ConnectionReset),
    ] {
        let (tool, count) = always(Err(error));
        let harness = harness(WRITE, [tool.trust_classes()]).await;
        pay_twice(&harness.run("run").unwrap()).await;
        counts.push(count.load(Relaxed));
    }
    assert_eq!(counts, [1; 4]);
}

#[tokio::test(start_paused = true)]
async fn the_policys_errors_match_what_the_model_reads_whatever_its_source() {
    let policy = format!("{WRITE}\nerrors = [{{ match = '^no such', class = 'fatal' }}]");
    for kind in [ErrorKind::NotFound, ErrorKind::Other] {
        let error = passed_up(kind).with_model_feedback("no such order");
        let (run, count) = answering(&policy, Err(error)).await;
        pay_twice(&run).await;
        assert_eq!(count.load(Relaxed), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reads_own_errors_open_no_breaker() {
    for kind in [ErrorKind::NotFound, ErrorKind::Other] {
        let (run, count) = answering(READ, Err(passed_up(kind))).await;
        for id in 0..30 {
            run.call(ToolCall::new("pay", order(id))).await;
        }
        assert_eq!(count.load(Relaxed), 30);
    }
}
