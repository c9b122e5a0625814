//! A process reaches the store long after others have gone on without it.

use tokio::time::{sleep, timeout};
use tower_harness::{OnFailure::Resume, Run, RunStatus};
use tower_state_store::{Filter, Query, Store};

use super::{
    faulty_store::Fault,
    undo::{money, policy},
    world::*,
};
use crate::shop::SECOND;

#[tokio::test(start_paused = true)]
async fn a_step_that_a_rollback_sent_for_its_frozen_owner_is_in_the_report() {
    let (policy, mut was_sent_for_it) = (policy(&[KEYED], "auto", &[BY_ORDER]), false);
    for passing in 0.. {
        let world = World::default();
        let (owner, office) = (world.harness(&policy).await, world.harness(&policy).await);
        let (owner, office) = (owner.workflow(Resume), office.workflow(Resume));
        let forward = owner.run("run", async |run: Run| {
            world.store.freeze_after(passing, 5 * SECOND);
            run.call(money("charge", 100)).await.outcome
        });
        let back = async {
            sleep(SECOND).await;
            let is_unsent = world.downstream.requests("charge") == 0;
            if is_unsent {
                world.store.mend();
                drop(office.roll_back("run").await.unwrap());
            }
            is_unsent
        };
        if !tokio::join!(forward, back).1 {
            break;
        }

        let report = office.roll_back("run").await.unwrap();
        assert_eq!(report.status, Some(RunStatus::RolledBack), "{passing}");
        let counts = [world.count("charge"), world.count("refund")];
        assert_eq!(counts, [report.undone.len(); 2], "{passing}: {report}");
        was_sent_for_it |= counts == [1, 1];

        // That goes for a note too which was written after its run had been released.
        sleep(8 * DAY).await;
        let notes = Query {
            space: "saga_step",
            filter: Filter::All,
            after: None,
            limit: 1,
        };
        assert_eq!(world.store.list(notes).await.unwrap(), [], "{passing}");
    }
    assert!(was_sent_for_it);
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_lands_after_its_approval_was_spent_is_not_resent_unasked() {
    let (policy, mut was_the_claim) = (write("pay", "review", &[BY_ORDER, KEYED]), false);
    for passing in 0.. {
        let world = World::default();
        let dying = world.harness(&policy).await;
        get_approved(&dying, order("pay", 7)).await;
        // By then the record of the call that does use the approval has expired.
        world.store.inject(Fault::CommitLate(passing, 8 * DAY));
        let mut first = Box::pin(send(&dying, order("pay", 7)));
        let _ = timeout(SECOND, &mut first).await;
        world.store.kill_processes();
        world.store.mend();
        if world.count("pay") > 0 {
            break;
        }
        drop(first);

        sleep(MINUTE).await;
        let harness = world.harness(&policy).await;
        assert_eq!(send(&harness, order("pay", 7)).await, Told::Ran);
        sleep(8 * DAY).await;
        was_the_claim |= doubts(&harness).await.len() == 1;
        let told = send(&harness, order("pay", 7)).await;
        assert_eq!((told, world.count("pay")), (PENDING, 1), "{passing}");
    }
    assert!(was_the_claim);
}
