//! `[defaults]`, and tools that are switched off.

use tokio::time::Instant;
use tower_harness::{
    Code, Harness, Policy,
    policy::{Risk, ToolDefaults, ToolPolicy},
};

use crate::shop::{Act, SECOND, Shop, code, order, refund_policy};

const TOOLS: &str = "
    [tools]
    search = { effect = 'read', risk = 'auto' }
    quick = { effect = 'read', risk = 'auto', timeout = '10s' }
";

#[tokio::test(start_paused = true)]
async fn a_timeout_is_written_once_and_a_tools_own_wins() {
    let shop = Shop::default();
    let policy = format!("defaults = {{ timeout = '1m', max_attempts = 1 }}{TOOLS}");
    let run = shop.run(&policy).await;
    for (tool, seconds) in [("search", 60), ("quick", 10)] {
        shop.script(tool, [Act::HangBeforeCommit]);
        let start = Instant::now();
        assert_eq!(code(run.call(order(tool, 7)).await), Code::Timeout);
        assert_eq!(start.elapsed(), seconds * SECOND);
    }
}

#[test]
fn the_structs_take_defaults_as_a_file_does() {
    let mut assigned = ToolPolicy::read();
    assigned.timeout = 5 * SECOND;
    let defaults = ToolDefaults::new().timeout(60 * SECOND).max_attempts(9);
    let policy = Policy::new()
        .tool("search", ToolPolicy::read())
        .defaults(defaults.stale_for(SECOND))
        .tool("quick", ToolPolicy::read().timeout(10 * SECOND))
        .tool("assigned", assigned)
        .tool("pay", ToolPolicy::write(Risk::Auto).identity_all());
    let found = ["search", "quick", "assigned", "pay", "unlisted"].map(|name| {
        let tool = policy.for_tool(name);
        let is_cached = tool.stale_for.is_some();
        (tool.timeout.as_secs(), tool.max_attempts, is_cached)
    });
    let expected = [
        (60, 9, true),
        (10, 9, true),
        (5, 9, true),
        (60, 9, false),
        (60, 1, false),
    ];
    assert_eq!(found, expected);
    policy.check().unwrap();
}

#[test]
fn a_fault_is_named_once_and_where_it_was_written() {
    let off = "\n[tools.off]\nenabled = false";
    let naming = |key| refund_policy("auto", &format!("{key}{off}"));
    for (text, expected) in [
        (
            format!("[defaults]\ntimeout = '0s'{TOOLS}"),
            "line 2: defaults.timeout: must be more than zero",
        ),
        (
            "[defaults]\nrisk = 'auto'".to_owned(),
            "line 2: unknown field `risk`",
        ),
        (
            "[tools.a]\nenabled = false\ntimeuot = '1s'".to_owned(),
            "line 3: unknown field `timeuot`",
        ),
        (
            "[tools.a]\nenabled = true".to_owned(),
            "line 1: missing field `effect`",
        ),
        (
            refund_policy("auto", "errors = [{ match = '(', class = 'fatal' }]"),
            "line 6: tools.refund.errors: \"(\" is not a regular expression: unclosed group",
        ),
        (naming("undo = 'off'"), "undo: \"off\" is switched off"),
        (naming("fallback = ['off']"), "\"off\" is switched off"),
        (naming("status_check = 'off'"), "\"off\" is switched off"),
    ] {
        let checked = text.parse::<Policy>().and_then(|policy| policy.check());
        let error = checked.unwrap_err().to_string();
        assert!(
            error.contains(expected) && error.lines().count() == 1,
            "{error}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_is_switched_off_is_neither_listed_nor_called_and_needs_no_store() {
    let search = "tools.search = { effect = 'read', risk = 'auto', enabled = true }";
    for off in ["tools.wipe.enabled = false", "defaults.enabled = false"] {
        let shop = Shop::default();
        let harness = Harness::builder(format!("{search}\n{off}").parse().unwrap())
            .tools([shop.tool("search"), shop.tool("wipe")])
            .build()
            .await
            .unwrap();
        let names = harness.definitions().into_iter().map(|it| it.name);
        assert_eq!(Vec::from_iter(names), ["search"]);
        let refused = harness.answer(order("wipe", 7)).await;
        assert_eq!(code(refused), Code::UnknownTool);
        assert!(shop.requests("wipe").is_empty());
    }
}
