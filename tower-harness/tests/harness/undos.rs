//! Rolling a durable run back.

use serde_json::{Value, json};
use tokio::time::sleep;
use tower::service_fn;
use tower_harness::{
    Code, Failure, Harness, Invocation, OnFailure::*, Policy, Run, RunReport, RunStatus, Tool,
    ToolCall, ToolDefinition,
};
use tower_state_store::MemoryStore;

use crate::{durable::process, shop::*};

fn policy(book: &str, cancel: &str) -> String {
    format!(
        "[tools.book]\neffect = 'write'\nrisk = 'auto'\nidentity = ['order']\nundo = 'cancel'\n{book}\n\
         [tools.cancel]\neffect = 'write'\nidentity = ['order']\nfree_text = ['reason']\n{cancel}"
    )
}

const AUTO: &str = "risk = 'auto'";

/// Makes the calls, and then fails.
async fn abort_after(harness: &Harness, calls: impl IntoIterator<Item = ToolCall>) -> RunReport {
    let body = async |run: Run| {
        for call in calls {
            let _ = run.call(call).await;
        }
        Err::<(), _>(Failure::fatal("the plan fell through"))
    };
    harness
        .workflow(Compensate)
        .run("run", body)
        .await
        .unwrap()
        .report
}

fn cancelled(shop: &Shop) -> Vec<Value> {
    shop.effects("cancel")
        .iter()
        .map(|it| it["order"].clone())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn calls_are_undone_in_reverse_and_the_report_says_what_is_left() {
    let shop = Shop::default();
    shop.script(
        "book",
        [Act::Work, Act::Work, Act::Work, Act::CommitThenHang],
    );
    shop.script("cancel", [Act::RefuseConnection]);
    let more =
        "risk = 'auto'\nmax_attempts = 1\n[tools.notify]\neffect = 'idempotent'\nrisk = 'auto'";
    let harness = shop.harness(&policy("", more)).await;
    let calls = [1, 2, 3, 4].map(|number| order("book", number).with_id(format!("call-{number}")));
    let report = abort_after(&harness, calls.into_iter().chain([order("notify", 1)])).await;
    assert_eq!(cancelled(&shop), [2, 1]);
    assert_eq!(report.undo_failed[0].id.as_deref(), Some("call-3"));
    let record = report.in_doubt[0].record.as_ref().unwrap();
    let expected = format!(
        "Run \"run\" is not wholly rolled back (steps: 5, retries: 0, tokens: 0).\n  done: notify\n  \
         undone: book\n  undone: book\n  UNDO FAILED: book (its undo: UNAVAILABLE: the shop is down)\n  \
         IN DOUBT: book (record {record})"
    );
    assert_eq!(report.to_string(), expected);

    harness.workflow(Compensate).roll_back("run").await.unwrap();
    assert_eq!(cancelled(&shop), [2, 1, 3]);
    assert_eq!(
        code(harness.run("run").unwrap().call(order("book", 5)).await),
        Code::RunStopped
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_commits_as_the_runs_time_ends_is_settled_and_undone() {
    let shop = Shop::default();
    shop.script("book", [Act::Work, Act::CommitThenHang]);
    shop.script("cancel", [Act::CommitThenHang]);
    let policy = policy(
        "key_argument = 'key'",
        "risk = 'auto'\nkey_argument = 'key'",
    );
    let harness = shop
        .harness(&format!("[run]\ndeadline = '2s'\n{policy}"))
        .await;
    let report = abort_after(&harness, [order("book", 1), order("book", 2)]).await;
    assert_eq!(report.status, Some(RunStatus::RolledBack));
    assert_eq!(
        (shop.effects("book").len(), cancelled(&shop)),
        (2, vec![json!(2), json!(1)])
    );
}

#[tokio::test(start_paused = true)]
async fn what_the_run_has_cancelled_itself_is_not_cancelled_again() {
    let shop = Shop::default();
    let harness = shop
        .harness(&policy("reopened_by = ['cancel']", AUTO))
        .await;
    let in_part = ToolCall::new("cancel", json!({ "order": 3, "cents": 5 }));
    let calls = [
        order("book", 1),
        order("book", 2),
        order("book", 3),
        order("cancel", 1),
        in_part,
    ];
    let report = abort_after(&harness, calls).await;
    assert_eq!((report.undone.len(), report.done.len()), (2, 1));
    assert!(
        report.undo_failed[0]
            .problem
            .as_ref()
            .unwrap()
            .starts_with("CONFLICT")
    );
    assert_eq!(
        harness.workflow(Compensate).roll_back("run").await.unwrap(),
        report
    );
    assert_eq!(cancelled(&shop), [1, 3, 2]);
}

/// `clear` shares no identity with `book`, so it reopens every booking, and it cancels none.
const CLEAR: &str = "risk = 'auto'\n[tools.clear]\neffect = 'idempotent'\nrisk = 'auto'";

#[tokio::test(start_paused = true)]
async fn each_try_at_a_reopened_action_is_undone_or_reported() {
    for (second_try, booked, undone, in_doubt) in [
        (Act::Work, 2, 2, 0),
        (Act::RefuseConnection, 1, 1, 0),
        (Act::CommitThenHang, 2, 1, 1),
    ] {
        let shop = Shop::default();
        shop.script("book", [Act::Work, second_try]);
        let policy = policy("reopened_by = ['clear']\nmax_attempts = 1", CLEAR);
        let harness = shop.harness(&policy).await;
        let report = abort_after(&harness, ["book", "clear", "book"].map(|it| order(it, 1))).await;
        assert_eq!(
            (report.undone.len(), report.in_doubt.len()),
            (undone, in_doubt)
        );

        let again = harness.workflow(Compensate).roll_back("run").await.unwrap();
        assert_eq!(again, report);
        assert_eq!(
            (shop.effects("book").len(), cancelled(&shop).len()),
            (booked, undone)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_earlier_try_that_the_run_has_cancelled_is_not_cancelled_again() {
    let shop = Shop::default();
    let harness = shop
        .harness(&policy("reopened_by = ['cancel']", AUTO))
        .await;
    let report = abort_after(&harness, ["book", "cancel", "book"].map(|it| order(it, 1))).await;
    assert_eq!((report.undone.len(), report.done.len()), (2, 0));
    assert_eq!((shop.effects("book").len(), cancelled(&shop).len()), (2, 2));
}

#[tokio::test(start_paused = true)]
async fn an_action_that_another_run_has_sent_again_is_reported_and_not_undone() {
    let shop = Shop::default();
    let policy = policy("reopened_by = ['clear']\nscope = 'forever'", CLEAR);
    let harness = shop.harness(&policy).await;
    let body = async |run: Run| {
        run.call(order("book", 1)).await.outcome?;
        for tool in ["clear", "book"] {
            harness.run("other")?.call(order(tool, 1)).await.outcome?;
        }
        Err::<(), _>(Failure::fatal("no"))
    };
    let workflow = harness.workflow(Compensate);
    let report = workflow.run("run", body).await.unwrap().report;
    assert_eq!(report.status, Some(RunStatus::RollingBack));
    let problem = report.undo_failed[0].problem.as_ref().unwrap();
    assert!(problem.starts_with("CONFLICT"), "{problem}");
    assert_eq!((shop.effects("book").len(), cancelled(&shop).len()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn each_undo_needs_the_approval_that_its_tool_needs() {
    let shop = Shop::default();
    let harness = shop.harness(&policy("", "risk = 'review'")).await;
    let report = abort_after(&harness, [1, 2].map(|n| order("book", 7).with_sequence(n))).await;
    assert_eq!((report.undo_failed.len(), cancelled(&shop).len()), (2, 0));

    let requests = harness.approvals().pending().await.unwrap();
    assert_eq!(requests.len(), 2);
    for (approved, request) in (1..).zip(requests) {
        harness.approvals().approve(&request, "bo").await.unwrap();
        let report = harness.workflow(Compensate).roll_back("run").await.unwrap();
        assert_eq!(
            (report.undone.len(), cancelled(&shop).len()),
            (approved, approved)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_cannot_be_approved_after_the_rollback_began() {
    let (shop, store) = (Shop::default(), MemoryStore::new());
    let (owner, other) = (
        process(&shop, &store, "").await,
        process(&shop, &store, "").await,
    );
    let workflow = owner.workflow(Resume);
    let forward = workflow.run("run", async |run| {
        run.call(order("unlisted", 1)).await.outcome
    });
    let abort = async {
        sleep(SECOND).await;
        let request = other.approvals().pending().await.unwrap().remove(0);
        other.workflow(Resume).roll_back("run").await.unwrap();
        other.approvals().approve(&request, "bo").await.unwrap_err();
    };
    let (outcome, ()) = tokio::join!(forward, abort);
    assert_eq!(
        outcome.unwrap().result.unwrap_err().code(),
        Code::ApprovalUnavailable
    );
    assert!(shop.requests("unlisted").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_harness_without_the_undo_leaves_the_run_open() {
    let (shop, store) = (Shop::default(), MemoryStore::new());
    let workflow = process(&shop, &store, &policy("", AUTO))
        .await
        .workflow(Resume);
    let body = async |run: Run| {
        run.call(order("book", 1)).await.outcome?;
        Err::<(), _>(Failure::fatal("no"))
    };
    let _ = workflow.run("run", body).await.unwrap();
    let report = process(&shop, &store, "")
        .await
        .workflow(Resume)
        .roll_back("run")
        .await
        .unwrap();
    assert_eq!(
        (report.status, report.undo_failed.len()),
        (Some(RunStatus::RollingBack), 1)
    );
}

fn typed_tools() -> [ToolDefinition; 2] {
    let object = |properties: Value| json!({ "type": "object", "properties": properties });
    let (text, number) = (json!({ "type": "string" }), json!({ "type": "integer" }));
    let book = ToolDefinition::new("book", "", object(json!({ "order": number, "city": text })))
        .with_result(object(json!({ "id": text, "order": number })));
    let mut cancel = object(json!({ "order": number, "ticket": text, "reason": text }));
    cancel["required"] = json!(["ticket"]);
    [book, ToolDefinition::new("cancel", "", cancel)]
}

#[tokio::test(start_paused = true)]
async fn an_undo_gets_its_arguments_by_name_or_as_mapped_and_never_by_a_guess() {
    let mapping = "undo_arguments = { ticket = '/result/id', reason = { value = 'rollback' } }";
    let (sent, mut received) = tokio::sync::mpsc::unbounded_channel();
    let serve = service_fn(move |call: Invocation| {
        if call.name() == "cancel" {
            sent.send((call.arguments().clone(), call.attachment::<&str>().copied()))
                .unwrap();
        }
        async { Ok::<_, Failure>(json!({ "id": "T1", "order": 1 })) }
    });
    let tools = typed_tools().map(|tool| Tool::from_service(tool, serve.clone()));
    let builder = Harness::builder(policy(mapping, AUTO).parse().unwrap());
    let harness = builder
        .store(MemoryStore::new())
        .tools(tools)
        .build()
        .await
        .unwrap();
    let body = async |run: Run| {
        run.call_all([order("book", 1), order("book", 2)]).await;
        Err::<(), _>(Failure::fatal("no"))
    };
    let workflow = harness.workflow(Compensate).attachment("token");
    let report = workflow.run("run", body).await.unwrap().report;

    let expected = json!({ "order": 1, "ticket": "T1", "reason": "rollback" });
    assert_eq!(received.try_recv().unwrap(), (expected, Some("token")));
    assert!(received.is_empty());
    assert!(
        report.undo_failed[0]
            .problem
            .as_ref()
            .unwrap()
            .contains("differ in \"order\"")
    );
}

#[test]
fn an_undo_that_cannot_fit_is_refused_in_advance() {
    for (book, fault) in [
        ("", "no /result/ticket or /arguments/ticket"),
        (
            "undo_arguments = { ticket = '/result/number' }",
            "no /result/number",
        ),
        (
            "undo_arguments = { ticket = '/result/order' }",
            "another type",
        ),
        (
            "undo_arguments = { ticket = '/key', seat = '/key' }",
            "takes no argument \"seat\"",
        ),
        (
            "undo_arguments = { ticket = 'T1' }",
            "a constant is written",
        ),
        ("undo_arguments = { ticket = 1 }", "expected a pointer"),
        ("irreversible = true", "has no undo"),
    ] {
        let checked = policy(book, AUTO)
            .parse::<Policy>()
            .and_then(|it| it.check_against(&typed_tools()));
        let error = checked.unwrap_err().to_string();
        assert!(error.contains(fault), "{error}");
    }
}
