//! What a harness refuses when nobody has named its store.

use tower_harness::{Harness, HarnessBuilder, OnFailure, Policy, Run};
use tower_state_store::MemoryStore;

use crate::shop::*;

const READ: &str = "tools.look = { effect = 'read', risk = 'auto' }";

fn builder(policy: &str) -> HarnessBuilder {
    Harness::builder(policy.parse().unwrap()).tool(Shop::default().tool("look"))
}

#[track_caller]
fn assert_offers_stores(message: &str) {
    for url in ["sqlite:", "postgres://", "memory:"] {
        assert!(message.contains(url), "{message}");
    }
}

#[tokio::test]
async fn records_and_approvals_are_in_memory_only_by_choice() {
    for keys in [
        "effect = 'write', risk = 'auto', identity = 'all'",
        "effect = 'write', risk = 'auto', identity = 'all', scope = 'forever'",
        "effect = 'idempotent', risk = 'auto', identity = 'all'",
        "effect = 'idempotent', risk = 'confirm'",
        "effect = 'read', risk = 'review'",
    ] {
        let policy = format!("{READ}\ntools.pay = {{ {keys} }}");
        let error = builder(&policy).build().await.unwrap_err().to_string();
        assert!(error.contains("`pay`"), "{error}");
        assert_offers_stores(&error);

        let by_policy = builder(&format!("{policy}\nstore.url = 'memory:'"));
        for chosen in [by_policy, builder(&policy).store(MemoryStore::new())] {
            chosen.build().await.unwrap();
        }
    }
}

#[tokio::test]
async fn reads_need_no_store_but_an_unlisted_tool_does() {
    let policy = format!("{READ}\ntools.touch = {{ effect = 'idempotent', risk = 'auto' }}");
    let harness = builder(&policy).build().await.unwrap();
    assert!(!harness.answer(order("look", 1)).await.is_error());

    let unlisted = Shop::default().tool("unlisted");
    let at_first = builder(READ).tool(unlisted.clone()).build().await;
    for error in [
        at_first.unwrap_err().to_string(),
        harness.with_tools([unlisted]).unwrap_err().to_string(),
    ] {
        assert!(error.contains("tools.unlisted: "), "{error}");
        assert_offers_stores(&error);
    }
}

#[tokio::test]
async fn a_durable_run_needs_a_store_even_to_read() {
    let harness = Harness::builder(Policy::new()).build().await.unwrap();
    let workflow = harness.workflow(OnFailure::Resume);
    let body = async |_: Run| -> Result<(), _> { panic!("the body must not start") };
    assert_offers_stores(workflow.run("run", body).await.unwrap_err().message());
    assert_offers_stores(workflow.roll_back("run").await.unwrap_err().message());
}
