use serde_json::json;
use tokio::time::sleep;
use tower_harness::{Class, Code, ToolCall};

use crate::shop::{Act, SECOND, Shop, code, is_replay, order, refund, refund_policy};

#[tokio::test(start_paused = true)]
async fn a_reworded_write_is_replayed_and_a_changed_one_conflicts() {
    let shop = Shop::default();
    let run = shop.run(&refund_policy("auto", "")).await;
    assert!(!is_replay(run.call(refund(10, "broken")).await));
    assert!(
        run.call(refund(10, "damaged"))
            .await
            .text()
            .starts_with("REPLAYED")
    );
    assert_eq!(code(run.call(refund(20, "damaged")).await), Code::Conflict);
    assert_eq!(shop.effects("refund").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn parallel_twins_have_one_effect() {
    let shop = Shop::default();
    shop.script("refund", [Act::Take(SECOND)]);
    let run = shop.run(&refund_policy("auto", "")).await;
    let results = run
        .call_all([refund(10, "a"), refund(10, "b"), refund(10, "c")])
        .await;
    assert_eq!(
        results.into_iter().map(is_replay).collect::<Vec<_>>(),
        [false, true, true]
    );
    assert_eq!(shop.effects("refund").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn whatever_goes_wrong_after_the_commit_leaves_doubt_and_one_effect() {
    for act in [
        Act::CommitThenFailMail,
        Act::CommitThenHang,
        Act::CommitThenGarbage,
        Act::CommitThenPanic,
    ] {
        let shop = Shop::default();
        shop.script("refund", [act]);
        let run = shop.run(&refund_policy("auto", "")).await;
        let failure = run.call(refund(10, "a")).await.outcome.unwrap_err();
        assert_eq!(failure.class(), Class::Ambiguous, "{act:?}");
        assert_eq!(
            code(run.call(refund(10, "b")).await),
            Code::InProgress,
            "{act:?}"
        );
        assert_eq!(shop.effects("refund").len(), 1, "{act:?}");
        assert_eq!(run.finish().await.in_doubt.len(), 1, "{act:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_says_nothing_happened_is_retried() {
    let shop = Shop::default();
    shop.script("refund", [Act::RefuseConnection; 2]);
    let run = shop.run(&refund_policy("auto", "")).await;
    assert!(!run.call(refund(10, "a")).await.is_error());
    assert_eq!(
        (shop.effects("refund").len(), run.finish().await.retries),
        (1, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_reported_error_leaves_doubt_unless_errors_change_nothing() {
    for (more, effects) in [("", 0), ("errors_change_nothing = true", 1)] {
        let shop = Shop::default();
        shop.script("refund", [Act::ReportError]);
        let run = shop.run(&refund_policy("auto", more)).await;
        assert!(
            run.call(refund(10, "a"))
                .await
                .text()
                .contains("the card was declined")
        );
        assert_eq!(shop.requests("refund").len(), 1);
        run.call(refund(10, "b")).await;
        assert_eq!(shop.effects("refund").len(), effects);
    }
}

#[tokio::test(start_paused = true)]
async fn the_key_is_hidden_from_the_model_and_resent_with_the_original_words() {
    let shop = Shop::default();
    shop.script("refund", [Act::CommitThenHang; 3]);
    let run = shop
        .run(&refund_policy(
            "auto",
            "key_argument = 'key'\nbreaker_failures = 99",
        ))
        .await;
    assert!(
        run.harness().definitions()[0].parameters["properties"]
            .get("key")
            .is_none()
    );

    let forged = json!({ "order": 7, "cents": 10, "reason": "first", "key": "mine" });
    assert_eq!(
        code(run.call(ToolCall::new("refund", forged)).await),
        Code::Timeout
    );
    assert!(is_replay(run.call(refund(10, "second")).await));

    let requests = shop.requests("refund");
    assert!(requests.iter().all(|request| *request == requests[0]));
    assert_eq!(
        (
            &requests[0]["reason"],
            requests[0]["key"].as_str().unwrap().len()
        ),
        (&json!("first"), 32)
    );
    assert_eq!(shop.effects("refund").len(), 1);
    assert_eq!(run.finish().await.in_doubt, []);
}

#[tokio::test(start_paused = true)]
async fn a_status_check_ends_the_doubt_within_the_call() {
    let more = "status_check = 'refund_applied'\nsettle_after = '5s'\n\
                [tools.refund_applied]\neffect = 'read'\nrisk = 'auto'";
    for (act, requests) in [(Act::CommitThenHang, 1), (Act::HangBeforeCommit, 2)] {
        let shop = Shop::default();
        shop.script("refund", [act]);
        let run = shop.run(&refund_policy("auto", more)).await;
        assert!(!is_replay(run.call(refund(10, "a")).await));
        assert_eq!(
            (shop.requests("refund").len(), shop.effects("refund").len()),
            (requests, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_model_can_ask_what_became_of_an_action() {
    let shop = Shop::default();
    let run = shop
        .run(&refund_policy("auto", "offer_status = true"))
        .await;
    let offered = &run.harness().definitions()[1];
    assert_eq!(
        offered.parameters["properties"],
        json!({ "order": { "type": "integer" } })
    );

    run.call(refund(10, "a")).await;
    shop.script("refund", [Act::CommitThenHang]);
    run.call(order("refund", 8)).await;
    for (id, status) in [(7, "done"), (8, "in_doubt"), (9, "not_done")] {
        let answer = run.call(order("refund_status", id)).await.outcome.unwrap();
        assert_eq!(answer.value()["status"], status);
    }
}

#[tokio::test(start_paused = true)]
async fn calls_without_their_identity_field_are_never_merged() {
    let shop = Shop::default();
    let run = shop.run(&refund_policy("auto", "")).await;
    for cents in [10, 20] {
        let text = run
            .call(ToolCall::new("refund", json!({ "cents": cents })))
            .await
            .text();
        assert!(
            text.starts_with("Error INVALID_ARGUMENTS: `order`"),
            "{text}"
        );
    }
    assert_eq!(shop.requests("refund").len(), 0);
}

const BOOKINGS: &str =
    "[tools.book]\neffect = 'write'\nrisk = 'auto'\nidentity = 'all'\nreopened_by = ['cancel']\n";

#[tokio::test(start_paused = true)]
async fn nulls_defaults_and_invented_arguments_make_no_new_action() {
    let shop = Shop::default();
    let run = shop
        .run(&format!(
            "{BOOKINGS}[tools.cancel]\neffect = 'idempotent'\nrisk = 'auto'"
        ))
        .await;
    run.call(order("book", 7)).await;
    let book = |arguments| run.call(ToolCall::new("book", arguments));
    assert_eq!(
        code(book(json!({ "order": 7, "cents": null })).await),
        Code::Conflict
    );
    assert!(is_replay(
        book(json!({ "order": 7.0, "currency": "EUR" })).await
    ));
    assert_eq!(
        code(book(json!({ "order": 7, "retry": true })).await),
        Code::Conflict
    );
    assert_eq!(shop.effects("book").len(), 1);
    assert!(!is_replay(
        book(json!({ "order": 7, "currency": "USD" })).await
    ));
}

#[tokio::test(start_paused = true)]
async fn book_cancel_and_book_again_makes_two_bookings() {
    for cancel in [
        "effect = 'idempotent'",
        "effect = 'write'\nidentity = ['order']",
    ] {
        let shop = Shop::default();
        let run = shop
            .run(&format!(
                "{BOOKINGS}[tools.cancel]\nrisk = 'auto'\n{cancel}"
            ))
            .await;
        for tool in ["book", "cancel", "book", "book"] {
            assert!(!run.call(order(tool, 7)).await.is_error());
        }
        assert_eq!(shop.effects("book").len(), 2, "{cancel}");
    }
}

#[tokio::test(start_paused = true)]
async fn reversing_one_action_reopens_no_other() {
    let shop = Shop::default();
    let more = "reopened_by = ['recall']\n[tools.recall]\neffect = 'write'\nrisk = 'auto'\nidentity = ['order']";
    let run = shop.run(&refund_policy("auto", more)).await;
    for (tool, id) in [("refund", 7), ("refund", 8), ("recall", 8)] {
        run.call(order(tool, id)).await;
    }
    assert!(is_replay(run.call(order("refund", 7)).await));
    assert!(!is_replay(run.call(order("refund", 8)).await));
}

#[tokio::test(start_paused = true)]
async fn runs_callers_and_sequence_numbers_part_actions() {
    for (scope, effects) in [("run", 4), ("forever", 3)] {
        let shop = Shop::default();
        let harness = shop
            .harness(&refund_policy("auto", &format!("scope = '{scope}'")))
            .await;
        let call = || refund(10, "a").in_run("1").by_caller("a");
        for call in [
            call(),
            call(),
            call().in_run("2"),
            call().by_caller("b"),
            call().with_sequence(2),
        ] {
            assert!(!harness.answer(call).await.is_error());
        }
        assert_eq!(shop.effects("refund").len(), effects, "{scope}");
    }
}

#[tokio::test(start_paused = true)]
async fn without_a_run_a_duplicate_lapses_and_a_doubt_does_not() {
    let shop = Shop::default();
    shop.script("refund", [Act::CommitThenHang]);
    let harness = shop.harness(&refund_policy("auto", "")).await;
    harness.answer(order("refund", 8)).await;
    harness.answer(refund(10, "a")).await;
    assert!(is_replay(harness.answer(refund(10, "b")).await));
    sleep(601 * SECOND).await;
    assert!(!is_replay(harness.answer(refund(10, "c")).await));
    assert_eq!(
        code(harness.answer(order("refund", 8)).await),
        Code::OutcomeUnknown
    );
}
