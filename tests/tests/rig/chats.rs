//! Conversations of several prompts, and several conversations at once.

use futures_util::future::join_all;
use rig_core::memory::InMemoryConversationMemory;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    script::{Script, WAYS, call, calls, say},
    shop::{SECOND, Shop, harness, order},
};

#[tokio::test(start_paused = true)]
async fn an_agent_refuses_a_second_conversation_whose_writes_it_would_replay() {
    for way in WAYS {
        let (shop, script) = (Shop::default(), Script::default());
        let agent = script.agent(&shop.run("").await);
        let agent = agent.memory(InMemoryConversationMemory::new()).build();
        let ask = |user| {
            script.then([call("refund", order(7)), say("Done.")]);
            way.ask(agent.prompt("Refund.").conversation(user))
        };
        ask("alice").await.unwrap();
        let error = ask("bob").await.unwrap_err().to_string();
        assert!(
            error.contains("build an agent for each conversation"),
            "{error}"
        );
        assert_eq!(script.asked(), 2);

        ask("alice").await.unwrap();
        script.assert_read(&["done", "REPLAYED"]);
        assert_eq!(shop.books().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_ledger_and_the_budgets_span_the_requests_of_a_conversation() {
    for way in WAYS {
        let shop = Shop::default();
        let harness = shop.harness("run.max_tokens = 350", "auto").await;
        let mut answers = Vec::new();
        for _ in 0..3 {
            let run = harness.run("chat").unwrap();
            let script = Script::new([call("refund", order(7)), say("Done.")]);
            let agent = script.agent(&run).build();
            answers.push(way.ask(agent.prompt("Refund.")).await.is_ok());
            run.finish().await;
            drop((agent, run));
            sleep(1800 * SECOND).await;
        }
        assert_eq!((answers, shop.books().len()), (vec![true, true, false], 1));
    }
}

#[tokio::test(start_paused = true)]
async fn max_calls_holds_over_parallel_calls_and_later_prompts() {
    const CAPPED: &str =
        "tools.refund = { effect = 'write', risk = 'auto', identity = ['order'], max_calls = 2 }";
    for way in WAYS {
        let (shop, script) = (Shop::default(), Script::default());
        let harness = harness(
            CAPPED,
            [shop.tool("refund", json!({"properties": {"order": {}}}))],
        )
        .await;
        let agent = script.agent(&harness.run("run").unwrap()).build();
        for orders in [[1, 2, 3], [4, 5, 6]] {
            script.then([calls(orders.map(|id| ("refund", order(id)))), say("Done.")]);
            way.ask(agent.prompt("Refund.").tool_concurrency(3))
                .await
                .unwrap();
        }
        script.assert_read(&["Error BUDGET_EXCEEDED"; 3]);
        assert_eq!(shop.books().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn prompts_at_once_on_one_agent_pay_once() {
    let shop = Shop::default();
    let refunds = vec![call("refund", order(7)); 2];
    let script = Script::new(refunds.into_iter().chain([say("Done."), say("Done.")]));
    let agent = script.agent(&shop.run("").await).build();
    let prompts = WAYS.map(|way| tokio::spawn(way.ask(agent.prompt("Refund."))));
    for answer in join_all(prompts).await {
        assert_eq!(answer.unwrap().unwrap(), "Done.");
    }
    assert_eq!(shop.books().len(), 1);
}
