//! Steps that are held, resolved and undone.

use tokio::time::sleep;
use tower::Layer;
use tower_classify::Code;
use tower_idempotent::{Intent, LedgerError, Settlement};
use tower_state_store::records::MAX_PAGE;

use crate::payments::*;

#[tokio::test(start_paused = true)]
async fn held_steps_start_to_expire_when_their_run_is_released() {
    let ledger = ledger();
    let stack = Payments::default()
        .with([Fault::LoseReply])
        .behind(layer_by(&ledger, |step| intent(step).held()));
    call(&stack, refund(1, 10)).await.unwrap_err();
    call(&stack, refund(2, 10)).await.unwrap();
    let left_after = async |days| {
        sleep(DAY * days).await;
        ledger.in_run("run", None, 9).await.unwrap().records
    };

    ledger
        .release_run(Some("someone else"), "run")
        .await
        .unwrap();
    assert_eq!(left_after(30).await.len(), 2);
    ledger.release_run(None, "run").await.unwrap();
    assert_eq!(left_after(6).await.len(), 2);
    let [doubt] = left_after(2).await.try_into().unwrap();
    ledger
        .settle(&doubt, Settlement::Happened(None), "operator")
        .await
        .unwrap();
    assert!(left_after(8).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn resolving_a_step_never_starts_it() {
    let payments = Payments::default().with([Fault::Hang, Fault::CommitAfter(DAY)]);
    let steps = layer(&ledger())
        .recover(payments.status_check())
        .layer(payments.service());
    for order in [1, 2] {
        crash(&Stack::new(steps.clone()), refund(order, 10)).await;
    }
    steps.resolve(refund(2, 10)).await.unwrap_err();

    sleep(secs(400)).await;
    assert_eq!(
        steps.resolve(refund(1, 10)).await.unwrap().unwrap().number,
        1
    );
    for order in [2, 3] {
        assert_eq!(steps.resolve(refund(order, 10)).await.unwrap(), None);
    }
    assert_eq!(payments.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_undone_step_is_not_replayed_and_only_another_run_may_do_it_again() {
    let (ledger, payments) = (ledger(), Payments::default().with([Fault::LoseReply]));
    let stack = payments.behind(layer_by(&ledger, |step| intent(step).forever()));
    let record = async || {
        ledger
            .status(intent(&refund(7, 10)).forever())
            .await
            .unwrap()
            .unwrap()
    };
    call(&stack, refund(7, 10)).await.unwrap_err();

    assert!(matches!(
        ledger.mark_undone(&record().await).await,
        Err(LedgerError::NotDone)
    ));
    ledger
        .settle(&record().await, Settlement::Happened(None), "operator")
        .await
        .unwrap();
    for _ in 0..2 {
        ledger.mark_undone(&record().await).await.unwrap();
    }
    assert_eq!(code_of(&stack, refund(7, 10)).await, Code::Conflict);
    call(
        &stack,
        Refund {
            run: "next".into(),
            ..refund(7, 10)
        },
    )
    .await
    .unwrap();
    assert_eq!(payments.effects().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_release_reaches_more_tallies_than_a_page_holds() {
    let ledger = ledger();
    let steps = || {
        let step = |tool| Intent::new(format!("tool {tool}")).in_run("run");
        (0..=MAX_PAGE).map(move |tool| step(tool).sent_by(Some(1)).max_calls(Some(1)))
    };
    for step in steps() {
        let call = async { Ok(()) };
        ledger.within_cap(&step, None, call).await.unwrap();
    }
    for is_released in [false, true] {
        if is_released {
            ledger.release_run(None, "run").await.unwrap();
        }
        sleep(8 * DAY).await;
        for step in steps() {
            assert_eq!(ledger.check_cap(&step).await.is_ok(), is_released);
        }
    }
}
