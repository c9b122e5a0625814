//! Passes the layers' log to Python's `logging`.

use std::sync::{
    Arc, Mutex, Weak,
    atomic::{AtomicU8, Ordering::Relaxed},
};

use pyo3::pyclass;
use tracing::{Level, Metadata, Subscriber, subscriber::Interest};
use tracing_subscriber::{
    fmt::{
        FormatFields,
        format::{DefaultFields, Writer},
    },
    layer::{Context, Layer, SubscriberExt},
};

use crate::{
    hub::{Event, Shared},
    lock,
};

static HUB: Mutex<Weak<Shared>> = Mutex::new(Weak::new());
static LEAST_LEVEL: AtomicU8 = AtomicU8::new(30);

#[pyclass(frozen, get_all, module = "tower_harness._native")]
pub(crate) struct LogRecord {
    level: u8,
    message: String,
}

pub(crate) fn send_to(hub: &Arc<Shared>) {
    *lock(&HUB) = Arc::downgrade(hub);
    // A child process has its parent's already.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(ToPython));
}

pub(crate) fn set_level(level: u8) {
    LEAST_LEVEL.store(level, Relaxed);
}

fn python_level(metadata: &Metadata<'_>) -> u8 {
    match *metadata.level() {
        Level::ERROR => 40,
        Level::WARN => 30,
        Level::INFO => 20,
        _ => 10,
    }
}

struct ToPython;

impl<S: Subscriber> Layer<S> for ToPython {
    /// Other libraries quote what they carry: the PostgreSQL client's log has whole records.
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        match metadata.is_event() && metadata.target().starts_with("tower_") {
            true => Interest::sometimes(),
            false => Interest::never(),
        }
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        python_level(metadata) >= LEAST_LEVEL.load(Relaxed)
    }

    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let (level, mut message) = (python_level(event.metadata()), String::new());
        let written = DefaultFields::new().format_fields(Writer::new(&mut message), event);
        if let (Ok(()), Some(hub)) = (written, lock(&HUB).upgrade()) {
            hub.events.push(Event::Log(LogRecord { level, message }));
        }
    }
}
