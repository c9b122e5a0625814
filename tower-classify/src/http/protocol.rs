use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body::Body;

use super::{
    Buffered, HttpClassifyLayer, Rendered, problem, provider, relay, seen::Seen, stated, status,
};
use crate::{Class, Failure};

/// How far to read into a body before classifying its response, and how long to wait for that.
#[derive(Clone, Copy, Debug)]
pub(super) struct ReadAhead {
    pub(super) bytes: usize,
    pub(super) timeout: Duration,
}

pub(super) const ERROR_BODY: ReadAhead = ReadAhead {
    bytes: 16 * 1024,
    timeout: Duration::from_secs(1),
};

/// Everything in which plain HTTP and gRPC differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Http,
    #[cfg(feature = "grpc")]
    Grpc,
}

impl Protocol {
    /// Whether the status alone shows that the call has not failed.
    pub(super) fn is_success(self, code: StatusCode) -> bool {
        self == Self::Http && !status::is_error(code)
    }

    pub(super) fn read_ahead(
        self,
        code: StatusCode,
        rules: &HttpClassifyLayer,
    ) -> Option<ReadAhead> {
        // If a bad response will not reach the caller, its body is seen now or never.
        let is_wanted = !rules.passes_responses || rules.declaration.is_some();
        match self {
            #[cfg(feature = "grpc")]
            Self::Grpc if !status::is_error(code) => Some(ReadAhead {
                bytes: 0,
                timeout: rules.trailers_wait,
            }),
            _ => (provider::may_refine(code) || is_wanted && status::is_error(code))
                .then_some(ERROR_BODY),
        }
    }

    pub(super) fn classify(self, seen: &Seen<'_>, keyed: bool) -> Option<Failure> {
        // A conflict that is replayed is the handler's answer, and no sign that it is still at work.
        let keyed = keyed && !stated::is_replay(seen.headers);
        let failure = match self {
            Self::Http => status::classify(seen.status, seen.headers, seen.body, keyed),
            #[cfg(feature = "grpc")]
            Self::Grpc => crate::grpc::classify_response(seen, keyed),
        }?;
        // The headers do not say that a layer beneath us, in this process, held the request back.
        Some(match seen.extensions.get() {
            Some(Rendered(own)) if own.was_never_sent() && own.class() != Class::Ambiguous => {
                failure.never_sent()
            }
            _ => failure,
        })
    }

    pub(super) fn render(self, failure: Failure) -> Response<Bytes> {
        let (mut response, failure) = match self {
            Self::Http => {
                let failure = problem::of_server(failure);
                (problem(&failure), failure)
            }
            #[cfg(feature = "grpc")]
            Self::Grpc => (crate::grpc::response(&failure), failure),
        };
        response.extensions_mut().insert(Rendered(failure));
        response
    }

    /// The last step for each response in which a classifier has found no failure.
    #[cfg_attr(not(feature = "grpc"), allow(unused_variables))]
    pub(super) fn watch<B: Body<Data = Bytes>>(self, response: &mut Response<Buffered<B>>) {
        match self {
            Self::Http => {}
            #[cfg(feature = "grpc")]
            Self::Grpc => crate::grpc::watch(response),
        }
    }

    /// The last step for each response that leaves a [`RespondLayer`](super::RespondLayer).
    pub(super) fn seal<B: Body<Data = Bytes>>(self, response: &mut Response<Buffered<B>>) {
        match self {
            Self::Http => relay::seal(response),
            #[cfg(feature = "grpc")]
            Self::Grpc => crate::grpc::seal(response),
        }
    }
}
