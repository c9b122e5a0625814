//! On a stack that is made by hand, too, an approval belongs to one attempt at one action.

mod stack;

use serde_json::{Value, json};
use tokio::time::sleep;
use tower_approval::Notice;
use tower_classify::Code;

use self::stack::{Call, Network, Stack, TICK, WINDOW};

const PENDING: Result<Value, Code> = Err(Code::ApprovalPending);

fn call(tool: &str, run: Option<&str>, arguments: Value) -> Call {
    Call {
        tool: tool.to_owned(),
        run: run.map(str::to_owned),
        arguments,
    }
}

fn order(tool: &str, run: Option<&str>) -> Call {
    call(tool, run, json!({ "order": 7 }))
}

fn mail(run: &str, body: &str) -> Call {
    call("mail", Some(run), json!({ "order": 7, "body": body }))
}

/// A once-ever mail of the run `first` has never arrived, and no longer can.
async fn after_a_lost_mail() -> Stack {
    let mut stack = Stack::new();
    (stack.is_once_ever, stack.has_status_check) = (true, true);
    stack
        .leave_in_doubt(&mail("first", "old"), Network::LosesRequests)
        .await;
    sleep(WINDOW).await;
    stack
}

#[tokio::test(start_paused = true)]
async fn the_approval_of_a_settled_booking_does_not_cover_the_next_one() {
    let (stack, book) = (Stack::new(), order("book", Some("run")));
    stack.leave_in_doubt(&book, Network::LosesAnswers).await;
    assert_eq!(stack.settle().await, 1);
    stack.send(&order("cancel", Some("run"))).await.unwrap();
    stack.get_approved(&book).await;
    stack.send(&book).await.unwrap();
    assert_eq!(stack.effects("book").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_approval_of_a_settled_write_does_not_outlast_the_window() {
    let (stack, pay) = (Stack::new(), order("pay", None));
    stack.leave_in_doubt(&pay, Network::LosesAnswers).await;
    assert_eq!(stack.settle().await, 1);
    sleep(2 * WINDOW).await;
    assert_eq!(
        (stack.send(&pay).await, stack.effects("pay").len()),
        (PENDING, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_while_its_success_is_recorded_has_used_its_approval() {
    for half_ticks in 0..10 {
        let (stack, pay) = (Stack::new(), order("pay", None));
        stack.get_approved(&pay).await;
        let leave = async {
            while stack.effects("pay").is_empty() {
                sleep(TICK / 10).await;
            }
            sleep(half_ticks * TICK / 2).await;
        };
        tokio::select! {
            () = leave => {}
            _ = stack.send(&pay) => assert!(half_ticks > 0),
        }
        sleep(WINDOW).await;
        stack.settle().await;
        sleep(2 * WINDOW).await;
        let outcome = (stack.send(&pay).await, stack.effects("pay").len());
        assert_eq!(outcome, (PENDING, 1), "after {half_ticks} half ticks");
    }
}

#[tokio::test(start_paused = true)]
async fn a_mail_that_never_arrived_is_sent_as_it_was_last_approved() {
    let (stack, again) = (after_a_lost_mail().await, mail("second", "old"));
    stack.send(&again).await.unwrap_err();
    let (request, approved) = (stack.request().await, mail("second", "new").arguments);
    stack
        .approvals
        .edit(&request, "bo", approved.clone())
        .await
        .unwrap();
    assert_eq!(stack.send(&again).await.as_ref(), Ok(&approved));
    assert_eq!(stack.effects("mail"), [approved]);
}

#[tokio::test(start_paused = true)]
async fn the_gates_answer_reaches_a_caller_whose_action_is_in_doubt() {
    let (stack, again) = (after_a_lost_mail().await, mail("second", "old"));
    assert_eq!(stack.send(&again).await, PENDING);
    stack
        .approvals
        .deny(&stack.request().await, "bo", "no")
        .await
        .unwrap();
    assert_eq!(stack.send(&again).await, Err(Code::Denied));
    assert!(stack.effects("mail").is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_reviewer_is_told_of_a_doubt_in_another_run() {
    let stack = after_a_lost_mail().await;
    stack.send(&mail("second", "old")).await.unwrap_err();
    assert_eq!(
        stack.request().await.notice,
        Some(Notice::EarlierCallInDoubt)
    );
}

#[tokio::test(start_paused = true)]
async fn a_denial_covers_an_added_null() {
    let stack = Stack::new();
    assert_eq!(stack.send(&order("pay", Some("run"))).await, PENDING);
    stack
        .approvals
        .deny(&stack.request().await, "bo", "no")
        .await
        .unwrap();
    let with_null = call("pay", Some("run"), json!({ "order": 7, "note": null }));
    assert_eq!(stack.send(&with_null).await, Err(Code::Denied));
}

#[tokio::test(start_paused = true)]
async fn a_corrected_order_does_not_answer_for_the_original_in_later_runs() {
    let mut stack = Stack::new();
    stack.is_once_ever = true;
    let (first, later) = (order("pay", Some("first")), order("pay", Some("later")));
    assert_eq!(stack.send(&first).await, PENDING);
    let (request, corrected) = (stack.request().await, json!({ "order": 8 }));
    stack
        .approvals
        .edit(&request, "bo", corrected.clone())
        .await
        .unwrap();
    for _ in 0..2 {
        assert_eq!(stack.send(&first).await.as_ref(), Ok(&corrected));
    }
    stack.get_approved(&later).await;
    stack.send(&later).await.unwrap();
    assert_eq!(stack.effects("pay"), [corrected, later.arguments]);
}

#[tokio::test(start_paused = true)]
async fn two_wordings_in_two_processes_make_one_request() {
    let one = Stack::new();
    let other = one.in_another_process();
    let (hello, good_day) = (mail("run", "hello"), mail("run", "good day"));
    assert_eq!(
        tokio::join!(one.send(&hello), other.send(&good_day)),
        (PENDING, PENDING)
    );
    assert_eq!(one.approvals.pending().await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_gate_with_no_ledger_below_it_never_passes_a_repeat_unasked() {
    let (stack, pay) = (Stack::new(), order("pay", Some("run")));
    assert_eq!(stack.send_without_ledger(&pay).await, PENDING);
    stack
        .approvals
        .approve(&stack.request().await, "bo")
        .await
        .unwrap();
    stack.set(Network::LosesAnswers);
    stack.send_without_ledger(&pay).await.unwrap_err();

    stack.set(Network::Works);
    stack.send_without_ledger(&pay).await.unwrap_err();
    sleep(WINDOW).await;
    assert_eq!(stack.send_without_ledger(&pay).await, PENDING);
    assert_eq!(stack.effects("pay").len(), 1);
}
