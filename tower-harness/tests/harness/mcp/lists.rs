#![expect(deprecated, reason = "the older protocol versions subscribe like this")]

use rmcp::model::*;
use serde_json::json;
use tower_harness::mcp::{Gateway, SetupError};

use super::{
    rig::*,
    shop::{Shop, tool},
};

async fn two_shops(prefix: &str) -> ([Shop; 2], [Remote; 2], Result<Gateway, SetupError>) {
    let shops = [Shop::new("north"), Shop::new("south")];
    let mut remotes = [
        Remote::new(&shops[0], OLD).await,
        Remote::new(&shops[1], NEW).await,
    ];
    remotes[1].policy.prefix = prefix.into();
    let mut policy = policy("tools.s_search = { effect = 'read', risk = 'auto' }");
    policy
        .servers
        .insert("north".into(), remotes[0].policy.clone());
    policy
        .servers
        .insert("south".into(), remotes[1].policy.clone());
    (shops, remotes, Gateway::start(policy).await)
}

fn has_heard(client: &Client, method: &str) -> bool {
    client
        .service()
        .heard
        .lock()
        .iter()
        .any(|heard| heard.method() == method)
}

#[tokio::test]
async fn a_clash_is_an_error_that_names_the_prefix_option() {
    let error = two_shops("").await.2.unwrap_err().to_string();
    assert!(
        ["north", "south", "refund", "`prefix`"]
            .iter()
            .all(|it| error.contains(it)),
        "{error}"
    );
}

#[tokio::test]
async fn each_tool_prompt_and_resource_goes_to_its_own_server() {
    let (_, _remotes, gateway) = two_shops("s_").await;
    let client = connect(&gateway.unwrap(), OLD, User::default()).await;
    assert_eq!(tool_names(&client).await.len(), 2 * 7);
    for (prefix, shop) in [("", "north"), ("s_", "south")] {
        let found = client
            .call_tool(call(&format!("{prefix}search"), json!({})))
            .await
            .unwrap();
        assert_eq!(text(&found), shop);
        let prompt = client
            .get_prompt(GetPromptRequestParams::new(format!("{prefix}greet")))
            .await;
        assert_eq!(
            prompt.unwrap().description.unwrap(),
            format!("greet of {shop}")
        );
        for uri in [
            format!("shop://{shop}/stock"),
            format!("shop://{shop}/unlisted"),
        ] {
            let read = client
                .read_resource(ReadResourceRequestParams::new(&uri))
                .await
                .unwrap();
            assert_eq!(read.contents, [ResourceContents::text(shop, uri)]);
        }
    }
    assert_eq!(client.list_all_resources().await.unwrap().len(), 2);
    assert!(
        client
            .read_resource(ReadResourceRequestParams::new("other://x"))
            .await
            .is_err()
    );
}

#[tokio::test]
async fn a_new_tool_is_announced_and_needs_review() {
    for version in [OLD, NEW] {
        let shop = Shop::new("shop");
        let remote = Remote::new(&shop, version).await;
        let gateway = remote.gateway("approval.wait = '0s'").await;
        let old = connect(&gateway, OLD, User::default()).await;
        let new = connect(&gateway, NEW, User::default()).await;
        let mut stream = new
            .listen(SubscriptionFilter::builder().tools_list_changed().build())
            .await
            .unwrap();

        shop.books().extra_tools.push(tool("wipe", &[]));
        until(async || {
            let _ = shop
                .news
                .send(ToolListChangedNotification::default().into());
            has_heard(&old, "notifications/tools/list_changed")
        })
        .await;
        assert!(stream.next().await.unwrap().is_some());
        assert_eq!(
            verdict(&new.call_tool(call("wipe", json!({}))).await.unwrap()),
            "APPROVAL_PENDING"
        );
    }
}

#[tokio::test]
async fn a_server_cannot_take_over_the_name_of_another_s_tool() {
    let ([north, _], _remotes, gateway) = two_shops("s_").await;
    let client = connect(&gateway.unwrap(), NEW, User::default()).await;
    north.books().extra_tools = vec![tool("s_search", &[]), tool("unannounced", &[])];
    assert_eq!(tool_names(&client).await.len(), 2 * 7 + 1);
    assert_eq!(
        text(&client.call_tool(call("s_search", json!({}))).await.unwrap()),
        "south"
    );
}

#[tokio::test]
async fn a_broken_schema_costs_no_tool_and_no_client_must_compile_it() {
    let shop = Shop::new("shop");
    let broken = json!({ "type": "object", "properties": { "a": { "type": "text" } } });
    shop.books().extra_tools = vec![
        json!({ "name": "bad_input", "inputSchema": broken }),
        json!({ "name": "bad_output", "inputSchema": { "type": "object" }, "outputSchema": broken }),
    ];
    let client = connect(
        &Gateway::guard(shop, policy("")).await.unwrap(),
        OLD,
        User::default(),
    )
    .await;
    let tools = client.list_all_tools().await.unwrap();
    assert_eq!(tools.len(), 7 + 2);
    assert!(tools[0].output_schema.is_some() && tools[8].output_schema.is_none());
}

#[tokio::test]
async fn a_policy_that_does_not_fit_the_tools_stops_the_start() {
    let misfit = policy(&refund_table("auto").replace("order", "order_id"));
    let error = Gateway::guard(Shop::new("shop"), misfit).await.unwrap_err();
    assert!(
        error.to_string().contains("no argument \"order_id\""),
        "{error}"
    );
}

#[tokio::test]
async fn an_update_reaches_only_the_clients_that_subscribed() {
    const URI: &str = "shop://shop/stock";
    for version in [OLD, NEW] {
        let shop = Shop::new("shop");
        let remote = Remote::new(&shop, version).await;
        let gateway = remote.gateway("").await;
        let (old, deaf) = (
            connect(&gateway, OLD, User::default()).await,
            connect(&gateway, OLD, User::default()).await,
        );
        let new = connect(&gateway, NEW, User::default()).await;
        old.subscribe(SubscribeRequestParams::new(URI))
            .await
            .unwrap();
        let mut stream = new
            .listen(
                SubscriptionFilter::builder()
                    .resource_subscription(URI)
                    .build(),
            )
            .await
            .unwrap();

        let update = ResourceUpdatedNotification::new(ResourceUpdatedNotificationParam::new(URI));
        until(async || {
            let _ = shop.news.send(update.clone().into());
            has_heard(&old, "notifications/resources/updated")
        })
        .await;
        assert!(stream.next().await.unwrap().is_some());
        assert!(!has_heard(&deaf, "notifications/resources/updated"));
        assert_eq!(shop.books().subscriptions, 1);
    }
}

#[tokio::test]
async fn only_a_wrapped_server_gets_methods_that_the_gateway_does_not_know() {
    let (shop, wrapper) = guarded("").await;
    let remote = Remote::new(&shop, OLD).await;
    for (gateway, name) in [
        (wrapper, "shop"),
        (remote.gateway("").await, "tower-harness"),
    ] {
        let client = connect(&gateway, OLD, User::default()).await;
        assert_eq!(
            client
                .peer_info()
                .unwrap()
                .server_info
                .as_ref()
                .unwrap()
                .name,
            name
        );
        let answer = client
            .send_request(CustomRequest::new("shop/audit", None).into())
            .await;
        assert_eq!(answer.is_ok(), name == "shop");
    }
}

#[tokio::test]
async fn without_a_store_a_gateway_serves_only_its_listed_reads() {
    let guard = |more: &str| {
        let mut policy = policy(more);
        policy.store.url = None;
        Gateway::guard(Shop::new("shop"), policy)
    };
    let error = guard(&refund_table("auto")).await.unwrap_err().to_string();
    assert!(error.contains("`store.url`"), "{error}");

    let client = connect(&guard("").await.unwrap(), NEW, User::default()).await;
    let mut names = tool_names(&client).await;
    names.sort();
    assert_eq!(names, ["crawl", "search", "was_refunded"]);
}
