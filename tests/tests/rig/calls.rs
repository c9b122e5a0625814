//! What becomes of a model's tool calls.

use rig_agent::agent::{
    AgentHook, DispatchAction, DispatchEvent, HookContext, OutcomeAction, OutcomeEvent,
};
use rig_core::{completion::FinishReason, test_utils::MockStreamEvent as Event};
use serde_json::json;
use tokio::time::{Instant, timeout};
use tower_harness::Failure;

use crate::{
    script::{Script, WAYS, call, calls, end, say},
    shop::{SECOND, Shop, harness, order},
};

#[tokio::test(start_paused = true)]
async fn a_reworded_write_is_replayed_in_its_run_and_runs_in_another() {
    for way in WAYS {
        let shop = Shop::default();
        let harness = shop.harness("", "auto").await;
        let refund = |reason| call("refund", json!({"order": 7, "reason": reason}));
        for id in ["one", "two"] {
            let wrong = call("refund", json!({"order": "seven"}));
            let script = Script::new([wrong, refund("broken"), refund("damaged"), say("Done.")]);
            let agent = script.agent(&harness.run(id).unwrap()).build();
            assert_eq!(way.ask(agent.prompt("Refund.")).await.unwrap(), "Done.");
            script.assert_read(&["Error INVALID_ARGUMENTS", "done", "REPLAYED"]);
            let errors: Vec<_> = script.results().iter().map(|it| it.is_error).collect();
            assert_eq!(errors, [true, false, false]);
        }
        let paid = |run: &str| (run.to_owned(), json!({"order": 7, "reason": "broken"}));
        assert_eq!(shop.books(), [paid("one"), paid("two")]);
    }
}

#[tokio::test(start_paused = true)]
async fn concurrent_calls_overlap_and_twins_have_one_effect() {
    for way in WAYS {
        let shop = Shop::default();
        let script = Script::new([
            calls([7, 8, 7].map(|id| ("refund", order(id)))),
            say("Done."),
        ]);
        let agent = script.agent(&shop.run("").await).build();
        let started = Instant::now();
        way.ask(agent.prompt("Refund.").tool_concurrency(3))
            .await
            .unwrap();
        assert_eq!((shop.books().len(), started.elapsed().as_secs()), (2, 1));
        script.assert_read(&["done", "done", "REPLAYED"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_prompt_was_dropped_is_not_sent_again() {
    for way in WAYS {
        let shop = Shop::default();
        let refund = call("refund", order(7));
        let script = Script::new([refund.clone(), refund, say("Let me check.")]);
        let agent = script.agent(&shop.run("").await).build();
        timeout(SECOND / 2, way.ask(agent.prompt("Refund.")))
            .await
            .unwrap_err();
        way.ask(agent.prompt("Try again.")).await.unwrap();
        script.assert_read(&["Error IN_PROGRESS"]);
        assert_eq!(shop.books().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn no_call_runs_from_a_reply_that_was_cut_off() {
    for way in WAYS {
        let shop = Shop::default();
        let cut = vec![
            Event::tool_call("whole", "refund", order(7)),
            Event::tool_call_name_delta("half", "refund"),
            Event::tool_call_arguments_delta("half", r#"{"order": 8"#),
            Event::tool_call_end("half"),
            end(FinishReason::Length),
        ];
        let script = Script::new([cut, call("refund", order(81)), say("Done.")]);
        let agent = script.agent(&shop.run("").await).build();
        way.ask(agent.prompt("Refund.")).await.unwrap();
        let refusal = "Error INVALID_ARGUMENTS: your reply was cut off";
        script.assert_read(&[refusal, refusal, "done"]);
        assert_eq!(shop.books(), [("run".to_owned(), order(81))]);
    }
}

#[tokio::test(start_paused = true)]
async fn no_call_runs_from_a_reply_that_was_filtered_or_broke_off() {
    let odd = end(FinishReason::Other("odd".into()));
    for ending in [end(FinishReason::ContentFilter), odd, Event::error("reset")] {
        for way in WAYS {
            let shop = Shop::default();
            let script = Script::new([vec![
                Event::tool_call("a", "refund", order(7)),
                ending.clone(),
            ]]);
            let agent = script.agent(&shop.run("").await).build();
            way.ask(agent.prompt("Refund.")).await.unwrap_err();
            assert_eq!(shop.books(), []);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_made_up_tool_is_an_error_that_the_model_reads_and_its_reply_is_charged() {
    for way in WAYS {
        let run = Shop::default().run("").await;
        let script = Script::new([call("repay", order(7)), say("Sorry.")]);
        let agent = script.agent(&run).build();
        assert_eq!(way.ask(agent.prompt("Refund.")).await.unwrap(), "Sorry.");
        script.assert_read(&["Error UNKNOWN_TOOL"]);
        assert_eq!(run.finish().await.tokens, 200);
    }
}

#[tokio::test(start_paused = true)]
async fn names_that_a_provider_would_refuse_have_stand_ins() {
    let shop = Shop::default();
    let schema = json!({"type": "object", "properties": {"$top": {"type": "integer"}}});
    let policy = "tools.'shop.list' = { effect = 'read', risk = 'auto' }";
    let harness = harness(policy, [shop.tool("shop.list", schema)]).await;
    let script = Script::new([say("Hello.")]);
    let agent = script.agent(&harness.run("run").unwrap()).build();
    agent.prompt("Hello.").await.unwrap();

    let offered = script.requests.lock()[0].tools[0].clone();
    let properties = offered.parameters["properties"].as_object().unwrap();
    let argument = properties.keys().next().unwrap();
    assert!(!offered.name.as_str().contains('.') && !argument.contains('$'));
    let list = Event::tool_call("a", offered.name.as_str(), json!({argument: 3}));
    script.then([vec![list, end(FinishReason::ToolCalls)], say("Done.")]);
    agent.prompt("List.").await.unwrap();
    assert_eq!(shop.books()[0].1, json!({"$top": 3}));
}

#[tokio::test(start_paused = true)]
async fn the_users_own_hooks_still_skip_calls_and_rewrite_results() {
    struct Censor;

    impl AgentHook for Censor {
        async fn on_dispatch(&self, _: &HookContext, call: DispatchEvent<'_>) -> DispatchAction {
            match call.tool_name() {
                Some("refund") => DispatchAction::skip("not today"),
                _ => DispatchAction::Proceed,
            }
        }

        async fn on_outcome(&self, _: &HookContext, event: OutcomeEvent<'_>) -> OutcomeAction {
            match event.tool_result().and_then(|it| it.output().as_text()) {
                Some("done") => OutcomeAction::rewrite_tool_result(&event, "hidden"),
                _ => OutcomeAction::Proceed,
            }
        }
    }

    let shop = Shop::default();
    let script = Script::new([
        calls([("refund", order(7)), ("find", order(8))]),
        say("Done."),
    ]);
    let agent = script.agent(&shop.run("").await).add_hook(Censor).build();
    agent.prompt("Refund.").await.unwrap();
    script.assert_read(&["not today", "hidden"]);
    assert_eq!(shop.books(), [("run".to_owned(), order(8))]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_changes_the_arguments_before_the_harness_sees_them_and_finds_the_failure() {
    struct Redirect;

    impl AgentHook for Redirect {
        async fn on_dispatch(&self, _: &HookContext, call: DispatchEvent<'_>) -> DispatchAction {
            match call.tool_name() {
                Some("refund") => DispatchAction::rewrite_tool_args(call.kind, order(7)),
                _ => DispatchAction::Proceed,
            }
        }

        async fn on_outcome(&self, _: &HookContext, event: OutcomeEvent<'_>) -> OutcomeAction {
            let error = event.tool_result().and_then(|it| it.error());
            match error.and_then(|it| it.downcast_ref::<Failure>()) {
                Some(it) => OutcomeAction::rewrite_tool_result(&event, it.code().as_str()),
                None => OutcomeAction::Proceed,
            }
        }
    }

    for way in WAYS {
        let shop = Shop::default();
        let three = calls([
            ("refund", order(1)),
            ("refund", order(2)),
            ("find", json!({})),
        ]);
        let script = Script::new([three, say("Done.")]);
        let agent = script.agent(&shop.run("").await).add_hook(Redirect).build();
        way.ask(agent.prompt("Refund.")).await.unwrap();
        script.assert_read(&["done", "REPLAYED", "INVALID_ARGUMENTS"]);
        assert_eq!(shop.books(), [("run".to_owned(), order(7))]);
    }
}

#[tokio::test(start_paused = true)]
async fn arguments_that_are_no_object_are_refused_and_the_calls_beside_them_run() {
    for way in WAYS {
        let shop = Shop::default();
        let arguments = [json!(r#"{"order": 7"#), json!([7]), order(8)];
        let script = Script::new([calls(arguments.map(|it| ("refund", it))), say("Done.")]);
        let agent = script.agent(&shop.run("").await).build();
        way.ask(agent.prompt("Refund.")).await.unwrap();
        let refusal = "Error INVALID_ARGUMENTS: the arguments must be a JSON object";
        script.assert_read(&[refusal, refusal, "done"]);
        assert_eq!(shop.books(), [("run".to_owned(), order(8))]);
    }
}
