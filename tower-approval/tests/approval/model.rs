//! Seeded schedules of calls, faults, drops and decisions.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;
use tower_approval::{ApprovalLayer, Approvals};
use tower_state_store::MemoryStore;

use crate::bank::*;

#[tokio::test(start_paused = true)]
async fn every_effect_has_an_approval_of_its_own() {
    let mut effects = 0;
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (store, bank) = (MemoryStore::new(), Bank::default());
        let processes = [(); 2].map(|()| {
            let gate = ApprovalLayer::new(Approvals::new(store.clone()), review);
            bank.behind(
                gate.wait(10 * SECOND)
                    .apply_edit(|_, edit| serde_json::from_value(edit)),
            )
        });
        let approvals = Approvals::new(store);
        let (mut calls, mut allowed) = (Vec::new(), Vec::new());
        for _ in 0..100 {
            let some_refund = [refund, reworded][rng.usize(..2)](rng.u64(..3));
            let request = rng.choice(approvals.pending().await.unwrap());
            match (rng.u8(..20), request) {
                (0..8, _) => calls.push(start(&processes[rng.usize(..2)], some_refund).await),
                (8..12, Some(request)) => {
                    approvals.approve(&request, "reviewer").await.unwrap();
                    allowed.push(request.arguments);
                }
                (12, Some(request)) => {
                    approvals
                        .edit(&request, "reviewer", json!(some_refund))
                        .await
                        .unwrap();
                    allowed.push(json!(some_refund));
                }
                (13, Some(request)) if rng.u8(..4) == 0 => {
                    approvals.deny(&request, "reviewer", "").await.unwrap();
                }
                (14, _) => {
                    bank.next_call([Fault::Refuse, Fault::LoseReply, Fault::Hang][rng.usize(..3)])
                }
                (15, _) => calls.pop().iter().for_each(Call::abort),
                (16, _) => sleep(6 * MINUTE).await,
                _ => sleep(Duration::from_millis(rng.u64(..1500))).await,
            }
        }
        calls.iter().for_each(Call::abort);
        for effect in bank.books() {
            let approval = allowed.iter().position(|allowed| *allowed == json!(effect));
            allowed.swap_remove(approval.unwrap_or_else(|| panic!("seed {seed}: {effect:?}")));
            effects += 1;
        }
    }
    assert!(effects > 200, "the schedules made only {effects} effects");
}
