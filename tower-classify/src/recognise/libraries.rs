use tower::{
    balance::error::Discover,
    buffer::error::{Closed, ServiceError},
    load_shed::error::Overloaded,
};

use super::{Downcast, Redirects, io, timed_out};
use crate::{Failure, origin::Origin};

/// The failure that this very error amounts to, if it is of a library that we know.
#[cfg_attr(not(feature = "http"), allow(unused_variables))]
pub(super) fn recognise(error: &(impl Downcast + ?Sized), redirects: Redirects) -> Option<Failure> {
    #[cfg(feature = "grpc")]
    if let Some(status) = error.get::<tonic::Status>() {
        return Some(crate::grpc::recognise(status));
    }
    of_middleware(error).or_else(|| {
        let known = error.get().and_then(io::recognise);
        #[cfg(feature = "http")]
        let known = known.or_else(|| super::transport::recognise(error, redirects));
        Some(known?.with_origin(Origin::Downstream))
    })
}

fn of_middleware(error: &(impl Downcast + ?Sized)) -> Option<Failure> {
    if error.get::<Overloaded>().is_some() {
        Some(Failure::retryable("the service is overloaded").never_sent())
    } else if error.get::<ServiceError>().is_some() || error.get::<Discover>().is_some() {
        // Both stand for an error of `poll_ready`.
        Some(Failure::not_ready())
    } else if error.get::<Closed>().is_some() {
        // The worker may have panicked in the middle of this very call.
        Some(Failure::retryable("the buffer's worker has stopped").after_effect())
    } else if error.get::<tower::timeout::error::Elapsed>().is_some()
        || error.get::<tokio::time::error::Elapsed>().is_some()
    {
        Some(timed_out())
    } else {
        None
    }
}
