//! Calls that need a person.

use serde_json::json;
use tokio::time::{sleep, timeout};
use tower_approval::Request;
use tower_harness::Harness;

use crate::{
    script::{Script, WAYS, call, say},
    shop::{SECOND, Shop, order},
};

async fn only_request(harness: &Harness) -> Request {
    let [request] = harness
        .approvals()
        .pending()
        .await
        .unwrap()
        .try_into()
        .unwrap();
    request
}

#[tokio::test(start_paused = true)]
async fn a_call_that_awaits_approval_runs_once_when_a_later_prompt_repeats_it() {
    for way in WAYS {
        let shop = Shop::default();
        let harness = shop.harness("", "review").await;
        let script = Script::new([call("refund", order(7)), say("It awaits approval.")]);
        let agent = script.agent(&harness.run("run").unwrap()).build();
        way.ask(agent.prompt("Refund.")).await.unwrap();
        script.assert_read(&["Error APPROVAL_PENDING"]);

        sleep(3600 * SECOND).await;
        let (approvals, request) = (harness.approvals(), only_request(&harness).await);
        approvals.approve(&request, "reviewer").await.unwrap();
        assert_eq!(shop.books(), []);

        let refund = call("refund", order(7));
        script.then([refund.clone(), refund, say("Done.")]);
        way.ask(agent.prompt("It is approved.")).await.unwrap();
        script.assert_read(&["done", "REPLAYED"]);
        assert_eq!(shop.books().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_decision_during_the_wait_reaches_the_model_and_covers_a_rewording() {
    let edit = json!({"order": 7, "reason": "goodwill"});
    for way in WAYS {
        for is_denied in [false, true] {
            let shop = Shop::default();
            let harness = shop.harness("run.deadline = '1m'", "review").await;
            let refund = |reason| call("refund", json!({"order": 7, "reason": reason}));
            let script = Script::new([refund("broken"), refund("damaged"), say("Done.")]);
            let agent = script.agent(&harness.run("run").unwrap()).build();
            let review = async {
                sleep(200 * SECOND).await;
                let (approvals, request) = (harness.approvals(), only_request(&harness).await);
                match is_denied {
                    true => approvals.deny(&request, "reviewer", "too late").await,
                    false => approvals.edit(&request, "reviewer", edit.clone()).await,
                }
            };
            let (answer, decided) = tokio::join!(way.ask(agent.prompt("Refund.")), review);
            decided.unwrap();
            assert_eq!(answer.unwrap(), "Done.");
            if is_denied {
                script.assert_read(&["Error DENIED"; 2]);
                assert_eq!(shop.books(), []);
            } else {
                script.assert_read(&["EDITED", "REPLAYED"]);
                assert_eq!(shop.books(), [("run".to_owned(), edit.clone())]);
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_sends_nothing_for_a_prompt_that_was_dropped_while_it_waited() {
    for way in WAYS {
        let shop = Shop::default();
        let harness = shop.harness("", "review").await;
        let script = Script::new([call("refund", order(7))]);
        let agent = script.agent(&harness.run("run").unwrap()).build();
        timeout(SECOND, way.ask(agent.prompt("Refund.")))
            .await
            .unwrap_err();
        let (approvals, request) = (harness.approvals(), only_request(&harness).await);
        approvals.approve(&request, "reviewer").await.unwrap();

        script.then([call("find", order(8)), say("Found.")]);
        way.ask(agent.prompt("Look instead.")).await.unwrap();
        assert_eq!(shop.books(), [("run".to_owned(), order(8))]);
    }
}
