//! The failures that the layers end a call with.

use std::{cell::Cell, pin::Pin};

use tower_classify::{Code, Failure, ToolName};

use crate::Expired;

thread_local! {
    static RETRIED: Cell<bool> = const { Cell::new(false) };
}

/// Tells a layer that is dropping the current call that the call has been retried already.
///
/// Retry middleware calls this from `Drop`. The timeout then [allows no
/// retries](Failure::allows_retries), so a retry layer further out does not multiply the attempts.
/// At any other moment it has no effect.
#[doc(hidden)]
pub fn note_retried() {
    RETRIED.set(true);
}

pub(crate) fn not_sent(name: &ToolName) -> Failure {
    tracing::debug!(tool = %name, "not sent: the deadline has passed");
    count(name);
    Expired.into()
}

/// Drops a call that was sent and has run out of time.
pub(crate) fn cut_off<F>(
    mut call: Pin<&mut Option<F>>,
    message: &'static str,
    name: &ToolName,
) -> Failure {
    RETRIED.set(false);
    call.set(None);
    let retried = RETRIED.take();
    tracing::debug!(tool = %name, retried, "timed out: {message}");
    count(name);
    let failure = Failure::new(Code::Timeout, message);
    if retried {
        failure.without_retries()
    } else {
        failure
    }
}

fn count(name: &ToolName) {
    metrics::counter!("tool_timeouts_total", "tool" => name.label()).increment(1);
}
