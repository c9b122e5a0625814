//! Tower's retry layer, set up as ours is: three attempts, and no backoff.

use std::future::{Ready, ready};

use tower::retry::{Policy, RetryLayer};

/// How a request is copied, and which responses are worth another attempt.
pub(crate) struct Attempts<Req, Res> {
    left: u32,
    copy: fn(&Req) -> Option<Req>,
    is_transient: fn(&Res) -> bool,
}

pub(crate) fn retry<Req, Res>(
    copy: fn(&Req) -> Option<Req>,
    is_transient: fn(&Res) -> bool,
) -> RetryLayer<Attempts<Req, Res>> {
    RetryLayer::new(Attempts {
        left: 2,
        copy,
        is_transient,
    })
}

impl<Req, Res, E> Policy<Req, Res, E> for Attempts<Req, Res> {
    type Future = Ready<()>;

    fn retry(&mut self, _: &mut Req, result: &mut Result<Res, E>) -> Option<Ready<()>> {
        self.left = self.left.checked_sub(1)?;
        let failed = result.as_ref().map_or(true, self.is_transient);
        failed.then(|| ready(()))
    }

    fn clone_request(&mut self, request: &Req) -> Option<Req> {
        (self.copy)(request)
    }
}

impl<Req, Res> Clone for Attempts<Req, Res> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}
