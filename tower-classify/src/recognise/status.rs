//! Which HTTP statuses prove that nothing happened.

use super::AnyError;
use crate::{Code, Failure, origin::Origin};

/// What an error status means by itself.
pub(crate) fn failure(status: u16, message: String) -> Failure {
    let failure = Failure::new(code(status), message).with_origin(Origin::Downstream);
    if is_believed(status) {
        failure
    } else {
        failure.after_effect()
    }
}

/// The statuses that nothing common gives after the work has begun. These are not among them:
///
/// - 406, which a framework gives when it cannot write what its handler has returned;
/// - 408, which tower-http's timeout gives when it cuts a handler off;
/// - 424, which SageMaker gives for any error of the code that it hosts;
/// - 503, which Varnish gives, with `Retry-After`, when a backend drops the connection.
fn is_believed(status: u16) -> bool {
    matches!(
        status,
        400..=405 | 407 | 409..=417 | 421..=423 | 425 | 426 | 428 | 429 | 431 | 451
            | 501 | 505 | 511 | 529
    )
}

fn code(status: u16) -> Code {
    match status {
        400 | 422 => Code::InvalidArguments,
        401 | 407 | 511 => Code::Unauthorized,
        402 => Code::QuotaExhausted,
        403 => Code::Forbidden,
        404 | 410 => Code::NotFound,
        408 | 504 | 522 | 524 => Code::Timeout,
        413 | 414 | 431 => Code::TooLarge,
        421 | 425 | 529 => Code::Unavailable,
        429 => Code::RateLimited,
        499 => Code::Cancelled,
        ..=499 | 501 | 505 => Code::Rejected,
        _ => Code::Failed,
    }
}

/// The error of reqwest's `error_for_status`, where its type is out of reach: inside a boxed anyhow
/// error, of another version, or without our feature. Text proves nothing, so it gives only a code.
pub(super) fn in_text(error: &AnyError) -> Option<Failure> {
    if error.source().is_some() {
        return None;
    }
    let text = error.to_string();
    let rest = (text.strip_prefix("HTTP status client error ("))
        .or_else(|| text.strip_prefix("HTTP status server error ("))?;
    let status = rest.get(..3)?.parse().ok()?;
    Some(failure(status, format!("the service answered {status}")).after_effect())
}
