//! Clients that share a gateway, and do not pay for each other.

use std::time::Duration;

use futures_util::future::join_all;
use rmcp::model::*;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tower_harness::{Harness, mcp::Gateway};

use super::{
    rig::*,
    shop::{Shop, tool},
};
use crate::{actions::faulty_store::FaultyStore, shop::SECOND};

fn refund_of(order: u32) -> CallToolRequestParams {
    call("refund", json!({ "order": order }))
}

/// Each asks for a refund of its own, and gives up after half a second.
async fn eight_clients_leave(gateway: &Gateway) {
    let leave = async |order| {
        let client = connect(gateway, NEW, User::default()).await;
        let answer = timeout(SECOND / 2, client.call_tool(refund_of(order))).await;
        assert!(answer.is_err(), "{answer:?}");
        sleep(SECOND / 10).await;
    };
    join_all((1..=8).map(leave)).await;
}

#[tokio::test(start_paused = true)]
async fn writes_whose_clients_leave_the_queue_use_no_turn_and_open_no_circuit() {
    let (shop, gateway) = guarded(&(refund_table("auto") + "max_per_second = 0.5")).await;
    let client = connect(&gateway, NEW, User::default()).await;
    assert_eq!(
        verdict(&client.call_tool(refund_of(0)).await.unwrap()),
        "ok"
    );
    let first = Instant::now();
    eight_clients_leave(&gateway).await;
    assert_eq!(
        verdict(&client.call_tool(refund_of(1)).await.unwrap()),
        "ok"
    );
    assert_eq!(
        (first.elapsed().as_secs(), shop.books().effects.len()),
        (2, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn writes_whose_clients_leave_while_the_store_is_slow_open_no_circuit() {
    let (shop, store) = (Shop::new("shop"), FaultyStore::default());
    let harness = Harness::builder(policy(&refund_table("auto"))).store(store.clone());
    let gateway = Gateway::guard(shop.clone(), harness).await.unwrap();
    store.delay(SECOND);
    eight_clients_leave(&gateway).await;
    sleep(SECOND * 20).await;
    store.delay(Duration::ZERO);
    let client = connect(&gateway, NEW, User::default()).await;
    assert_eq!(
        verdict(&client.call_tool(refund_of(1)).await.unwrap()),
        "ok"
    );
    assert_eq!(shop.books().effects.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn writes_that_their_clients_cancel_at_the_server_open_no_circuit() {
    let (shop, gateway) = guarded(&refund_table("auto")).await;
    shop.books().holds = true;
    eight_clients_leave(&gateway).await;
    sleep(SECOND * 5).await;
    shop.books().holds = false;
    let client = connect(&gateway, NEW, User::default()).await;
    assert_eq!(
        verdict(&client.call_tool(refund_of(9)).await.unwrap()),
        "ok"
    );
    assert_eq!(shop.books().effects.len(), 9);
}

#[tokio::test]
async fn a_call_whose_pattern_backtracks_over_a_long_list_is_refused() {
    let (shop, gateway) = guarded("tools.tag = { effect = 'read', risk = 'auto' }").await;
    let mut tag = tool("tag", &[]);
    let labels = json!({ "items": { "not": { "pattern": r"^(a|aa)*\1b$" } } });
    tag["inputSchema"]["properties"]["labels"] = labels;
    shop.books().extra_tools.push(tag);
    let client = connect(&gateway, NEW, User::default()).await;
    client.list_all_tools().await.unwrap();

    let hard: Vec<_> = (0..10_000)
        .map(|it| format!("{}!{it}", "a".repeat(40)))
        .collect();
    let refused = client.call_tool(call("tag", json!({ "labels": hard })));
    assert_eq!(verdict(&refused.await.unwrap()), "TOO_LARGE");
    let passed = client.call_tool(call("tag", json!({ "labels": ["a", "c"] })));
    assert_eq!(verdict(&passed.await.unwrap()), "ok");
    assert_eq!(shop.books().calls.len(), 1);
}

#[tokio::test]
async fn a_hundred_clients_share_the_lists_of_fifty_servers() {
    let (mut policy, mut remotes) = (policy(""), Vec::new());
    for number in 0..50 {
        let mut remote = Remote::new(&Shop::new("shop"), NEW).await;
        remote.policy.prefix = format!("s{number}_");
        // Fewer tools take less time to compile, and are asked for in as many requests.
        remote.policy.include_tools = Some(vec!["search".into()]);
        (policy.servers).insert(format!("s{number}"), remote.policy.clone());
        remotes.push(remote);
    }
    let gateway = Gateway::start(policy).await.unwrap();
    let clients = join_all((0..100).map(|_| connect(&gateway, NEW, User::default()))).await;
    until(async || tool_names(&clients[0]).await.len() == 50).await;
    for remote in &remotes {
        remote.network.lock().headers.clear();
    }

    let started = Instant::now();
    let list = async |client: &Client| {
        assert_eq!(tool_names(client).await.len(), 50);
        client.list_all_prompts().await.unwrap().len()
    };
    assert_eq!(join_all(clients.iter().map(list)).await, [50; 100]);
    // Five at once and one each second, and the gateway's own list after it has subscribed.
    let allowed = 5 + started.elapsed().as_secs() as usize + 2;
    for remote in &remotes {
        let headers = &remote.network.lock().headers;
        for (method, pages) in [("tools/list", 4), ("prompts/list", 1)] {
            let sent = headers
                .iter()
                .filter(|it| it["mcp-method"] == method)
                .count();
            assert!((1..=allowed * pages).contains(&sent), "{sent} of {method}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_that_is_asked_for_without_pause_is_a_second_old_at_most() {
    let (shop, gateway) = guarded("").await;
    let client = connect(&gateway, NEW, User::default()).await;
    for _ in 0..20 {
        tool_names(&client).await;
    }
    shop.books().extra_tools.push(tool("late", &[]));
    assert!(!tool_names(&client).await.contains(&"late".into()));
    sleep(SECOND).await;
    assert!(tool_names(&client).await.contains(&"late".into()));
}
