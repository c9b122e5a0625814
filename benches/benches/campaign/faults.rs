//! What goes wrong, and how often.

use std::time::Duration;

use serde_json::{Value, json};
use tower_classify::{Code, Failure};
use tower_fault_inject::{Fault, Plan};

use crate::downstream::Request;

/// What a request to the downstream meets.
#[derive(Clone)]
pub(crate) struct Mishap {
    pub(crate) fault: Fault<Request, Value>,
    pub(crate) kills_caller: bool,
}

/// What an operation on the store meets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StoreMishap {
    Refused,
    ReplyLost,
    CrashAfterWrite,
}

pub(crate) struct Faults {
    pub(crate) network: Plan<Mishap>,
    pub(crate) store: Plan<StoreMishap>,
}

impl Faults {
    /// Seven kinds share `rate` equally. The store's faults come on top, since only we have a store.
    pub(crate) fn at_rate(seed: u64, rate: f64) -> Self {
        let seconds = Duration::from_secs;
        let throttled = |wait| {
            Fault::refuse(Failure::new(Code::RateLimited, "429").with_retry_after(seconds(wait)))
        };
        let kinds = [
            (false, vec![Fault::lose_reply()]),
            (false, vec![Fault::hang(), Fault::hang_after_commit()]),
            (false, vec![throttled(1), throttled(40)]),
            (
                false,
                vec![
                    bare_503(),
                    Fault::refuse(Failure::retryable("503").with_retry_after(seconds(2))),
                ],
            ),
            (
                false,
                vec![
                    Fault::garbage(|_| json!("<html>Sign in</html>")),
                    Fault::garbage(|_| json!({ "error": "session expired" })),
                ],
            ),
            (
                false,
                [1, 20, 120]
                    .map(|after| Fault::late_commit(seconds(after)))
                    .into(),
            ),
            (true, vec![Fault::hang(), Fault::hang_after_commit()]),
        ];
        let mut network = Plan::seeded(seed);
        let share = rate / kinds.len() as f64;
        for (kills_caller, forms) in kinds {
            let chance = share / forms.len() as f64;
            for fault in forms {
                network = network.chance(
                    chance,
                    Mishap {
                        fault,
                        kills_caller,
                    },
                );
            }
        }
        let store = Plan::seeded(!seed)
            .chance(share / 2.0, StoreMishap::Refused)
            .chance(share / 2.0, StoreMishap::ReplyLost)
            .chance(share / 4.0, StoreMishap::CrashAfterWrite);
        Self { network, store }
    }

    /// Every request meets `fault`.
    pub(crate) fn outage(fault: Fault<Request, Value>) -> Self {
        let network = Plan::seeded(0).chance(
            1.0,
            Mishap {
                fault,
                kills_caller: false,
            },
        );
        Self {
            network,
            store: Plan::seeded(0),
        }
    }
}

/// It does not say whether the request was acted on.
pub(crate) fn bare_503() -> Fault<Request, Value> {
    Fault::refuse(Failure::ambiguous("503"))
}
