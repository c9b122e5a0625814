//! Metrics and the span.

use std::sync::Arc;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use parking_lot::Mutex;
use tokio::time::sleep;
use tracing::{Instrument, field::Field, span};
use tracing_subscriber::{Layer, layer::Context, prelude::*};

use crate::payments::*;

#[tokio::test(start_paused = true)]
async fn duplicates_and_doubts_are_counted_by_tool() {
    let recorder = DebuggingRecorder::new();
    let _guard = metrics::set_default_local_recorder(&recorder);
    let read = |name| {
        let metrics = recorder.snapshotter().snapshot().into_vec();
        let (key, .., value) = metrics
            .into_iter()
            .find(|(key, ..)| key.key().name() == name)
            .unwrap();
        assert!(
            key.key()
                .labels()
                .eq([&metrics::Label::new("tool", "refund")])
        );
        match value {
            DebugValue::Counter(count) => count as f64,
            DebugValue::Gauge(level) => level.0,
            DebugValue::Histogram(_) => unreachable!(),
        }
    };
    let ledger = ledger();
    let stack = Payments::default()
        .with([Fault::Hang, Fault::LoseReply])
        .behind(layer(&ledger));

    crash(&stack, refund(1, 10)).await;
    for request in [
        refund(2, 10),
        refund(3, 10),
        refund(3, 10),
        refund(3, 20),
        refund(2, 10),
    ] {
        let _ = call(&stack, request).await;
    }
    assert_eq!(read("tool_duplicates_suppressed_total"), 2.0);
    call(
        &Payments::default()
            .with([Fault::LoseReply])
            .behind(layer(&ledger)),
        refund(4, 10),
    )
    .await
    .unwrap_err();
    ledger.count_in_doubt().await.unwrap();
    assert_eq!(read("tool_records_in_doubt"), 2.0);

    sleep(secs(31)).await;
    ledger.count_in_doubt().await.unwrap();
    assert_eq!(read("tool_records_in_doubt"), 3.0);
    let elsewhere = tower_idempotent::Ledger::new(ledger.shared_store().clone());
    for left in [2.0, 1.0, 0.0] {
        let record = ledger.in_doubt(None, 1).await.unwrap().records.remove(0);
        let found = tower_idempotent::Settlement::DidNotHappen;
        elsewhere.settle(&record, found, "operator").await.unwrap();
        ledger.count_in_doubt().await.unwrap();
        assert_eq!(read("tool_records_in_doubt"), left);
    }
}

struct Recorded(Arc<Mutex<Vec<String>>>);

impl<S: tracing::Subscriber> Layer<S> for Recorded {
    fn on_record(&self, _: &span::Id, values: &span::Record<'_>, _: Context<'_, S>) {
        values.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            self.0.lock().push(format!("{field}={value:?}"));
        });
    }
}

#[tokio::test(start_paused = true)]
async fn the_records_id_goes_on_the_current_span() {
    let recorded = Arc::default();
    let _guard = tracing_subscriber::registry()
        .with(Recorded(Arc::clone(&recorded)))
        .set_default();
    let ledger = ledger();

    let span = tracing::info_span!("execute_tool", tool.idempotency_key = tracing::field::Empty);
    call(&Payments::default().behind(layer(&ledger)), refund(7, 10))
        .instrument(span)
        .await
        .unwrap();
    let id = ledger.id_of(intent(&refund(7, 10))).unwrap();
    assert_eq!(*recorded.lock(), [format!("tool.idempotency_key={id}")]);
}
