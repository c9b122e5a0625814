use rmcp::model::CallToolResponse;
use serde_json::json;

use super::{rig::*, shop::Shop};

fn book_table(risk: &str) -> String {
    format!("[tools.book]\neffect = 'write'\nrisk = '{risk}'\nidentity = ['flight']\n")
}

#[tokio::test]
async fn a_server_s_questions_pass_the_gate_the_ledger_and_the_loop_guard() {
    for client in [OLD, NEW] {
        for server in [Some(OLD), Some(NEW), None] {
            let shop = Shop::new("shop");
            let remote = Remote::new(&shop, server.unwrap_or(NEW)).await;
            let gateway = match server {
                Some(_) => remote.gateway(&book_table("confirm")).await,
                None => {
                    tower_harness::mcp::Gateway::guard(shop.clone(), policy(&book_table("confirm")))
                        .await
                        .unwrap()
                }
            };
            let client = connect(&gateway, client, User::saying("accept")).await;
            for expected in ["ok", "replayed"] {
                let book = with_meta(call("book", json!({ "flight": 1 })), "run", "trip");
                let result = client.call_tool(book).await.unwrap();
                assert_eq!(verdict(&result), expected, "{server:?}: {}", text(&result));
            }
            assert_eq!(client.service().questions.lock().len(), 1 + 3);
            assert_eq!(shop.books().effects, [json!("12A")]);
        }
    }
}

#[tokio::test]
async fn a_client_that_cannot_answer_gets_a_failure_and_no_question() {
    for server in [OLD, NEW] {
        let shop = Shop::new("shop");
        let remote = Remote::new(&shop, server).await;
        let client = connect(
            &remote.gateway(&book_table("auto")).await,
            OLD,
            User::default(),
        )
        .await;
        let result = client
            .call_tool(call("book", json!({ "flight": 1 })))
            .await
            .unwrap();
        assert!(
            result.is_error == Some(true) && text(&result).contains("does not support elicitation")
        );
        assert!(shop.books().effects.is_empty());
    }
}

#[tokio::test]
async fn a_held_question_is_answered_once_and_only_for_its_own_tool() {
    let remote = Remote::new(&Shop::new("shop"), OLD).await;
    let client = connect(
        &remote.gateway(&book_table("auto")).await,
        NEW,
        User::saying("accept"),
    )
    .await;
    let book = call("book", json!({ "flight": 1 }));
    let Ok(CallToolResponse::InputRequired(asked)) = client.call_tool_once(book.clone()).await
    else {
        panic!("the shop asks");
    };
    let answer = |call: rmcp::model::CallToolRequestParams| {
        let responses = [("answer".into(), client.service().answer.clone().unwrap())];
        let call = call.with_input_responses(responses.into());
        client.call_tool_once(call.with_request_state(asked.request_state.clone().unwrap()))
    };
    assert!(answer(call("search", json!({}))).await.is_err());
    assert!(matches!(
        answer(book.clone()).await,
        Ok(CallToolResponse::InputRequired(_))
    ));
    assert!(answer(book).await.is_err());
}

#[tokio::test]
async fn a_question_goes_to_the_client_whose_call_it_belongs_to() {
    let shop = Shop::new("shop");
    let remote = Remote::new(&shop, OLD).await;
    let tools = format!(
        "tools.hang = {{ effect = 'read', risk = 'auto' }}\n{}",
        book_table("auto")
    );
    let gateway = remote.gateway(&tools).await;
    let bystander = connect(&gateway, OLD, User::saying("accept")).await;
    let traveller = connect(&gateway, OLD, User::saying("accept")).await;
    tokio::select! {
        _ = bystander.call_tool(call("hang", json!({}))) => panic!("it hangs"),
        booked = async {
            until(async || shop.books().calls.len() == 1).await;
            traveller.call_tool(call("book", json!({ "flight": 1 }))).await
        } => assert_eq!(verdict(&booked.unwrap()), "ok"),
    }
    assert!(bystander.service().questions.lock().is_empty());
}
