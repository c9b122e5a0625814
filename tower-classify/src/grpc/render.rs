use std::{error::Error, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Response};
use tonic::{Code as GrpcCode, Status, metadata::MetadataMap};
use tower::load_shed::error::Overloaded;

use super::PUSHBACK;
use crate::{Class, Code, Failure, http::stated};

/// Writes a failure as a gRPC response that consists of its status alone.
pub fn response(failure: &Failure) -> Response<Bytes> {
    // A status that a layer returned is meant for the client, and tonic would have sent it.
    let own = failure.unclassified_source();
    match own.and_then(|error| error.downcast_ref::<Status>()) {
        Some(status) => status.clone().into_http(),
        None => to_status(failure).into_http(),
    }
}

/// The status has the class and code in its metadata. It has nothing of the source, and the message
/// only for a refusal or a fault in the arguments.
///
/// This is how a handler returns a failure, so a sub-call's is [in doubt](Failure::through_handler).
impl From<Failure> for Status {
    fn from(failure: Failure) -> Self {
        to_status(&failure.through_handler())
    }
}

fn to_status(failure: &Failure) -> Status {
    let was_shed = failure.source().is_some_and(|it| it.is::<Overloaded>());
    let code = match failure.class() {
        // As tonic itself answers a request that it sheds.
        Class::Retryable if was_shed => GrpcCode::ResourceExhausted,
        _ => status(stated::rendered_code(failure)),
    };
    let mut metadata = HeaderMap::new();
    stated::write(failure, &mut metadata);

    // Only with a pushback does UNAVAILABLE say that nothing happened.
    let fallback = (code == GrpcCode::Unavailable).then_some(stated::DEFAULT_WAIT);
    if let Some(wait) = stated::wait(failure).or(fallback) {
        metadata.insert(PUSHBACK, millis(wait).into());
    }
    let message = stated::public_message(failure);
    Status::with_metadata(code, message, MetadataMap::from_headers(metadata))
}

fn millis(wait: Duration) -> i32 {
    let millis = wait.as_nanos().div_ceil(1_000_000);
    millis.try_into().unwrap_or(i32::MAX)
}

fn status(code: Code) -> GrpcCode {
    match code {
        Code::Timeout => GrpcCode::DeadlineExceeded,
        Code::Cancelled => GrpcCode::Cancelled,
        Code::InvalidResult => GrpcCode::Internal,
        Code::RateLimited => GrpcCode::ResourceExhausted,
        Code::InvalidArguments | Code::TooLarge => GrpcCode::InvalidArgument,
        Code::UnknownTool | Code::NotFound => GrpcCode::NotFound,
        Code::Unauthorized => GrpcCode::Unauthenticated,
        Code::Forbidden | Code::Denied => GrpcCode::PermissionDenied,
        Code::ApprovalPending | Code::InputRequired => GrpcCode::FailedPrecondition,
        code => match code.class() {
            Class::Retryable => GrpcCode::Unavailable,
            Class::Fatal => GrpcCode::FailedPrecondition,
            Class::Ambiguous => GrpcCode::Unknown,
        },
    }
}
