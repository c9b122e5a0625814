//! Four scripted refunds wait for your decision on the review page.
//!
//! `cargo run --example review_page`, then open the address that it prints.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tower::{ServiceBuilder, ServiceExt};
use tower_approval::{
    Action, ApprovalLayer, Approvals, Risk, printable,
    web::{BasicAuth, ReviewPage},
};
use tower_classify::Failure;
use tower_state_store::MemoryStore;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Refund {
    order: u64,
    cents: u64,
    reason: String,
}

fn describe(refund: &Refund) -> Action {
    let Refund { order, cents, .. } = refund;
    let risk = if *cents < 10_000 {
        Risk::Confirm
    } else {
        Risk::Review
    };
    Action::new("issue_refund", risk)
        .in_run("support-41")
        .arguments(refund)
        .free_text(["reason"])
        .summary(format_args!(
            "Refund ${}.{:02} for order {order}",
            cents / 100,
            cents % 100
        ))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let approvals = Approvals::new(MemoryStore::new())
        .validate_edits(|_, arguments| Refund::deserialize(arguments).map(drop));

    let gate = ApprovalLayer::new(approvals.clone(), describe)
        .apply_edit(|_, arguments| serde_json::from_value(arguments))
        .wait(Duration::from_secs(3600));
    let refunds = ServiceBuilder::new()
        .layer(gate)
        .service_fn(async |refund: Refund| {
            println!("order {}: refunded {} cents", refund.order, refund.cents);
            Ok::<_, Failure>(())
        });

    for (order, cents, reason) in [
        (1001, 2_499, "The mug arrived in pieces."),
        (1002, 48_000, "Charged twice for the same chair."),
        (1003, 125_000, "The parcel was a day late."),
        (
            1004,
            990_000,
            "<script>document.title = 'ran'</script> Only \u{202e}00.099 cents.",
        ),
    ] {
        let reason = reason.into();
        let call = refunds.clone().boxed().oneshot(Refund {
            order,
            cents,
            reason,
        });
        tokio::spawn(async move {
            if let Err(failure) = call.await {
                println!("order {order}: {}", printable(&failure.to_string()));
            }
        });
    }

    let mut token = [0; 16];
    getrandom::fill(&mut token)?;
    let token = const_hex::encode(token);
    let page = ReviewPage::new(approvals, BasicAuth::new([("on-call", &token)]));
    let app = axum::Router::new().nest_service("/review", page.into_router());

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    println!("Open http://{address}/review as on-call, with the password {token}");
    Ok(axum::serve(listener, app).await?)
}
