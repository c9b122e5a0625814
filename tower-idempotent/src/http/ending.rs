//! What a response from inside the ledger says of the handler's effect.

use http::{HeaderName, Response, StatusCode};
use tower_classify::{
    Class,
    http::{FAILURE_CLASS, Rendered, is_passed_on},
};

use super::{NotRun, layer::ServerConfig};

/// These refuse a request for its headers, before a handler sees it. A repeat with mended headers
/// counts as the same request, so it would only be given the old refusal.
const OF_THE_HEADERS: [StatusCode; 6] = [
    StatusCode::METHOD_NOT_ALLOWED,
    StatusCode::LENGTH_REQUIRED,
    StatusCode::PRECONDITION_FAILED,
    StatusCode::UNSUPPORTED_MEDIA_TYPE,
    StatusCode::PRECONDITION_REQUIRED,
    StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
];

impl ServerConfig {
    /// The class of a response that is a failure, and no outcome to replay.
    pub(super) fn failure_class<B>(&self, response: &Response<B>) -> Option<Class> {
        let (status, extensions) = (response.status(), response.extensions());
        if let Some(Rendered(failure)) = extensions.get() {
            return Some(failure.class());
        }
        if extensions.get::<NotRun>().is_some() {
            return Some(Class::Retryable);
        }
        if status.is_success() && !self.is_grpc {
            return None;
        }
        #[cfg(feature = "grpc")]
        if self.is_grpc && tower_classify::grpc::is_rethrown(response) {
            return Some(Class::Ambiguous);
        }
        // A sub-call's response says nothing of what the handler did before it made that call.
        let is_own = match self.is_grpc {
            #[cfg(feature = "grpc")]
            true => !tower_classify::grpc::is_passed_on(response),
            _ => !is_passed_on(response),
        };
        match stated_class(response) {
            Some(class) if is_own => Some(class),
            _ if is_own && OF_THE_HEADERS.contains(&status) => Some(Class::Fatal),
            // These leave open what happened, and a status check can find that out.
            _ if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => {
                self.check.is_some().then_some(Class::Ambiguous)
            }
            _ => None,
        }
    }
}

fn stated_class<B>(response: &Response<B>) -> Option<Class> {
    static NAME: HeaderName = FAILURE_CLASS;
    Class::from_name(response.headers().get(&NAME)?.to_str().ok()?)
}
