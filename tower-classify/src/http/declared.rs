//! Answers that the user knows to be definite, beyond those that we believe.

use std::{fmt, sync::Arc};

use http::StatusCode;

use super::{ErrorResponse, FAILURE_CLASS, seen::Seen};
use crate::{Class, Code, Failure};

#[derive(Clone)]
pub(super) struct Declaration(pub(super) Arc<dyn Fn(&ErrorResponse) -> bool + Send + Sync>);

/// The extension that carries a declaration to a layer above which classifies the response anew.
#[derive(Clone, PartialEq)]
pub(super) struct Declared(StatusCode, Code);

/// Ends the doubt of `failure`, if this layer or one beneath has declared its response definite.
pub(super) fn apply(
    declaration: Option<&Declaration>,
    seen: &Seen<'_>,
    failure: Failure,
) -> (Failure, Option<Declared>) {
    let code = failure.code();
    if failure.class() != Class::Ambiguous {
        return (failure, None);
    }
    let declared = Declared(seen.status, code);
    if seen.extensions.get() != Some(&declared) {
        let Some(Declaration(is_definite)) = declaration else {
            return (failure, None);
        };
        // A server that states its doubt, or speaks of an earlier request, knows better.
        let answer = ErrorResponse::copy_of(seen);
        if answer.headers.contains_key(FAILURE_CLASS) || code.is_refusal() || !is_definite(&answer)
        {
            return (failure, None);
        }
        tracing::debug!(%code, "the answer is declared definite");
    }
    let class = match code.class() {
        Class::Fatal => Class::Fatal,
        Class::Retryable | Class::Ambiguous => Class::Retryable,
    };
    (failure.with_class(class), Some(declared))
}

impl fmt::Debug for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Declaration").finish_non_exhaustive()
    }
}
