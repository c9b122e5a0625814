use std::{error::Error, iter};

use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError};

use crate::{BoxError, Code, Failure};

/// What a server answers when a request's body has ended in an error. `body` must be at that error.
pub async fn broken_request<B: Body<Error: Into<BoxError>>>(body: B) -> Failure {
    let failure = Failure::new(Code::InvalidArguments, "the request's body broke off");
    let Some(error) = body.collect().await.err().map(Into::into) else {
        return failure;
    };
    // A limit further out shows only here, if the request stated no length.
    let mut causes = iter::successors(Some(&*error as &dyn Error), |&cause| cause.source());
    match causes.any(<dyn Error>::is::<LengthLimitError>) {
        true => Failure::new(Code::TooLarge, "the request's body is too large"),
        false => failure,
    }
    .with_source(error)
}
