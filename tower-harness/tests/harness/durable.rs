//! Running again under the same id.

use std::{future::pending, sync::Arc};

use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tower::service_fn;
use tower_harness::{
    Code, Failure, Harness, OnFailure::*, Policy, Run, RunStatus, Stop, format::Reply, model::Model,
};
use tower_state_store::MemoryStore;

use crate::shop::*;

const READ: &str = "[tools.look]\neffect = 'read'\nrisk = 'auto'\nmax_attempts = 1\n";

/// A harness that shares only the store and the shop with others.
pub(crate) async fn process(shop: &Shop, store: &MemoryStore, policy: &str) -> Harness {
    let policy: Policy = policy.parse().unwrap();
    let names = policy.tools.keys().map(String::as_str).chain(["unlisted"]);
    let tools: Vec<_> = names.map(|name| shop.tool(name)).collect();
    let builder = Harness::builder(policy).tools(tools).store(store.clone());
    builder.build().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_agent_sees_the_same_conversation_again_and_pays_for_nothing_twice() {
    let (shop, store) = (Shop::default(), MemoryStore::new());
    shop.script("look", [Act::RefuseConnection]);
    let asked = Arc::new(Mutex::new(0));
    let turns = asked.clone();
    let model = Model::new(
        "m",
        service_fn(move |_: Vec<String>| {
            *turns.lock() += 1;
            let mut reply = Reply::new(format!("turn {}", turns.lock()));
            let usage = json!({ "input_tokens": 90, "output_tokens": 10, "cost": 0.5 });
            reply.usage = Some(serde_json::from_value(usage).unwrap());
            async { Ok::<_, Failure>(reply) }
        }),
    );
    let agent = async |run: Run, dies_at: usize| {
        let now = run.checkpoint("now", async { Ok(format!("{:?}", Instant::now())) });
        let mut messages = vec![now.await?];
        let calls = [
            order("look", 7),
            order("look", 7),
            refund(10, "a"),
            refund(10, "b"),
            order("look", 8),
        ];
        for (at, call) in calls.into_iter().enumerate() {
            messages.push(model.call(&run, messages.clone()).await?.reply.text);
            if at == dies_at {
                pending::<()>().await;
            }
            messages.push(run.call(call).await.text());
        }
        Ok(messages)
    };
    let policy = format!("{READ}{}", refund_policy("auto", ""));
    for dies_at in [1, 4] {
        let workflow = process(&shop, &store, &policy).await.workflow(Resume);
        timeout(SECOND, workflow.run("run", |run| agent(run, dies_at)))
            .await
            .unwrap_err();
    }

    let workflow = process(&shop, &store, &policy).await.workflow(Resume);
    let outcome = workflow.run("run", |run| agent(run, 9)).await.unwrap();
    let (messages, report) = (outcome.result.unwrap(), outcome.report);
    assert!(messages[2].starts_with("Error UNAVAILABLE"), "{messages:?}");
    assert!(messages[6].starts_with('{') && messages[8].starts_with("REPLAYED"));
    assert_eq!(*asked.lock(), 5);
    assert_eq!(
        (shop.requests("look").len(), shop.requests("refund").len()),
        (3, 1)
    );
    assert_eq!((report.steps, report.tokens, report.cost), (5, 500, 2.5));
    assert_eq!(
        (report.status, report.done.len()),
        (Some(RunStatus::Finished), 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_spent_step_budget_stays_spent_and_still_lets_the_run_replay() {
    let (shop, store) = (Shop::default(), MemoryStore::new());
    let policy = format!("[run]\nmax_steps = 2\n{READ}");
    for first in [0, 0, 10] {
        let body = async |run: Run| {
            for number in first..first + 3 {
                let outcome = run.call(order("look", number)).await.outcome;
                assert_eq!(outcome.is_ok(), number < 2);
                outcome?;
            }
            Ok(())
        };
        let workflow = process(&shop, &store, &policy).await.workflow(Resume);
        let outcome = workflow.run("run", body).await.unwrap();
        assert_eq!(outcome.result.unwrap_err().code(), Code::BudgetExceeded);
        assert_eq!(outcome.report.stop, Some(Stop::Steps));
    }
    assert_eq!(shop.requests("look").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn time_spent_carries_over_and_time_between_goes_does_not_count() {
    let (shop, store) = (Shop::default(), MemoryStore::new());
    let first = process(&shop, &store, "").await;
    for (harness, left) in [
        (first.clone(), 900),
        (first, 800),
        (process(&shop, &store, "").await, 700),
    ] {
        let body = async |run: Run| {
            assert_eq!(run.deadline() - Instant::now(), left * SECOND);
            sleep(100 * SECOND).await;
            Err::<(), _>(Failure::retryable("later"))
        };
        let _ = harness.workflow(Resume).run("run", body).await.unwrap();
        sleep(1000 * SECOND).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_waits_overnight_for_a_person_and_goes_on_in_another_process() {
    let (shop, store) = (Shop::default(), MemoryStore::new());
    let policy = refund_policy("auto", "");
    let body = async |run: Run| {
        run.call(refund(10, "")).await.outcome?;
        run.call(order("unlisted", 1)).await.outcome
    };
    let evening = process(&shop, &store, &policy).await;
    let outcome = evening
        .workflow(Compensate)
        .run(("ana", "run"), body)
        .await
        .unwrap();
    assert_eq!(outcome.report.status, Some(RunStatus::Suspended));

    sleep(12 * 3600 * SECOND).await;
    let morning = process(&shop, &store, &policy).await;
    let request = morning.approvals().pending().await.unwrap().remove(0);
    morning.approvals().approve(&request, "bo").await.unwrap();
    let run = morning
        .sagas()
        .unfinished(None, 9)
        .await
        .unwrap()
        .runs
        .remove(0);
    // It must be possible to resume on another task.
    let resume = tokio::spawn(async move { morning.workflow(Compensate).run(&run, body).await });
    let done = resume.await.unwrap().unwrap().report.done;
    assert_eq!(
        Vec::from_iter(done.iter().map(|call| &call.tool)),
        ["refund", "unlisted"]
    );
    assert_eq!(
        (shop.effects("refund").len(), shop.effects("unlisted").len()),
        (1, 1)
    );
}
