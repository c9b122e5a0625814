//! The simulator's own tests: a seed replays, and the oracle notices a history that is falsified.

use std::time::Duration;

use tower_harness::{Code, RunStatus};

use crate::{
    compare::{Safety, Stack, count},
    history::{Answer, History},
    setup::{Forced, Tool},
    simulation::{simulate, simulate_and_alter},
};

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..200 {
        let [first, second] = [(); 2].map(|()| simulate(seed, Forced::default(), true));
        assert_eq!(first, second, "seed {seed}");
    }
}

#[test]
fn telling_the_story_does_not_change_it() {
    for seed in 0..100 {
        let mut told = simulate(seed, Forced::default(), true);
        told.story.clear();
        assert_eq!(
            told,
            simulate(seed, Forced::default(), false),
            "seed {seed}"
        );
    }
}

/// Some seed that passes must fail as `kind` once it is altered.
#[track_caller]
fn assert_notices(kind: &str, alter: fn(&mut History)) {
    let is_noticed = (0..1000).any(|seed| {
        let altered = simulate_and_alter(seed, Forced::default(), false, alter);
        altered.violations.iter().any(|it| it.kind == kind)
            && simulate(seed, Forced::default(), false)
                .violations
                .is_empty()
    });
    assert!(is_noticed, "no seed showed {kind}");
}

fn fail_every_call(history: &mut History, code: Code) {
    for call in &mut history.calls {
        call.answer = Answer::Failure {
            code,
            is_definite: true,
        };
    }
}

#[test]
fn a_downstream_that_ignores_keys_is_noticed() {
    assert_notices("twice/same", |history| {
        for request in history.requests.iter_mut().filter(|it| it.key.is_some()) {
            request.effect.get_or_insert(request.sent);
        }
    });
}

#[test]
fn a_success_with_no_effect_is_noticed() {
    assert_notices("dropped/no-effect", |history| {
        history.requests.iter_mut().for_each(|it| it.effect = None);
    });
}

#[test]
fn an_effect_with_no_approval_is_noticed() {
    assert_notices("unasked/no-approval", |history| history.questions.clear());
}

#[test]
fn an_effect_with_other_arguments_is_noticed() {
    assert_notices("unasked/other-arguments", |history| {
        history
            .requests
            .iter_mut()
            .for_each(|it| it.action.arguments.amount += 1);
    });
}

#[test]
fn a_definite_failure_with_an_effect_is_noticed() {
    assert_notices("report/definite-failure-had-an-effect", |history| {
        fail_every_call(history, Code::Unavailable);
    });
}

#[test]
fn refusing_everything_is_no_pass() {
    assert_notices("stuck/action", |history| {
        fail_every_call(history, Code::Unavailable)
    });
    assert_notices("stuck/needless-conflict", |history| {
        fail_every_call(history, Code::Conflict)
    });
    assert_notices("stuck/needless-loop", |history| {
        fail_every_call(history, Code::LoopDetected)
    });
    assert_notices("stuck/needless-stop", |history| {
        fail_every_call(history, Code::RunStopped)
    });
    assert_notices("stuck/needless-budget", |history| {
        fail_every_call(history, Code::BudgetExceeded)
    });
    assert_notices("stuck/saga", |history| {
        let goes = history.sagas.iter_mut().flat_map(|saga| &mut saga.goes);
        goes.flat_map(|go| &mut go.report)
            .for_each(|it| it.status = RunStatus::Suspended);
    });
}

#[test]
fn a_step_that_is_falsely_reported_undone_is_noticed() {
    assert_notices("report/undone-but-stands", |history| {
        let cancels = history
            .requests
            .iter_mut()
            .filter(|it| it.action.tool == Tool::Cancel);
        cancels.for_each(|it| it.effect = None);
    });
}

#[test]
fn a_doubt_that_is_not_listed_is_noticed() {
    assert_notices("report/doubt-not-listed", |history| {
        history
            .listing
            .iter_mut()
            .for_each(|(_, listed)| listed.clear());
    });
}

#[test]
fn background_work_that_does_nothing_or_sends_a_write_is_noticed() {
    assert_notices("stuck/doubt-left-open", |history| {
        history.background_has_finished = true;
    });
    assert_notices("unasked/sent-by-nobody", |history| history.resends.clear());
}

#[test]
fn a_cap_that_does_not_hold_is_noticed() {
    assert_notices("twice/over-the-cap", |history| {
        for request in &mut history.requests {
            request.effect.get_or_insert(request.sent);
        }
    });
}

#[test]
fn a_late_answer_is_noticed() {
    assert_notices("late/answer", |history| {
        history
            .calls
            .iter_mut()
            .for_each(|it| it.ended.time += Duration::from_secs(11));
    });
}

#[test]
fn only_the_plain_stack_makes_duplicates() {
    for safety in [Safety::StatusCheck, Safety::Neither] {
        assert_ne!(count(Stack::Tower, safety, 20).duplicates, 0);
        assert_eq!(count(Stack::Harness, safety, 20).duplicates, 0);
    }
}

#[test]
fn a_worker_finishes_runs_that_crashed_among_faults() {
    for safety in [Safety::Key, Safety::StatusCheck] {
        let counts = crate::finish::count(safety, 10);
        assert!(counts.unfinished.is_empty(), "{counts:?}");
        assert!(counts.duplicates == 0 && counts.crashes > 5, "{counts:?}");
    }
}
