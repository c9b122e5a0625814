//! The scripted reviewer, whose decisions go in the books before they go anywhere else.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use tower_approval::Approvals;

use crate::{
    process::World,
    script::{Step, Verdict},
};

const ROUND: Duration = Duration::from_secs(15);
const ABSENCE: Duration = Duration::from_mins(6);

/// The amount that the person approves, if any.
pub(crate) fn decide(world: &World, step: &Step) -> Option<u64> {
    let cents = match step.verdict {
        Verdict::Approve => Some(step.cents),
        Verdict::Halve => Some(step.cents / 2),
        Verdict::Deny => None,
    };
    world.downstream.page(step.order, |page| {
        (page.approved_cents, page.decided_at) = (cents, Some(Instant::now()));
    });
    cents
}

/// Works through the harness's queue, as a person at another machine would.
pub(crate) async fn review(world: Arc<World>, seed: u64) {
    let approvals = Approvals::new(world.store.clone());
    let mut first_seen = HashMap::new();
    loop {
        sleep(ROUND).await;
        for request in approvals.pending().await.expect("this store has no faults") {
            let step = Step::of(
                seed,
                request.arguments["order"]
                    .as_u64()
                    .expect("it was validated"),
            );
            let waited = first_seen
                .entry(step.order)
                .or_insert_with(Instant::now)
                .elapsed();
            if step.person_is_away && waited < ABSENCE {
                continue;
            }
            let decided = match decide(&world, &step) {
                Some(cents) => {
                    let mut arguments = request.arguments.clone();
                    arguments["cents"] = cents.into();
                    approvals.edit(&request, "script", arguments).await
                }
                None => approvals.deny(&request, "script", "no").await,
            };
            decided.expect("nobody else decides");
        }
    }
}
