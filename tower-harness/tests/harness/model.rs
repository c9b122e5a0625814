use std::{
    collections::VecDeque,
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::json;
use tokio::time::Instant;
use tower::{ServiceBuilder, service_fn};
use tower_harness::{
    Code, Failure, Harness, Run, ToolCall,
    format::{Finish, Reply, Usage},
    model::{Model, Schema, Turn},
};

/// What a provider does with one request. `None` hangs.
type Step = Option<Result<Reply, Failure>>;

/// A provider that follows a script, and the prompts that reached it.
fn scripted<const N: usize>(
    name: &str,
    script: [Step; N],
) -> (Model<String>, impl Fn() -> Vec<String> + use<N>) {
    let script = Arc::new(Mutex::new(VecDeque::from(script)));
    let prompts = Arc::new(Mutex::new(Vec::new()));
    let seen = prompts.clone();
    let provider = ServiceBuilder::new()
        .concurrency_limit(1)
        .service(service_fn(move |prompt| {
            prompts.lock().unwrap().push(prompt);
            let step = script
                .lock()
                .unwrap()
                .pop_front()
                .expect("a request too many");
            async move {
                match step {
                    Some(outcome) => outcome,
                    None => pending().await,
                }
            }
        }));
    (Model::new(name, provider), move || {
        seen.lock().unwrap().clone()
    })
}

fn says(text: &str) -> Step {
    Some(Ok(Reply::new(text).with_usage(Usage::new(40, 20))))
}

fn ends(finish: Finish) -> Step {
    Some(Ok(Reply::new("7").with_finish(finish)))
}

fn fails(code: Code) -> Step {
    Some(Err(Failure::new(code, "no")))
}

fn wants_a_number(model: Model<String>) -> Model<String> {
    model.output(Schema::of::<u32>().unwrap(), |prompt, reply, complaint| {
        format!("{prompt}|{}|{complaint}", reply.text)
    })
}

async fn run(policy: &str) -> Run {
    let harness = Harness::builder(policy.parse().unwrap()).build().await;
    harness.unwrap().run("r").unwrap()
}

async fn ask(model: &Model<String>, run: &Run) -> Result<Turn, Failure> {
    model.call(run, "ask".to_owned()).await
}

#[tokio::test(start_paused = true)]
async fn a_hang_and_an_overload_are_retried_within_the_policy() {
    let (model, prompts) = scripted("m", [None, fails(Code::Unavailable), says("hi")]);
    let (run, start) = (run("model.timeout = '20s'").await, Instant::now());
    let turn = tokio::spawn(async move { ask(&model, &run).await })
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        (&*turn.reply.text, &*turn.model, &turn.degraded),
        ("hi", "m", &None)
    );
    assert_eq!(prompts().len(), 3);
    assert_eq!(start.elapsed().as_secs(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_answers_after_the_attempts_and_says_so() {
    let (large, prompts) = scripted(
        "large",
        [fails(Code::RateLimited), fails(Code::RateLimited)],
    );
    let (medium, _) = scripted("medium", [fails(Code::QuotaExhausted)]);
    let model = large.fallback(medium.fallback(scripted("small", [says("hi")]).0));
    let turn = ask(&model, &run("model.max_attempts = 2").await)
        .await
        .unwrap();
    assert_eq!((&*turn.model, prompts().len()), ("small", 2));
    let label = turn.degraded.as_deref().unwrap();
    assert!(
        label.contains("`small`") && label.contains("RATE_LIMITED"),
        "{label}"
    );
    assert_eq!(serde_json::from_value::<Turn>(json!(turn)).unwrap(), turn);
}

#[tokio::test(start_paused = true)]
async fn a_bad_key_is_neither_retried_nor_hidden() {
    let model = scripted("m", [fails(Code::Unauthorized)])
        .0
        .fallback(scripted("f", []).0);
    assert_eq!(
        ask(&model, &run("").await).await.unwrap_err().code(),
        Code::Unauthorized
    );
}

#[tokio::test(start_paused = true)]
async fn the_runs_deadline_ends_a_call_and_starts_no_other() {
    let (model, prompts) = scripted("m", [None]);
    let (run, start) = (run("run.deadline = '30s'").await, Instant::now());
    for _ in 0..2 {
        assert_eq!(
            ask(&model, &run).await.unwrap_err().code(),
            Code::BudgetExceeded
        );
        assert_eq!(
            (start.elapsed(), prompts().len()),
            (Duration::from_secs(30), 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_that_hangs_leaves_its_fallback_time() {
    let model = scripted("m", [None])
        .0
        .fallback(scripted("f", [says("hi")]).0);
    let turn = ask(&model, &run("run.deadline = '30s'").await)
        .await
        .unwrap();
    assert_eq!(turn.model, "f");
}

#[tokio::test(start_paused = true)]
async fn spent_tokens_stop_models_and_tools_of_that_run_alone() {
    let (model, prompts) = scripted("m", [says("a"), says("b"), says("c")]);
    let model = model.fallback(scripted("f", []).0);
    let harness = Harness::builder("run.max_tokens = 100".parse().unwrap()).build();
    let harness = harness.await.unwrap();
    let run = harness.run("spender").unwrap();
    ask(&model, &run).await.unwrap();
    assert_eq!(ask(&model, &run).await.unwrap().reply.text, "b");
    assert_eq!(
        ask(&model, &run).await.unwrap_err().code(),
        Code::BudgetExceeded
    );
    let result = run.call(ToolCall::new("any", json!({}))).await;
    assert_eq!(result.outcome.unwrap_err().code(), Code::BudgetExceeded);
    assert_eq!(prompts().len(), 2);
    ask(&model, &harness.run("other").unwrap()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn cost_comes_from_the_reply_or_else_from_the_price() {
    let mut stated = Usage::new(40, 20);
    stated.cost = Some(0.75);
    let (model, _) = scripted(
        "m",
        [says("a"), Some(Ok(Reply::new("b").with_usage(stated)))],
    );
    let (model, run) = (
        model.price(2_500.0, 10_000.0),
        run("run.max_cost = 1.0").await,
    );
    for cost in [0.3, 0.75] {
        assert_eq!(
            ask(&model, &run).await.unwrap().reply.usage.unwrap().cost,
            Some(cost)
        );
    }
    assert_eq!(
        ask(&model, &run).await.unwrap_err().code(),
        Code::BudgetExceeded
    );
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_cannot_be_measured_fails_closed() {
    for (policy, step, cause) in [
        ("run.max_tokens = 100", ends(Finish::Complete), "no usage"),
        ("run.max_cost = 1.0", says("hi"), "no `price`"),
    ] {
        let failure = ask(&scripted("m", [step]).0, &run(policy).await)
            .await
            .unwrap_err();
        assert!(failure.message().ends_with(cause), "{failure}");
    }
}

#[tokio::test(start_paused = true)]
async fn bad_output_gets_one_repair_that_carries_the_faults() {
    let (model, prompts) = scripted("m", [says(r#""seven""#), says("7")]);
    let turn = ask(&wants_a_number(model), &run("").await).await.unwrap();
    assert_eq!((turn.output, turn.repaired), (Some(json!(7)), true));
    let repair = &prompts()[1];
    assert!(
        repair.starts_with(r#"ask|"seven"|"#) && repair.contains("integer"),
        "{repair}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_repair_goes_to_the_fallback_which_is_checked_too() {
    let (model, prompts) = scripted("m", [says("x"), says("y")]);
    let (fallback, fallback_prompts) = scripted("f", [says("z"), says("7")]);
    let turn = ask(&wants_a_number(model.fallback(fallback)), &run("").await)
        .await
        .unwrap();
    assert_eq!((&*turn.model, turn.output), ("f", Some(json!(7))));
    assert_eq!((prompts().len(), &*fallback_prompts()[0]), (2, "ask"));
}

#[tokio::test(start_paused = true)]
async fn unfinished_output_gets_no_repair_however_valid_it_looks() {
    for finish in [
        Finish::CutOff,
        Finish::Refused,
        Finish::Other("novel".into()),
    ] {
        let model = wants_a_number(scripted("m", [ends(finish)]).0);
        assert_eq!(
            ask(&model, &run("").await).await.unwrap_err().code(),
            Code::InvalidResult
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejected_reply_is_charged_and_can_leave_nothing_for_its_repair() {
    let model = wants_a_number(scripted("m", [says("x")]).0);
    let failure = ask(&model, &run("run.max_tokens = 60").await)
        .await
        .unwrap_err();
    assert_eq!(failure.code(), Code::BudgetExceeded);
}

#[tokio::test(start_paused = true)]
async fn a_turn_of_calls_is_not_held_to_the_schema_and_a_cut_off_one_never_runs() {
    let reply = Reply::new("Let me look.").with_call(ToolCall::new("find", json!({})));
    let model = wants_a_number(scripted("m", [Some(Ok(reply.with_finish(Finish::CutOff)))]).0);
    let turn = ask(&model, &run("").await).await.unwrap();
    assert_eq!(
        (turn.output, turn.reply.calls()[0].arguments_text()),
        (None, None)
    );
}

/// A run that has been stopped for asking for a second step.
async fn out_of_steps() -> Run {
    let run = run("run.max_steps = 1\nrun.max_tokens = 1000").await;
    let call = ToolCall::new("any", json!({}));
    run.call_all([call.clone(), call]).await;
    assert!(run.stopped().is_some());
    run
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_out_of_steps_gets_one_closing_turn_with_its_retries() {
    let (model, _) = scripted("m", [fails(Code::Unavailable), says("I gave up.")]);
    let run = out_of_steps().await;
    assert_eq!(ask(&model, &run).await.unwrap().reply.text, "I gave up.");
    let failure = ask(&model, &run).await.unwrap_err();
    assert_eq!(failure.code(), Code::BudgetExceeded);
}

#[tokio::test(start_paused = true)]
async fn there_is_no_closing_turn_without_tokens_or_time_or_after_a_cancel() {
    let (model, prompts) = scripted("m", []);
    let run = out_of_steps().await;
    run.charge(1000, 0.0);
    ask(&model, &run).await.unwrap_err();

    let run = out_of_steps().await;
    tokio::time::sleep_until(run.deadline()).await;
    run.admit().unwrap_err();

    let run = out_of_steps().await;
    run.cancel();
    ask(&model, &run).await.unwrap_err();
    assert_eq!(prompts().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_one_run_opens_sends_the_next_to_the_fallback_at_once() {
    let (large, prompts) = scripted("large", [None, fails(Code::Unavailable), says("back")]);
    let model = large.fallback(scripted("small", [says("a"), says("b")]).0);
    let policy = "model = { max_attempts = 2, breaker_failures = 1, breaker_cooldown = '1m' }";
    ask(&model.clone(), &run(policy).await).await.unwrap();

    let (other, start) = (run(policy).await, Instant::now());
    let turn = ask(&model, &other).await.unwrap();
    assert!(turn.degraded.unwrap().contains("CIRCUIT_OPEN"));
    assert_eq!((prompts().len(), start.elapsed()), (2, Duration::ZERO));

    tokio::time::sleep(Duration::from_mins(1)).await;
    assert_eq!(ask(&model, &other).await.unwrap().reply.text, "back");
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_that_many_runs_meet_at_once_and_outlast_opens_no_breaker() {
    let step = |nth| match nth {
        ..6 => fails(Code::RateLimited),
        _ => says("a"),
    };
    let (model, _) = scripted::<12>("m", std::array::from_fn(step));
    let asks = [(); 6].map(async |()| ask(&model, &run("").await).await);
    for turn in futures_util::future::join_all(asks).await {
        turn.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_that_uses_up_a_models_share_of_the_time_counts_against_its_breaker() {
    let (large, prompts) = scripted("large", [None]);
    let model = large.fallback(scripted("small", [says("a"), says("b")]).0);
    for _ in 0..2 {
        let run = run("run.deadline = '30s'\nmodel.breaker_failures = 1").await;
        assert_eq!(ask(&model, &run).await.unwrap().model, "small");
    }
    assert_eq!(prompts().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_retired_model_and_a_full_context_fall_back_with_no_retry_and_no_outage() {
    for code in [Code::NotFound, Code::TooLarge] {
        let (alone, prompts) = scripted("m", [fails(code), fails(code), fails(code), says("b")]);
        let fallback = scripted("f", [says("a"), fails(code)]).0;
        let model = alone.clone().fallback(fallback);
        let run = run("model.breaker_failures = 1").await;
        let turn = ask(&model, &run).await.unwrap();
        assert!(turn.degraded.unwrap().contains(code.as_str()));
        assert_eq!(prompts().len(), 1);

        for model in [&model, &alone] {
            let failure = ask(model, &run).await.unwrap_err();
            assert_eq!((failure.code(), failure.class()), (code, code.class()));
        }
        assert_eq!(ask(&model, &run).await.unwrap().model, "m");
    }
}
