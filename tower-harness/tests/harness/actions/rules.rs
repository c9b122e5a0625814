//! Risk by a call's arguments and caller, and where that meets edits, denials and undos.

use serde_json::{Value, json};
use tokio::time::sleep;
use tower_harness::{
    Code, Harness, Policy, RunStatus, Tool, ToolCall, ToolDefinition,
    policy::{Risk, RiskRule, ToolPolicy},
};

use super::{
    downstream::Act,
    faulty_store::Fault,
    undo::{money, policy, roll_back, stop_after},
    world::*,
};

const SMALL_RUNS: &str = "rules = [{ when = 'args.cents < 5000', risk = 'auto' }]";
const DENIED: Told = Told::Failed(Code::Denied);

pub(super) fn rules(rules: &[(&str, &str)]) -> String {
    let rule = |(when, risk): &(&str, &str)| format!("{{ when = {when:?}, risk = {risk:?} }}");
    let rules: Vec<_> = rules.iter().map(rule).collect();
    format!("rules = [{}]", rules.join(", "))
}

/// What it took for a first call to `pay` to run.
async fn risk_of(harness: &Harness, call: ToolCall) -> Risk {
    match send(harness, call).await {
        Told::Ran => Risk::Auto,
        told => {
            assert_eq!(told, PENDING);
            only_request(harness).await.risk
        }
    }
}

async fn risk_under(own: &str, conditions: &[(&str, &str)], schema: Value, call: Value) -> Risk {
    let mut world = World::default();
    world.define("pay", object(schema));
    let tools = write("pay", own, &[BY_ALL, &rules(conditions)]);
    let risk = risk_of(
        &world.harness(&tools).await,
        super::world::call("pay", call),
    )
    .await;
    assert_eq!(world.count("pay"), usize::from(risk == Risk::Auto));
    risk
}

#[tokio::test(start_paused = true)]
async fn the_first_match_wins_and_the_tools_own_risk_is_the_rest() {
    let conditions = rules(&[
        ("caller == 'intern'", "review"),
        ("args.cents < 5000", "auto"),
        ("args.cents < 20000", "confirm"),
    ]);
    for (call, expected) in [
        (money("pay", 4999), Risk::Auto),
        (money("pay", 4999).by_caller("lead"), Risk::Auto),
        (money("pay", 4999).by_caller("intern"), Risk::Review),
        (money("pay", 5000), Risk::Confirm),
        (money("pay", 20000), Risk::Review),
    ] {
        let tools = write("pay", "review", &[BY_ORDER, &conditions]);
        let harness = World::default().harness(&tools).await;
        assert_eq!(risk_of(&harness, call).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_declared_in_rust_has_rules_too() {
    let large = RiskRule::new("args.cents >= 5000", Risk::Review);
    let pay = ToolPolicy::idempotent(Risk::Auto).rules([large]);
    let definition = ToolDefinition::new("pay", "", object(json!({ "cents": {}, "order": {} })));
    let world = World::default();
    let downstream = world.downstream.clone();
    let service = tower::service_fn(move |call| downstream.clone().serve(call));
    let tool = Tool::from_service(definition, service);
    let mut policy = Policy::new().tool("pay", pay);
    policy.approval.wait = std::time::Duration::ZERO;

    let forgetful = Harness::builder(policy.clone()).tool(tool.clone());
    let refusal = forgetful.build().await.unwrap_err().to_string();
    assert!(refusal.contains("requests for approval"), "{refusal}");
    let builder = Harness::builder(policy.store("memory:")).tool(tool);
    let harness = builder.build().await.unwrap();
    assert_eq!(send(&harness, money("pay", 1)).await, Told::Ran);
    let failure = harness
        .answer(money("pay", 5000))
        .await
        .outcome
        .unwrap_err();
    let id = only_request(&harness).await.id.to_string();
    assert_eq!((failure.request_id(), world.count("pay")), (Some(&*id), 1));
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_fails_never_lowers_the_risk() {
    let (fails, holds) = ("args.absent > 1", "args.cents > 0");
    let cases: [(_, &[_], _); 6] = [
        ("review", &[(fails, "auto")], Risk::Review),
        ("auto", &[(fails, "review")], Risk::Review),
        (
            "review",
            &[(fails, "review"), (holds, "auto")],
            Risk::Review,
        ),
        (
            "auto",
            &[(fails, "confirm"), (holds, "review")],
            Risk::Review,
        ),
        ("confirm", &[("args.cents", "auto")], Risk::Confirm),
        // Whatever the first would have said, the call runs.
        ("review", &[(fails, "auto"), (holds, "auto")], Risk::Auto),
    ];
    for (own, conditions, expected) in cases {
        let schema = json!({ "cents": {}, "absent": {} });
        let risk = risk_under(own, conditions, schema, json!({ "cents": 1 })).await;
        assert_eq!(risk, expected, "{conditions:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_other_spelling_of_a_name_gets_past_a_rule() {
    let schema = json!({
        "net_cents": {},
        "bcc": {},
        "lines": { "type": "array", "items": object(json!({ "count": {} })) },
        "env": { "type": "object" },
    });
    let small = "args.net_cents < 5000 && !has(args.bcc)";
    let large = format!("!({small})");
    for (name, value, expected) in [
        ("BCC", json!("eve"), Risk::Review),
        ("netCents", json!(9000), Risk::Review),
        ("net_centſ", json!(9000), Risk::Review),
        ("lines", json!([{ "count": 1, "Count": 9 }]), Risk::Review),
        ("lines", json!([{ "count": 1, "BCC": 9 }]), Risk::Auto),
        ("env", json!({ "path": "a", "PATH": "b" }), Risk::Auto),
        ("remark", json!("late"), Risk::Auto),
    ] {
        for (own, rule) in [("review", (small, "auto")), ("auto", (&*large, "review"))] {
            let call = json!({ "net_cents": 1, name: value });
            let risk = risk_under(own, &[rule], schema.clone(), call).await;
            assert_eq!(risk, expected, "{name}: {value}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_sees_a_number_by_its_value_and_a_default_as_if_it_were_given() {
    let schema = json!({
        "int": { "type": "integer" },
        "number": { "type": "number" },
        "any": {},
        "currency": { "type": "string", "default": "EUR" },
        "ticket": { "type": ["string", "null"], "default": null },
        "lines": { "type": "array", "items": object(json!({ "count": { "default": 1 } })) },
    });
    for (when, call, matches) in [
        ("args.int % 2 == 1", json!({ "int": 7.0 }), true),
        ("args.int < 7.5", json!({ "int": 7 }), true),
        ("args.number / 2.0 == 3.5", json!({ "number": 7 }), true),
        ("args.number < 5000", json!({ "number": 4999.5 }), true),
        ("args.number < 5000", json!({ "number": 5000.0 }), false),
        ("args.number in [7, 8]", json!({ "number": 7 }), true),
        ("args.any + 1 == 8", json!({ "any": 7.0 }), true),
        ("args.any < 5000", json!({ "any": "7" }), false),
        ("args.int < 5000", json!({ "int": u64::MAX }), false),
        ("args.int * 4 < 5000", json!({ "int": 1_u64 << 62 }), false),
        ("args.currency.lowerAscii() == 'eur'", json!({}), true),
        ("has(args.ticket)", json!({}), false),
        ("args.?ticket.orValue(null) == null", json!({}), true),
        ("args.lines[0].count == 1", json!({ "lines": [{}] }), true),
    ] {
        let risk = risk_under("review", &[(when, "auto")], schema.clone(), call).await;
        assert_eq!(risk == Risk::Auto, matches, "{when}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_sees_an_argument_however_it_reaches_for_it() {
    for when in [
        "args.a == 1 && has(args.b)",
        "[args.a].all(it, it < args.b)",
        "{args.a: args.b}[1] == 2",
        "args.c.startsWith('x')",
        "args.a == 1 && 'b' in args",
        "args.a == 1 && args.?b.orValue(0) == 2",
        "args['b'] == 2",
        "args.size() == 3",
        "[args].all(it, has(it.b))",
        "args.exists(name, name == 'b')",
    ] {
        let schema = json!({ "a": {}, "b": {}, "c": {} });
        let call = json!({ "a": 1, "b": 2, "c": "x" });
        let risk = risk_under("review", &[(when, "auto")], schema, call).await;
        assert_eq!(risk, Risk::Auto, "{when}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_sees_what_coercion_made() {
    let tools = write("pay", "review", &[BY_ORDER, SMALL_RUNS, "coerce = true"]);
    for (cents, expected) in [("40", Risk::Auto), ("9000", Risk::Review)] {
        let harness = World::default().harness(&tools).await;
        assert_eq!(risk_of(&harness, money("pay", cents)).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_would_take_too_long_fails() {
    let pairs = [("args.all.all(a, args.all.all(b, a + b >= 0))", "auto")];
    for (length, expected) in [(5, Risk::Auto), (20_000, Risk::Review)] {
        let call = json!({ "all": vec![1; length] });
        let risk = risk_under("review", &pairs, json!({ "all": {} }), call).await;
        assert_eq!(risk, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn an_edit_into_an_automatic_rule_runs_once_and_is_told() {
    let world = World::default();
    let tools = write("pay", "review", &[BY_ALL, SMALL_RUNS]);
    let (harness, small) = (
        world.harness(&tools).await,
        json!({ "order": 7, "cents": 40 }),
    );
    assert_eq!(send(&harness, money("pay", 9000)).await, PENDING);
    edit(&harness, small.clone()).await;

    let output = harness.answer(money("pay", 9000)).await.outcome.unwrap();
    assert_eq!(output.edited_arguments(), Some(&small));
    for cents in [9000, 40] {
        assert_eq!(send(&harness, money("pay", cents)).await, Told::Replayed);
    }
    assert_eq!(world.downstream.effects("pay"), [small]);
}

/// A call that needs review, and the same one reworded and respelled to fall under a lower rule.
fn evasions() -> (ToolCall, [ToolCall; 2]) {
    let pay = |currency, body| {
        let arguments = json!({ "order": 7, "currency": currency, "body": body });
        call("pay", arguments)
    };
    (
        pay("USD", "large"),
        [pay("USD", "small"), pay("usd", "large")],
    )
}

fn evadable(lower: &str) -> String {
    let when = "args.body == 'small' || args.currency == 'usd'";
    write("pay", "review", &[BY_ORDER, &rules(&[(when, lower)])])
}

#[tokio::test(start_paused = true)]
async fn no_other_wording_or_spelling_gets_past_a_request_or_a_denial() {
    for lower in ["auto", "confirm"] {
        let (world, (asked, evasions)) = (World::default(), evasions());
        let harness = world.harness(&evadable(lower)).await;
        assert_eq!(send(&harness, asked).await, PENDING);
        let first = only_request(&harness).await;

        let other = world.harness(&evadable(lower)).await;
        for call in evasions.clone() {
            assert_eq!(send(&other, call).await, PENDING);
        }
        let waiting = pending(&harness).await;
        assert!(waiting.iter().all(|it| it.risk == Risk::Review));

        // The decider dies before it has copied the denial anywhere.
        world.store.inject(Fault::Outage(1));
        let _ = harness.approvals().deny(&first, "bo", "no").await;
        assert!(world.store.mend());
        for wait in [MINUTE, 6 * DAY] {
            sleep(wait).await;
            for call in evasions.clone() {
                assert_eq!(send(&other, call).await, DENIED);
            }
        }
        assert_eq!(world.count("pay"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rewording_runs_what_the_person_approved() {
    let (world, (asked, [reworded, _])) = (World::default(), evasions());
    let harness = world.harness(&evadable("auto")).await;
    assert_eq!(send(&harness, asked).await, PENDING);
    let approved = json!({ "order": 7, "currency": "EUR", "body": "large" });
    edit(&harness, approved.clone()).await;
    assert_eq!(send(&harness, reworded).await, Told::Ran);
    assert_eq!(world.downstream.effects("pay"), [approved]);
}

#[tokio::test(start_paused = true)]
async fn a_denial_from_before_there_were_rules_holds_and_spares_other_values() {
    let world = World::default();
    let before = world.harness(&write("pay", "review", &[BY_ORDER])).await;
    assert_eq!(send(&before, money("pay", 40)).await, PENDING);
    deny(&before).await;

    let tools = write("pay", "review", &[BY_ORDER, SMALL_RUNS]);
    let after = world.harness(&tools).await;
    assert_eq!(send(&after, money("pay", 40)).await, DENIED);
    assert_eq!(send(&after, money("pay", 30)).await, Told::Ran);
}

#[tokio::test(start_paused = true)]
async fn an_automatic_call_in_doubt_is_recovered_with_nobody_asked() {
    let world = World::default();
    let tools = write("pay", "review", &[BY_ORDER, KEYED, SMALL_RUNS]);
    let harness = world.harness(&tools).await;
    (world.leave_in_doubt(&harness, money("pay", 40), Act::Lose)).await;
    assert!(send(&harness, money("pay", 40)).await.is_success());
    assert_eq!((world.count("pay"), pending(&harness).await.len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn an_automatic_call_in_doubt_is_resent_in_its_own_words_however_it_is_reworded() {
    let (world, (risky, [harmless, _])) = (World::default(), evasions());
    let harness = world.harness(&(evadable("auto") + KEYED)).await;
    world.leave_in_doubt(&harness, harmless, Act::Miss).await;
    assert_eq!(send(&harness, risky).await, Told::Replayed);
    let [effect] = world.downstream.effects("pay").try_into().unwrap();
    assert_eq!(effect["body"], "small");
    assert_eq!(pending(&harness).await, []);
}

#[tokio::test(start_paused = true)]
async fn an_undo_goes_by_its_own_tools_rules() {
    for (cents, is_asked) in [(40, false), (9000, true)] {
        let world = World::default();
        let tools = policy(&[], "review", &[BY_ORDER, SMALL_RUNS]);
        let harness = world.harness(&tools).await;
        stop_after(&harness, "run", [money("charge", cents)]).await;
        let mut report = roll_back(&harness, "run").await;
        if is_asked {
            assert_eq!(world.count("refund"), 0);
            approve(&harness).await;
            report = roll_back(&harness, "run").await;
        }
        assert_eq!(report.status, Some(RunStatus::RolledBack));
        assert_eq!(world.count("refund"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_automatic_call_does_not_resend_what_a_person_approved_for_another_run() {
    let (world, (asked, [harmless, _])) = (World::default(), evasions());
    let harness = world
        .harness(&format!("{}{KEYED}\n{FOREVER}", evadable("auto")))
        .await;
    get_approved(&harness, asked.clone()).await;
    world.leave_in_doubt(&harness, asked, Act::Miss).await;
    let harmless = harmless.in_run("other");
    assert_eq!(send(&harness, harmless.clone()).await, PENDING);
    assert_eq!(world.count("pay"), 0);
    assert_eq!(only_request(&harness).await.arguments["body"], "large");
    approve(&harness).await;
    assert!(send(&harness, harmless).await.is_success());
    assert_eq!(world.count("pay"), 1);
}
