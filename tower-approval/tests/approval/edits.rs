use serde_json::{Value, json};
use tokio::time::sleep;
use tower::Layer;
use tower_approval::{ApprovalError, ApprovalLayer, Approvals, Notice, Verdict};
use tower_classify::{Class, Code};

use crate::bank::*;

fn editable(approvals: &Approvals) -> (Bank, Refunds) {
    let bank = Bank::default();
    let gate = ApprovalLayer::new(approvals.clone(), review)
        .apply_edit(|_, arguments| serde_json::from_value(arguments))
        .on_edit(|receipt: &mut String, edit| *receipt += &format!(". {edit}"));
    let refunds = Refunds::new(gate.layer(bank.service()));
    (bank, refunds)
}

async fn edit(approvals: &Approvals, arguments: Value) -> Result<(), ApprovalError> {
    let request = the_request(approvals).await;
    approvals.edit(&request, "reviewer", arguments).await
}

#[tokio::test(start_paused = true)]
async fn an_edit_is_run_reported_and_answers_for_the_original() {
    let approvals = approvals();
    let (bank, refunds) = editable(&approvals);
    let call = start(&refunds, refund(1000)).await;
    edit(&approvals, json!(refund(10))).await.unwrap();
    let receipt = call.await.unwrap().unwrap();
    assert!(
        receipt.starts_with("refunded 10. A reviewer changed"),
        "{receipt}"
    );

    for original in [refund(1000), reworded(1000)] {
        let repeat = failure(start(&refunds, original).await).await;
        assert_eq!(repeat.code(), Code::ResultUnavailable);
        assert!(repeat.message().contains(r#""cents":10,"#));
    }
    assert_no_prompt(&approvals).await;
    assert_eq!(bank.books(), [refund(10)]);

    let entry = &approvals.history(None, 1).await.unwrap().requests[0];
    assert_eq!(entry.arguments, json!(refund(1000)));
    assert_eq!(entry.edit(), Some(&json!(refund(10))));
}

#[tokio::test(start_paused = true)]
async fn a_failure_reports_the_edit_and_its_doubt_covers_the_new_arguments() {
    let approvals = approvals();
    let (bank, refunds) = editable(&approvals);
    bank.next_call(Fault::LoseReply);
    let call = start(&refunds, refund(1000)).await;
    edit(&approvals, json!(refund(10))).await.unwrap();
    let failure = failure(call).await;
    assert_eq!(failure.class(), Class::Ambiguous);
    assert!(failure.message().contains("A reviewer changed"));
    assert_eq!(code(&refunds, refund(10)).await, Code::InProgress);
}

#[tokio::test(start_paused = true)]
async fn without_apply_edit_edits_are_refused() {
    let approvals = approvals();
    let _call = start(&reviewed(&approvals).1, refund(1000)).await;
    let refused = edit(&approvals, json!(refund(10))).await;
    assert!(matches!(refused, Err(ApprovalError::NotEditable)));
    the_request(&approvals).await;
}

#[tokio::test(start_paused = true)]
async fn an_edit_is_validated_before_it_is_accepted() {
    let approvals = approvals().validate_edits(|asked, edit| {
        let raised = edit["cents"].as_u64() > asked.arguments["cents"].as_u64();
        if raised {
            Err("a refund can only be lowered")
        } else {
            Ok(())
        }
    });
    let _call = start(&editable(&approvals).1, refund(10)).await;
    let refused = edit(&approvals, json!(refund(1000))).await.unwrap_err();
    assert!(refused.to_string().contains("can only be lowered"));
    edit(&approvals, json!(refund(5))).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_the_gate_cannot_apply_goes_back_to_the_queue() {
    let approvals = approvals();
    let (bank, refunds) = editable(&approvals);
    let call = start(&refunds, refund(1000)).await;
    let moved = json!(Refund {
        run: "run-2".into(),
        ..refund(10)
    });
    for (bad, cause) in [
        (json!({"cents": "ten"}), "invalid type"),
        (moved, "the run"),
    ] {
        edit(&approvals, bad).await.unwrap();
        sleep(SECOND).await;
        match the_request(&approvals).await.notice {
            Some(Notice::EditRefused(why)) => assert!(why.contains(cause), "{why}"),
            other => panic!("{other:?}"),
        }
    }
    edit(&approvals, json!(refund(10))).await.unwrap();
    call.await.unwrap().unwrap();
    assert_eq!(bank.books(), [refund(10)]);
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_changes_nothing_is_an_approval() {
    let approvals = approvals();
    let call = start(&editable(&approvals).1, refund(10)).await;
    edit(&approvals, json!(refund(10))).await.unwrap();
    assert_eq!(call.await.unwrap().unwrap(), "refunded 10");
    let entry = approvals.history(None, 1).await.unwrap().requests.remove(0);
    assert_eq!(entry.decision.unwrap().verdict, Verdict::Approved);
}
