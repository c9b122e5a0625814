//! How a run's budgets end an agent's loop.

use rig_agent::completion::PromptError;
use rig_core::{
    completion::{Cost, FinishReason, Usage},
    test_utils::MockStreamEvent as Event,
};
use tokio::time::Instant;
use tower_harness::{Stop, rig::Model};

use crate::{
    script::{Script, Turn, WAYS, Way, call, end, say},
    shop::{Shop, order},
};

fn lookups() -> impl Iterator<Item = Turn> {
    (0..99).map(|id| call("find", order(id)))
}

#[track_caller]
fn assert_cancelled(ending: Result<String, PromptError>, code: &str) {
    let error = ending.unwrap_err();
    let is_so = matches!(&error, PromptError::Cancelled { reason, .. } if reason.starts_with(code));
    assert!(is_so, "{error}");
}

#[tokio::test(start_paused = true)]
async fn spent_tokens_or_cost_end_the_loop_and_the_next_prompt_too() {
    for (budget, stop) in [
        ("max_tokens = 250", Stop::Tokens),
        ("max_cost = 0.25", Stop::Cost),
    ] {
        for way in WAYS {
            let run = Shop::default().run(&format!("run.{budget}")).await;
            let script = Script::new(lookups());
            let model = Model::new(script.model()).price(1000.0, 1000.0);
            let agent = model.agent(&run).unwrap().build();
            for _ in 0..2 {
                assert_cancelled(way.ask(agent.prompt("Look.")).await, "BUDGET_EXCEEDED");
            }
            let report = run.finish().await;
            assert_eq!((script.asked(), report.stop), (3, Some(stop)));
            assert_eq!((report.tokens, report.cost), (300, 0.3));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn rigs_own_cost_is_charged_and_a_cost_that_nobody_knows_fails_the_prompt() {
    for way in WAYS {
        let shop = Shop::default();
        let run = shop.run("run.max_cost = 1.0").await;
        let usage = Usage::new().total_tokens(10).cost(Cost::from_total(0.5));
        let priced = vec![Event::text("Hi."), Event::final_response(usage)];
        let agent = Script::new([priced, call("refund", order(7))])
            .agent(&run)
            .build();
        way.ask(agent.prompt("Hello.")).await.unwrap();
        let error = way.ask(agent.prompt("Refund.")).await.unwrap_err();
        assert!(error.to_string().contains("has no `price`"), "{error}");
        let report = run.finish().await;
        assert_eq!(
            (report.tokens, report.cost, shop.books().len()),
            (110, 0.5, 0)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn another_model_that_a_prompt_is_routed_to_is_charged_too() {
    for way in WAYS {
        let run = Shop::default().run("").await;
        let other = Script::new([say("Hi.")]).model();
        let agent = Script::default().agent(&run).build();
        way.ask(agent.prompt("Hello.").using_model_value(other))
            .await
            .unwrap();
        assert_eq!(run.finish().await.tokens, 100);
    }
}

#[tokio::test(start_paused = true)]
async fn spent_steps_leave_one_closing_reply_and_the_next_prompt_begins_a_turn() {
    for way in WAYS {
        let shop = Shop::default();
        let script = Script::new(lookups());
        let agent = script.agent(&shop.run("run.max_steps = 2").await).build();
        assert_cancelled(way.ask(agent.prompt("Look.")).await, "BUDGET_EXCEEDED");
        script.assert_read(&["done", "done", "Error BUDGET_EXCEEDED"]);

        script.then(lookups().take(3).chain([say("I ran out.")]));
        assert_eq!(way.ask(agent.prompt("Go on.")).await.unwrap(), "I ran out.");
        assert_eq!(shop.books().len(), 4);
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_that_repeats_itself_is_stopped() {
    let cut = vec![
        Event::tool_call("a", "find", order(7)),
        end(FinishReason::Length),
    ];
    for (turn, code) in [
        (call("find", order(7)), "RUN_STOPPED"),
        (call("made_up", order(7)), "RUN_STOPPED"),
        (cut, "BUDGET_EXCEEDED"),
    ] {
        for way in WAYS {
            let script = Script::new(vec![turn.clone(); 99]);
            let agent = script.agent(&Shop::default().run("").await).build();
            assert_cancelled(way.ask(agent.prompt("Look.")).await, code);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_run_asks_no_model() {
    let (run, script) = (Shop::default().run("").await, Script::default());
    let agent = script.agent(&run).build();
    run.cancel();
    assert_cancelled(Way::Awaited.ask(agent.prompt("Look.")).await, "RUN_STOPPED");
    assert_eq!(script.asked(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_hangs_is_given_up_and_what_it_streamed_is_charged() {
    for (settings, seconds, stop, code) in [
        ("", 120, None, "TIMEOUT"),
        (
            "run.deadline = '40s'",
            40,
            Some(Stop::Time),
            "BUDGET_EXCEEDED",
        ),
    ] {
        for way in WAYS {
            let (run, started) = (Shop::default().run(settings).await, Instant::now());
            let agent = Script::new([vec![Event::text("word".repeat(1000))]])
                .agent(&run)
                .build();
            let error = way.ask(agent.prompt("Talk.")).await.unwrap_err();
            let is_so =
                matches!(&error, PromptError::Report(it) if it.code.as_deref() == Some(code));
            assert!(is_so, "{error:?}");
            assert_eq!(
                (started.elapsed().as_secs(), run.stopped()),
                (seconds, stop)
            );
            assert_eq!(run.finish().await.tokens > 1000, way == Way::Streamed);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn streams_that_report_no_usage_still_spend_the_budget() {
    let run = Shop::default().run("run.max_tokens = 500").await;
    let talk = vec![
        Event::text("word ".repeat(1000)),
        Event::final_response(Usage::new()),
    ];
    let script = Script::new([talk.clone(), talk]);
    let agent = script.agent(&run).build();
    let ask = || Way::Streamed.ask(agent.prompt("Talk."));
    let error = ask().await.unwrap_err();
    assert!(error.to_string().contains("reports no usage"), "{error}");
    assert_cancelled(ask().await, "BUDGET_EXCEEDED");
    assert_eq!(script.asked(), 1);
}
