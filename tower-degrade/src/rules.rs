//! Which failures let the next tier try.

use tower_classify::{Class, Code, Failure};

/// Whether a failure of the live tier may be answered by another.
pub(crate) fn live_falls_back(failure: &Failure, is_read: bool) -> bool {
    // Any other fatal failure is the caller's, and a tier that hid it would give a wrong answer.
    let is_the_services = failure.class() != Class::Fatal || failure.code() == Code::QuotaExhausted;
    is_the_services && failure.code() != Code::ToolError && may_go_on(failure, is_read)
}

/// Whether another tier may be tried after this failure of any tier.
pub(crate) fn may_go_on(failure: &Failure, is_read: bool) -> bool {
    !is_gate(failure) && (is_read || failure.class() != Class::Ambiguous)
}

/// Whether a gate held the call back. No tier is a way around a gate.
pub(crate) fn is_gate(failure: &Failure) -> bool {
    match failure.code() {
        Code::CircuitOpen => false,
        Code::StoreUnavailable => true,
        code => code.is_refusal(),
    }
}

/// Whether the service says that this caller is not to have an earlier answer any more.
pub(crate) fn revokes(failure: &Failure) -> bool {
    failure.class() == Class::Fatal && failure.code() != Code::QuotaExhausted && !is_gate(failure)
}
