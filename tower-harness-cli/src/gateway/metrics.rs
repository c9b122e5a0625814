use std::{sync::Arc, time::Duration};

use anyhow::Result;
use axum::{Router, routing::get};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};

use super::{health::Health, shared_check::SharedCheck};

/// From a tenth of a second, each bound is about a quarter more than the last. A quantile is no more
/// exact than its bucket is wide.
const SECONDS: [f64; 49] = [
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.125, 0.16, 0.2, 0.25, 0.315, 0.4, 0.5,
    0.63, 0.8, 1.0, 1.25, 1.6, 2.0, 2.5, 3.15, 4.0, 5.0, 6.3, 8.0, 10.0, 12.5, 16.0, 20.0, 25.0,
    30.0, 35.0, 40.0, 50.0, 63.0, 80.0, 100.0, 125.0, 160.0, 200.0, 250.0, 300.0, 350.0, 400.0,
    500.0, 630.0, 800.0,
];

/// Starts to record metrics, and serves them at `/metrics`, beside the probes of `health`.
pub(super) fn router(health: &Health) -> Result<Router> {
    let handle = PrometheusBuilder::new()
        .set_buckets_for_metric(Matcher::Suffix("_seconds".into()), &SECONDS)?
        .install_recorder()?;
    let upkeep = handle.clone();
    // Samples pile up until this runs, whether or not anybody asks for them.
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            upkeep.run_upkeep();
        }
    });
    let (router, health) = (health.router(), health.clone());
    let counting = Arc::new(SharedCheck::default());
    // The store is counted for a scrape and not on a timer, so that an idle gateway costs it nothing.
    let scrape = async move || {
        if let Some(harness) = health.harness() {
            counting.get(Duration::ZERO, harness.update_gauges()).await;
        }
        handle.render()
    };
    Ok(router.route("/metrics", get(scrape)))
}
