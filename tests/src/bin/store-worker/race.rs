use std::{net::SocketAddr, time::Duration};

use futures_util::future::try_join_all;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_classify::Failure;
use tower_idempotent::{IdempotentLayer, Inquiry, Ledger, Recovery, Verdict};
use workspace_tests::refunds::{LEASE, Refund, SETTLING_TIME};

use crate::line::{ask, pay};

const CALLERS: usize = 8;
const PAUSE: Duration = Duration::from_millis(50);

pub(crate) async fn run(url: &str, shop: SocketAddr) -> anyhow::Result<()> {
    let store = loop {
        match tower_state_store::open(url).await {
            Ok(store) => break store,
            Err(error) => ask(shop, &format!("locked-out 0 {error}")).await?,
        };
        sleep(PAUSE).await;
    };
    // A short wait keeps the callers from piling up behind the claims of the dead.
    let ledger = Ledger::new(store).lease(LEASE).max_wait(PAUSE);
    let status_check = service_fn(move |inquiry: Inquiry<Refund>| async move {
        let answer = ask(shop, &format!("status {}", inquiry.request.order)).await;
        Ok::<_, Failure>(match answer {
            Ok(answer) if answer == "unpaid" => Verdict::NotApplied,
            Ok(answer) if answer.starts_with("receipt") => Verdict::Applied(answer),
            _ => Verdict::Unknown,
        })
    });
    let recovery = Recovery::new().status_check(status_check);
    let layer = || IdempotentLayer::new(ledger.clone(), Refund::intent);
    let payments = service_fn(move |refund| pay(shop, refund));
    let unchecked = layer().layer(payments);
    let checked = layer()
        .recover(recovery.settling_time(SETTLING_TIME))
        .layer(payments);

    let caller = async || -> anyhow::Result<()> {
        loop {
            let Ok(order) = ask(shop, "next 0").await?.parse() else {
                sleep(PAUSE).await;
                continue;
            };
            let refund = Refund::of(order);
            let refunds = if refund.has_status_check() {
                &checked
            } else {
                &unchecked
            };
            match refunds.clone().oneshot(refund).await {
                Ok(receipt) => ask(shop, &format!("succeeded {order} {receipt}")).await?,
                Err(failure) => {
                    sleep(PAUSE).await;
                    ask(shop, &format!("failed {order} {}", failure.code().as_str())).await?
                }
            };
        }
    };
    try_join_all((0..CALLERS).map(|_| caller())).await?;
    Ok(())
}
