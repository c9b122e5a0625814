//! A stream under the deadline, retry, budgets, repair and fallbacks.

use std::{future::pending, time::Duration};

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tower::service_fn;
use tower_harness::{
    Code, Failure, OnFailure, Run, ToolCall,
    format::{Format::*, Reply},
    model::{Delta, Model, Schema},
};
use tower_state_store::MemoryStore;

use super::{BUDGET, Body, body, charged, restart, run, scripted, text, watch, wire::Script};
use crate::{
    durable::process,
    shop::{Shop, refund_policy},
};

const SECOND: Duration = Duration::from_secs(1);

fn chat(pieces: &[&str]) -> Vec<Value> {
    Script::saying(pieces).write(ChatCompletions).1
}

/// The pieces, and nothing of the end.
fn cut(pieces: &[&str]) -> Body {
    body(&chat(pieces)[..=pieces.len()])
}

fn stalled(pieces: &[&str]) -> Body {
    cut(pieces).chain(stream::pending()).boxed()
}

fn paced(body: Body, pause: Duration) -> Body {
    let late = move |chunk| async move {
        sleep(pause).await;
        chunk
    };
    body.then(late).boxed()
}

#[tokio::test(start_paused = true)]
async fn each_retry_and_fallback_restarts_what_is_shown() {
    let reset = stream::iter([Err(Failure::ambiguous("reset"))]);
    let script = [
        cut(&["a"]),
        cut(&["b"]).chain(reset).boxed(),
        stalled(&["c"]),
    ];
    let small = scripted(
        "small",
        Anthropic,
        [body(&Script::saying(&["d", "e"]).write(Anthropic).1)],
    );
    let model = scripted("large", ChatCompletions, script)
        .0
        .fallback(small.0);
    let (deltas, turn) = watch(&model, &run("").await).await;
    let expected = [
        text("a"),
        restart("large"),
        text("b"),
        restart("large"),
        text("c"),
        restart("small"),
        text("d"),
        text("e"),
    ];
    assert_eq!(deltas, expected);
    let turn = turn.unwrap();
    assert_eq!((&*turn.model, &*turn.reply.text), ("small", "de"));
}

#[tokio::test(start_paused = true)]
async fn a_repair_restarts_it_too() {
    let script = [body(&chat(&["seven"])), body(&chat(&["7"]))];
    let model = scripted("m", ChatCompletions, script).0;
    let model = model.output(Schema::of::<u32>().unwrap(), |prompt, _, _| prompt);
    let (deltas, turn) = watch(&model, &run("").await).await;
    assert_eq!(deltas, [text("seven"), restart("m"), text("7")]);
    assert_eq!(turn.unwrap().output, Some(json!(7)));
}

#[tokio::test(start_paused = true)]
async fn plain_and_streaming_models_serve_either_kind_of_call() {
    let reply = Reply::new("whole").with_call(ToolCall::new("find", json!({})));
    let plain = service_fn(move |_| std::future::ready(Ok::<_, Failure>(reply.clone())));
    let model = scripted(
        "m",
        ChatCompletions,
        [body(&chat(&["a", "b"])), cut(&["c"])],
    )
    .0;
    let (model, run) = (
        model.fallback(Model::new("plain", plain)),
        run("model.max_attempts = 1").await,
    );
    let turn = model.call(&run, String::new()).await.unwrap();
    assert_eq!(turn.reply.text, "ab");

    let call = Delta::Call {
        index: 0,
        name: "find".into(),
    };
    let arguments = Delta::Arguments {
        index: 0,
        text: "{}".into(),
    };
    let expected = [text("c"), restart("plain"), text("whole"), call, arguments];
    assert_eq!(watch(&model, &run).await.0, expected);
}

#[tokio::test(start_paused = true)]
async fn a_delta_is_given_as_it_comes_and_a_stream_may_outlast_the_timeout() {
    let slow = paced(body(&chat(&["a", "b"])), 9 * SECOND);
    let (model, _) = scripted("m", ChatCompletions, [slow]);
    let (run, start) = (run("model.timeout = '10s'").await, Instant::now());
    let mut stream = model.stream(&run, String::new());
    assert_eq!(
        (stream.next().await, start.elapsed()),
        (Some(text("a")), 18 * SECOND)
    );
    let turn = tokio::spawn(stream.turn()).await.unwrap().unwrap();
    // The usage comes after 45 seconds, and `[DONE]` is given only half of the timeout.
    assert_eq!((&*turn.reply.text, start.elapsed()), ("ab", 50 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn pings_do_not_keep_a_stalled_stream_alive() {
    let pings = stream::repeat(Ok(b": wait\n\ndata: {\"type\": \"ping\"}\n\n".to_vec()));
    let body = cut(&["a"]).chain(paced(pings.boxed(), SECOND)).boxed();
    let (run, start) = (
        run("model = { timeout = '10s', max_attempts = 1 }").await,
        Instant::now(),
    );
    let (_, turn) = watch(&scripted("m", ChatCompletions, [body]).0, &run).await;
    assert_eq!(
        (turn.unwrap_err().code(), start.elapsed()),
        (Code::Timeout, 10 * SECOND)
    );
}

#[tokio::test(start_paused = true)]
async fn an_endless_stream_ends_at_the_runs_deadline_or_the_limit_of_size() {
    let chunk = super::event(&chat(&["a"])[1]).into_bytes();
    let words = paced(stream::repeat(Ok(chunk)).boxed(), SECOND);
    let (model, start) = (scripted("m", ChatCompletions, [words]).0, Instant::now());
    let failure = watch(&model, &run("run.deadline = '5m'").await)
        .await
        .1
        .unwrap_err();
    assert_eq!(
        (failure.code(), start.elapsed()),
        (Code::BudgetExceeded, 300 * SECOND)
    );

    let one_line = stream::repeat(Ok(vec![b'a'; 100])).boxed();
    let (model, _) = scripted("m", ChatCompletions, [one_line]);
    let failure = watch(&model, &run("model.max_stream_bytes = 5000").await)
        .await
        .1
        .unwrap_err();
    assert!(failure.message().contains("max_stream_bytes"), "{failure}");
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_holds_the_stream_back_and_times_nothing_out() {
    let (sender, read) = std::sync::mpsc::channel();
    let source = paced(body(&chat(&["a", "b", "c"])), SECOND);
    let source = source.inspect(move |_| sender.send(()).unwrap()).boxed();
    let (model, _) = scripted("m", ChatCompletions, [source]);
    let mut stream = model.stream(&run("model.timeout = '10s'").await, String::new());
    for (piece, chunks) in [("a", 2), ("b", 1), ("c", 1)] {
        assert_eq!(stream.next().await, Some(text(piece)));
        sleep(60 * SECOND).await;
        assert_eq!(read.try_iter().count(), chunks);
    }
    assert_eq!(stream.turn().await.unwrap().reply.text, "abc");
}

#[tokio::test(start_paused = true)]
async fn a_consumer_who_is_slow_over_a_restart_times_nothing_out() {
    // As a request that has yet to be sent, it needs more than one poll to get anywhere.
    let connect = stream::once(tokio::task::yield_now());
    let second = connect.flat_map(|()| paced(body(&chat(&["b"])), SECOND));
    let (model, _) = scripted("m", ChatCompletions, [cut(&["a"]), second.boxed()]);
    let run = run("model = { timeout = '10s', max_attempts = 2 }").await;
    let mut stream = model.stream(&run, String::new());
    assert_eq!(stream.next().await, Some(text("a")));
    assert_eq!(stream.next().await, Some(restart("m")));
    sleep(60 * SECOND).await;
    assert_eq!(stream.turn().await.unwrap().reply.text, "b");
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_only_outlasts_its_runs_time_opens_no_breaker() {
    let script = [paced(body(&chat(&["a", "b"])), SECOND), body(&chat(&["c"]))];
    let small = scripted(
        "small",
        ChatCompletions,
        [(); 2].map(|()| body(&chat(&["d"]))),
    );
    let model = scripted("large", ChatCompletions, script).0;
    let model = model.fallback(small.0);
    let slow = run("run.deadline = '1m'\nmodel.breaker_failures = 1").await;
    let mut stream = model.stream(&slow, String::new());
    stream.next().await.unwrap();
    sleep(40 * SECOND).await;
    assert_eq!(stream.turn().await.unwrap().model, "small");
    assert_eq!(
        watch(&model, &run("").await).await.1.unwrap().model,
        "large"
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancel_lets_the_attempt_end_and_starts_no_other() {
    let (large, _) = scripted("large", ChatCompletions, [cut(&["1234", "5678"])]);
    let model = large.fallback(scripted("small", ChatCompletions, []).0);
    let run = run("").await;
    let mut stream = model.stream(&run, String::new());
    stream.next().await.unwrap();
    run.cancel();
    assert_eq!(stream.by_ref().collect::<Vec<_>>().await, [text("5678")]);
    assert_eq!(stream.turn().await.unwrap_err().code(), Code::RunStopped);
}

#[tokio::test(start_paused = true)]
async fn every_stream_is_charged_once_by_its_report_or_else_an_estimate() {
    let words = "word ".repeat(80);
    let (_, anthropic) = Script::saying(&[&words]).write(Anthropic);
    let error = || body(&[json!({"error": {"type": "overloaded_error"}})]);
    // The request is `"ask"`, which counts as 2 tokens, and the words count as 100.
    for (format, body, tokens) in [
        (ChatCompletions, body(&chat(&[&words])), 40 + 20),
        (ChatCompletions, cut(&[&words]), 2 + 100),
        (ChatCompletions, stalled(&[&words]), 2 + 100),
        (ChatCompletions, stalled(&[]), 2),
        (
            ChatCompletions,
            cut(&[&words]).chain(error()).boxed(),
            2 + 100,
        ),
        (ChatCompletions, error(), 0),
        (Anthropic, body(&anthropic[..1]), 40 + 1),
        (Anthropic, body(&anthropic[..anthropic.len() - 2]), 40 + 100),
    ] {
        let run = run(BUDGET).await;
        let (deltas, _) = watch(&scripted("m", format, [body]).0, &run).await;
        assert_eq!(charged(&run), tokens, "{format:?} {deltas:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_picture_in_the_request_is_not_estimated_as_text() {
    let (model, run) = (
        scripted("m", ChatCompletions, [cut(&[])]).0,
        run(BUDGET).await,
    );
    model.call(&run, "aGk+".repeat(250_000)).await.unwrap_err();
    assert_eq!(charged(&run), 1025);
}

#[tokio::test(start_paused = true)]
async fn cut_streams_spend_the_budget_that_their_retries_need() {
    let words = "word ".repeat(80);
    for policy in ["run.max_tokens = 100", "run.max_cost = 1.0"] {
        let (model, asked) = scripted("m", ChatCompletions, [stalled(&[&words])]);
        let (_, turn) = watch(&model.price(0.0, 10_000.0), &run(policy).await).await;
        assert_eq!(
            (turn.unwrap_err().code(), asked()),
            (Code::BudgetExceeded, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_consumer_who_leaves_ends_the_stream_and_pays_but_opens_no_breaker() {
    let (sender, connection) = std::sync::mpsc::channel();
    let left = stalled(&["12345678"]).inspect(move |_| sender.send(()).unwrap());
    let (model, _) = scripted("m", ChatCompletions, [left.boxed(), body(&chat(&["a"]))]);
    let first = run(&format!("{BUDGET}\nmodel.breaker_failures = 1")).await;
    let mut stream = model.stream(&first, "ask".to_owned());
    stream.next().await.unwrap();
    timeout(100 * SECOND, stream.next()).await.unwrap_err();
    drop(stream);
    assert_eq!(connection.iter().count(), 2);
    assert_eq!(charged(&first), 2 + 2);
    watch(&model, &run("").await).await.1.unwrap();
}

#[tokio::test(start_paused = true)]
async fn streams_that_break_open_the_breaker_and_then_nothing_restarts() {
    let (large, asked) = scripted("large", ChatCompletions, [cut(&["a"]), cut(&["b"])]);
    let small = scripted(
        "small",
        ChatCompletions,
        [body(&chat(&["c"])), body(&chat(&["d"]))],
    );
    let (model, run) = (
        large.fallback(small.0),
        run("model = { max_attempts = 2, breaker_failures = 1 }").await,
    );
    watch(&model, &run).await.1.unwrap();
    assert_eq!((watch(&model, &run).await.0, asked()), (vec![text("d")], 2));
}

#[tokio::test(start_paused = true)]
async fn a_resumed_run_gets_its_finished_turns_whole_and_asks_again_for_the_one_that_it_died_in() {
    let (shop, store) = (Shop::default(), MemoryStore::new());
    let script = [
        cut(&["x"]),
        body(&chat(&["a", "b"])),
        stalled(&["y"]),
        body(&chat(&["c", "d"])),
    ];
    let (model, asked) = scripted("m", ChatCompletions, script);
    let workflow = process(&shop, &store, "").await.workflow(OnFailure::Resume);
    let dies = workflow.run("run", async |run: Run| {
        watch(&model, &run).await.1?;
        watch(&model, &run).await.1?;
        pending::<Result<(), Failure>>().await
    });
    timeout(10 * SECOND, dies).await.unwrap_err();

    let workflow = process(&shop, &store, "").await.workflow(OnFailure::Resume);
    let resumed = workflow.run("run", async |run: Run| {
        assert_eq!(watch(&model, &run).await.0, [text("ab")]);
        assert_eq!(watch(&model, &run).await.0, [text("c"), text("d")]);
        Ok::<_, Failure>(())
    });
    resumed.await.unwrap().result.unwrap();
    assert_eq!(asked(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_write_is_made_once_and_only_from_a_whole_reply_across_a_cut_and_a_crash() {
    let refund = |order: u32| {
        let function = json!({"name": "refund", "arguments": json!({"order": order}).to_string()});
        json!({"choices": [{"delta": {"tool_calls": [{"id": "a", "function": function}]}}]})
    };
    let stop = json!({"choices": [{"finish_reason": "tool_calls"}]});
    let script = [
        body(&[refund(1)]),
        body(&[refund(2), stop]),
        body(&[refund(3)]).chain(stream::pending()).boxed(),
        body(&chat(&["done"])),
    ];
    let (model, asked) = scripted("m", ChatCompletions, script);
    let (shop, store) = (Shop::default(), MemoryStore::new());
    let agent = async |run: Run| loop {
        let reply = watch(&model, &run).await.1?.reply;
        if reply.is_final() {
            return Ok::<_, Failure>(());
        }
        run.call_all(reply.calls()).await;
    };
    for survives in [false, true] {
        let harness = process(&shop, &store, &refund_policy("auto", "")).await;
        let workflow = harness.workflow(OnFailure::Resume);
        let go = timeout(10 * SECOND, workflow.run("run", agent)).await;
        assert_eq!(go.is_ok(), survives);
    }
    let orders = Vec::from_iter(shop.effects("refund").iter().map(|it| it["order"].clone()));
    assert_eq!((orders, asked()), (vec![json!(2)], 4));
}
