use std::{error::Error, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body::Body;
use tonic::{Code as GrpcCode, Status};

use super::PUSHBACK;
use crate::{
    Code, Failure,
    http::{Buffered, FAILURE_CLASS, stated, status},
};

/// The failure that a tonic client's error amounts to, with the status as its source.
///
/// The class is that of this one call. It does not know whether messages came first, so after a
/// stream has yielded some, use [`Failure::after_effect`].
pub fn classify_status(status: Status) -> Failure {
    let metadata = status.metadata().as_ref();
    match status.source() {
        Some(source) => match source.downcast_ref::<Failure>() {
            Some(ours) => return ours.clone(),
            // No server sent this status: tonic made it up for an error on our side.
            None => crate::http::transport::recognise(source)
                .unwrap_or_else(|| Failure::ambiguous("the call failed")),
        },
        None => classify_late(status.code(), metadata, false),
    }
    .with_source(status)
}

pub(crate) fn has_status(headers: &HeaderMap) -> bool {
    headers.contains_key(Status::GRPC_STATUS)
}

/// The failure that a response amounts to, as far as it was read.
pub(crate) fn classify_response<B: Body<Data = Bytes>>(
    response: &Response<Buffered<B>>,
    keyed: bool,
) -> Option<Failure> {
    let (headers, body) = (response.headers(), response.body());
    if has_status(headers) {
        return Some(classify(error_code(headers)?, headers, keyed));
    }
    if let Some(trailers) = body.trailers().filter(|trailers| has_status(trailers)) {
        return Some(classify_late(error_code(trailers)?, trailers, keyed));
    }
    // Without a gRPC status, it is a proxy that speaks.
    status::classify(response.status(), headers, &[], keyed)
        .or_else(|| status::check_content_type(response.status(), headers, &["application/grpc"]))
        .or_else(|| {
            body.has_failed()
                .then(|| Failure::ambiguous("the reply broke off"))
        })
}

fn error_code(metadata: &HeaderMap) -> Option<GrpcCode> {
    let code = GrpcCode::from_bytes(metadata.get(Status::GRPC_STATUS)?.as_bytes());
    (code != GrpcCode::Ok).then_some(code)
}

/// For a status that may have come after the handler was done: two codes then also stand for a
/// reply that is too large to send or to decode.
fn classify_late(code: GrpcCode, metadata: &HeaderMap, keyed: bool) -> Failure {
    let failure = classify(code, metadata, keyed);
    let may_be_about_reply = matches!(code, GrpcCode::ResourceExhausted | GrpcCode::OutOfRange)
        && failure.retry_after().is_none()
        && !metadata.contains_key(FAILURE_CLASS);
    if may_be_about_reply {
        failure.after_effect()
    } else {
        failure
    }
}

fn classify(status: GrpcCode, metadata: &HeaderMap, keyed: bool) -> Failure {
    // A pushback that is negative or malformed asks for no retry at all (gRFC A6).
    let pushback = metadata.get(PUSHBACK).map(|value| {
        let millis: i32 = value.to_str().ok()?.parse().ok()?;
        Some(Duration::from_millis(millis.try_into().ok()?))
    });
    let message = format!("the service answered {status:?}");
    let guess = match status {
        GrpcCode::Aborted if keyed => stated::in_progress(message),
        _ => Failure::new(code(status, pushback.flatten().is_some()), message),
    };
    let failure = stated::read(metadata, guess);
    match pushback {
        Some(Some(wait)) => failure.with_retry_after(wait),
        Some(None) => failure.without_retries(),
        None => failure,
    }
}

fn code(status: GrpcCode, has_pushback: bool) -> Code {
    match status {
        GrpcCode::Cancelled => Code::Cancelled,
        GrpcCode::DeadlineExceeded => Code::Timeout,
        GrpcCode::InvalidArgument => Code::InvalidArguments,
        GrpcCode::NotFound => Code::NotFound,
        GrpcCode::PermissionDenied => Code::Forbidden,
        GrpcCode::Unauthenticated => Code::Unauthorized,
        GrpcCode::ResourceExhausted => Code::RateLimited,
        // Like a bare 503, a bare UNAVAILABLE may come from a proxy that lost the reply.
        GrpcCode::Unavailable if has_pushback => Code::Unavailable,
        GrpcCode::AlreadyExists
        | GrpcCode::FailedPrecondition
        | GrpcCode::Aborted
        | GrpcCode::OutOfRange
        | GrpcCode::Unimplemented => Code::Rejected,
        GrpcCode::Ok
        | GrpcCode::Unknown
        | GrpcCode::Internal
        | GrpcCode::Unavailable
        | GrpcCode::DataLoss => Code::Failed,
    }
}
