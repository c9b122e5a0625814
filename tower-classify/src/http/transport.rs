use crate::{
    BoxError, Failure,
    recognise::{self, Redirects},
};

/// The failure of a request that got no response. `redirectable` says that a client which
/// follows redirects may have done so, and that its error can be about a later request than ours.
pub(super) fn classify(error: BoxError, redirectable: bool) -> Failure {
    let failure = Failure::from_error(error);
    // A generic layer beneath us may have read the error already, without knowing the request.
    let source = failure.unclassified_source().filter(|_| !redirectable);
    match source.and_then(|error| recognise::error(error, Redirects::Harmless)) {
        Some(known) => known.with_source_of(failure).passed_on(),
        None => failure,
    }
}
