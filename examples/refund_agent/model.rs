//! A script that stands in for a model. Like one, it retries by rewording its call, and now and
//! then it sends two calls at once.

use std::time::Duration;

use futures_util::{StreamExt, future::join_all, stream};
use tower::{BoxError, ServiceExt, util::BoxCloneService};
use tower_classify::{Code, Failure};

use crate::{
    api::Api,
    call::{Call, Tool},
};

const ORDERS_AT_ONCE: usize = 100;
/// One refund in this many is large.
pub(crate) const LARGE_EVERY: u64 = 40;
const MAX_TURNS: usize = 100;
const WORDINGS: [&str; 5] = [
    "arrived broken",
    "item was damaged",
    "customer reports damage",
    "faulty item",
    "broken in transit",
];

/// Each tool answers with the text that the model is shown.
#[derive(Clone)]
pub(crate) struct Tools {
    pub(crate) issue_refund: BoxCloneService<Call, String, BoxError>,
    pub(crate) send_receipt: BoxCloneService<Call, String, BoxError>,
}

/// What the model believes of an order when it is done with it.
#[derive(Default)]
pub(crate) struct Belief {
    pub(crate) order: u64,
    pub(crate) denied: bool,
    /// Every answer that it was given as a success.
    pub(crate) successes: Vec<(Tool, String)>,
}

/// Refunds orders `1..=orders`, and mails a receipt for each.
pub(crate) async fn work(tools: &Tools, api: &Api, seed: u64, orders: u64) -> Vec<Belief> {
    stream::iter(1..=orders)
        .map(|order| refund_and_mail(tools, api, seed, order))
        .buffer_unordered(ORDERS_AT_ONCE)
        .collect()
        .await
}

/// Whether the model opens with two calls for one action.
pub(crate) fn sends_two(seed: u64, tool: Tool, order: u64) -> bool {
    fastrand::Rng::with_seed(seed ^ (order << 8) ^ tool as u64).u8(..100) < 8
}

async fn refund_and_mail(tools: &Tools, api: &Api, seed: u64, order: u64) -> Belief {
    let mut belief = Belief {
        order,
        ..Belief::default()
    };
    let cents = if order.is_multiple_of(LARGE_EVERY) {
        75_000
    } else {
        500 + order % 90 * 100
    };
    let mut wordings = WORDINGS.iter().cycle();

    for (tool, service) in Tool::ALL
        .into_iter()
        .zip([&tools.issue_refund, &tools.send_receipt])
    {
        for turn in 0..MAX_TURNS {
            let calls = if turn == 0 && sends_two(seed, tool, order) {
                2
            } else {
                1
            };
            let answers = join_all(wordings.by_ref().take(calls).map(async |&note| {
                let run = format!("ticket-{order}");
                let call = Call {
                    tool,
                    run,
                    order,
                    cents,
                    note: note.into(),
                    key: None,
                };
                api.books()
                    .note(&call, format!("model   calls, saying {note:?}"));
                let answer = service.clone().oneshot(call.clone()).await;
                let seen = answer
                    .as_ref()
                    .map_or_else(|error| format!("an error: {error}"), String::clone);
                api.books().note(&call, format!("model   sees {seen}"));
                answer.map_err(Failure::from_error)
            }));

            let mut pause = Duration::from_millis(250);
            for answer in answers.await {
                match answer {
                    Ok(text) => belief.successes.push((tool, text)),
                    Err(failure) if failure.code() == Code::Denied => belief.denied = true,
                    Err(failure) => pause = pause.max(failure.retry_after().unwrap_or_default()),
                }
            }
            if belief.denied {
                return belief;
            }
            if belief.successes.iter().any(|(done, _)| *done == tool) {
                break;
            }
            tokio::time::sleep(pause).await;
        }
    }
    belief
}
