use std::{error::Error, time::Duration};

use http::{HeaderMap, HeaderValue};
use tonic::{Code as GrpcCode, Status};

use super::{PUSHBACK, relay};
use crate::{
    Code, Failure,
    http::{Seen, find, stated, status},
    origin::Origin,
    recognise::{self, Redirects},
};

/// What tonic's server says of a request that it sheds, as it is written in a header.
const SHED: &str = "Too%20many%20active%20requests%20for%20the%20connection";

/// The failure that a tonic client's error amounts to, with the status as its source. It is what
/// `?` gives.
///
/// The class is that of this one call. A status that follows messages is ambiguous if the channel
/// has our retry, breaker or classify layer. On a bare channel, use [`Failure::after_effect`] then.
pub fn classify_status(status: Status) -> Failure {
    match status.source().and_then(|it| it.downcast_ref::<Failure>()) {
        Some(ours) => ours.clone().passed_on(),
        None => Failure::from_error(status),
    }
}

pub(crate) fn recognise(status: &Status) -> Failure {
    match status.source() {
        // No server sent this status: tonic made it up for an error on our side.
        Some(source) => recognise::error(source, Redirects::Possible)
            .unwrap_or_else(Failure::unknown)
            .passed_on(),
        None => {
            let was_shed = SHED.split("%20").eq(status.message().split(' '));
            classify(status.code(), status.metadata().as_ref(), was_shed, false)
        }
    }
}

pub(super) fn status_in(metadata: &HeaderMap) -> Option<&HeaderValue> {
    find(metadata, "grpc-status")
}

/// The failure that a response amounts to, as far as it was read.
pub(crate) fn classify_response(seen: &Seen<'_>, keyed: bool) -> Option<Failure> {
    if status_in(seen.headers).is_some() {
        return classify_headers(seen, keyed);
    }
    if let Some(trailers) = seen.trailers.filter(|it| status_in(it).is_some()) {
        return classify_metadata(trailers, keyed);
    }
    // Without a gRPC status, it is a proxy that speaks.
    status::classify(seen.status, seen.headers, &[], keyed)
        .or_else(|| status::check_content_type(seen.status, seen.headers, &["application/grpc"]))
        .or_else(|| seen.has_failed.then(broke_off))
}

pub(super) fn broke_off() -> Failure {
    Failure::ambiguous("the reply broke off")
}

/// For a response that is only a status.
fn classify_headers(seen: &Seen<'_>, keyed: bool) -> Option<Failure> {
    let failure = classify_metadata(seen.headers, keyed)?;
    Some(if relay::was_received(seen.extensions) {
        failure.after_effect()
    } else {
        failure
    })
}

pub(super) fn classify_metadata(metadata: &HeaderMap, keyed: bool) -> Option<Failure> {
    let code = GrpcCode::from_bytes(status_in(metadata)?.as_bytes());
    (code != GrpcCode::Ok).then(|| {
        let message = metadata.get(Status::GRPC_MESSAGE);
        classify(code, metadata, message.is_some_and(|it| it == SHED), keyed)
    })
}

fn classify(status: GrpcCode, metadata: &HeaderMap, was_shed: bool, keyed: bool) -> Failure {
    // A pushback that is negative or malformed asks for no retry at all (gRFC A6).
    let pushback = metadata.get(PUSHBACK).map(|value| {
        let millis: i32 = value.to_str().ok()?.parse().ok()?;
        Some(Duration::from_millis(millis.try_into().ok()?))
    });
    let message = format!("the service answered {status:?}");
    let invites_repeat = was_shed || pushback.flatten().is_some();
    let guess = match status {
        GrpcCode::Aborted if keyed => stated::in_progress(message),
        GrpcCode::Unavailable if !invites_repeat => Failure::ambiguous(message),
        _ if is_believed(status, invites_repeat) => Failure::new(code(status), message),
        _ => Failure::new(code(status), message).after_effect(),
    };
    let mut failure = stated::read(metadata, guess).with_origin(Origin::Downstream);
    if relay::has_lost_seal(metadata) {
        failure = failure.after_effect();
    }
    match pushback {
        Some(Some(wait)) => failure.with_retry_after(wait),
        Some(None) => failure.without_retries(),
        None => failure,
    }
}

/// The statuses that nothing common gives after the work has begun.
///
/// A proxy that lost the reply says `UNAVAILABLE`, and a reply that is too large to send or to
/// decode becomes `RESOURCE_EXHAUSTED` or `OUT_OF_RANGE`. Neither asks for a repeat.
fn is_believed(status: GrpcCode, invites_repeat: bool) -> bool {
    match status {
        GrpcCode::InvalidArgument
        | GrpcCode::NotFound
        | GrpcCode::AlreadyExists
        | GrpcCode::PermissionDenied
        | GrpcCode::FailedPrecondition
        | GrpcCode::Aborted
        | GrpcCode::Unimplemented
        | GrpcCode::Unauthenticated => true,
        GrpcCode::Unavailable | GrpcCode::ResourceExhausted => invites_repeat,
        _ => false,
    }
}

fn code(status: GrpcCode) -> Code {
    match status {
        GrpcCode::Cancelled => Code::Cancelled,
        GrpcCode::DeadlineExceeded => Code::Timeout,
        GrpcCode::InvalidArgument => Code::InvalidArguments,
        GrpcCode::NotFound => Code::NotFound,
        GrpcCode::PermissionDenied => Code::Forbidden,
        GrpcCode::Unauthenticated => Code::Unauthorized,
        GrpcCode::ResourceExhausted => Code::RateLimited,
        GrpcCode::Unavailable => Code::Unavailable,
        GrpcCode::AlreadyExists
        | GrpcCode::FailedPrecondition
        | GrpcCode::Aborted
        | GrpcCode::OutOfRange
        | GrpcCode::Unimplemented => Code::Rejected,
        GrpcCode::Ok | GrpcCode::Unknown | GrpcCode::Internal | GrpcCode::DataLoss => Code::Failed,
    }
}
