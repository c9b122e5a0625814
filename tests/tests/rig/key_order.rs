//! rig turns on serde_json's `preserve_order`. A build without it sees every object sorted, so what
//! no order changes is the same in both builds.

use serde_json::{Value, json};
use tower_classify::Fingerprint;
use tower_harness::{
    Code, Harness, ToolCall,
    store::{Filter, Query},
};

use crate::shop::{Shop, harness};

const PAY: &str = "[tools.pay]\neffect = 'write'\nrisk = 'auto'\nidentity = 'all'";

/// The value as a build without the feature has it, and with every object reversed.
fn both_orders(mut sorted: Value) -> [Value; 2] {
    fn reversed(value: &Value) -> Value {
        match value {
            Value::Array(items) => items.iter().map(reversed).collect(),
            Value::Object(members) => (members.iter().rev())
                .map(|(name, it)| (name, reversed(it)))
                .collect(),
            scalar => scalar.clone(),
        }
    }
    sorted.sort_all_objects();
    let reversed = reversed(&sorted);
    assert_ne!(
        sorted.to_string(),
        reversed.to_string(),
        "the feature is off"
    );
    [sorted, reversed]
}

fn schema() -> Value {
    let part = |format| json!({"properties": {"id": {"format": format}, "gift": {"default": {"a": 1, "b": 2}}}});
    json!({"type": "object", "properties": {
        "lines": {"type": "array", "uniqueItems": true},
        "parts": {"patternProperties": {"^a": part("uuid"), "^b": part("date-time")}},
        "wrap": {"default": {"colour": "red", "ribbon": true}},
    }})
}

fn arguments() -> Value {
    json!({"lines": [{"n": 1, "sku": "x"}], "parts": {"a": {"id": 1}, "b": {"id": 2}}, "wrap": {"colour": "red", "ribbon": true}})
}

async fn stored(harness: &Harness, space: &'static str) -> Vec<tower_harness::store::Record> {
    let query = Query {
        space,
        filter: Filter::All,
        after: None,
        limit: 9,
    };
    harness.store().list(query).await.unwrap()
}

#[test]
fn order_changes_no_fingerprint() {
    let [sorted, reversed] = both_orders(arguments()).map(|it| Fingerprint::of(&it).unwrap());
    assert_eq!(sorted, reversed);
}

#[tokio::test(start_paused = true)]
async fn order_changes_no_key_no_recipe_and_no_request() {
    let mut seen = Vec::new();
    for (schema, arguments) in both_orders(schema())
        .into_iter()
        .zip(both_orders(arguments()))
    {
        let shop = Shop::default();
        let harness = harness(PAY, [shop.tool("pay", schema)]).await;
        let call = ToolCall::from_text("pay", arguments.to_string()).in_run("run");
        harness.answer(call).await.outcome.unwrap();
        let keys: Vec<_> = stored(&harness, "ledger")
            .await
            .iter()
            .map(|it| it.key)
            .collect();
        let recipes = stored(&harness, "ledger_recipe").await;
        let recipes: Vec<_> = recipes.iter().map(|it| it.entry.body.clone()).collect();
        assert!(!keys.is_empty() && !recipes.is_empty());
        seen.push((keys, recipes, shop.books()[0].1.to_string()));
    }
    assert_eq!(seen[0], seen[1]);
}

#[tokio::test(start_paused = true)]
async fn order_makes_no_item_of_a_set_another() {
    let harness = harness(PAY, [Shop::default().tool("pay", schema())]).await;
    // The validator compares short lists pair by pair, and hashes long ones.
    for others in [0, 99] {
        let twins = both_orders(json!({"n": 1, "sku": "x"}));
        let lines: Value = (0..others).map(|n| json!({"n": n})).chain(twins).collect();
        let call = ToolCall::new("pay", json!({"lines": lines}));
        let failure = harness.answer(call).await.outcome.unwrap_err();
        assert_eq!(failure.code(), Code::InvalidArguments);
    }
}
