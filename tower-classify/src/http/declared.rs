//! Answers that the user knows to be definite, beyond those that we believe.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body::Body;

use super::{Buffered, ErrorResponse, FAILURE_CLASS};
use crate::{Class, Code, Failure};

#[derive(Clone)]
pub(super) struct Declaration(pub(super) Arc<dyn Fn(&ErrorResponse) -> bool + Send + Sync>);

/// The extension that carries a declaration to a layer above which classifies the response anew.
#[derive(Clone, PartialEq)]
struct Declared(StatusCode, Code);

/// Ends the doubt of `failure`, if this layer or one beneath has declared its response definite.
pub(super) fn apply<B: Body<Data = Bytes>>(
    declaration: Option<&Declaration>,
    response: &mut Response<Buffered<B>>,
    failure: Failure,
) -> Failure {
    let code = failure.code();
    if failure.class() != Class::Ambiguous {
        return failure;
    }
    let declared = Declared(response.status(), code);
    if response.extensions().get() != Some(&declared) {
        let Some(Declaration(is_definite)) = declaration else {
            return failure;
        };
        // A server that states its doubt, or speaks of an earlier request, knows better.
        let answer = ErrorResponse::copy_of(response);
        if answer.headers.contains_key(FAILURE_CLASS) || code.is_refusal() || !is_definite(&answer)
        {
            return failure;
        }
        tracing::debug!(%code, "the answer is declared definite");
        response.extensions_mut().insert(declared);
    }
    failure.with_class(match code.class() {
        Class::Fatal => Class::Fatal,
        Class::Retryable | Class::Ambiguous => Class::Retryable,
    })
}

impl fmt::Debug for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Declaration").finish_non_exhaustive()
    }
}
