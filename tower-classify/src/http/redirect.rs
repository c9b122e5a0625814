use std::{
    fmt,
    hash::BuildHasher,
    sync::{Arc, Weak},
};

/// Whether `S` has tower-http's `FollowRedirect` in it.
///
/// That hands on the error of a later request as if it were the first one's, so only its presence
/// says that a refused connection may have followed an effect.
pub(super) fn is_middleware_in<S>() -> bool {
    std::any::type_name::<S>().contains("tower_http::follow_redirect::")
}

/// The parts of a URL that reach the server, hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target(u64);

impl Target {
    /// `origin` is the scheme, the host, and the port if the URL names one.
    pub fn new(origin: (&str, &str, Option<u16>), path: &str, query: Option<&str>) -> Self {
        let hasher = foldhash::quality::FixedState::default();
        Self(hasher.hash_one((origin, path, query.unwrap_or(""))))
    }
}

/// Finds out whether a client that follows redirects by itself has followed one.
///
/// A redirect to another URL shows in the response. One back to the same URL, as after a form, shows
/// only in that the client lets go of the request's payload while it is still at work.
pub struct RedirectWatch {
    target: Target,
    payload: Option<Weak<()>>,
    went_on: bool,
}

impl RedirectWatch {
    /// `payload` lives as long as the client holds the request's payload, if that can be watched.
    #[cfg_attr(not(feature = "reqwest"), allow(dead_code))]
    pub(super) fn new(target: Target, payload: Option<&Arc<()>>) -> Self {
        Self {
            target,
            payload: payload.map(Arc::downgrade),
            went_on: false,
        }
    }

    pub(super) fn on_pending(&mut self) {
        self.went_on = self
            .payload
            .as_ref()
            .is_some_and(|it| it.strong_count() == 0);
    }

    /// A layer beneath that has classified the response had a watch of its own. Ours may have taken
    /// its wait for the body for a further request.
    pub(super) fn on_response(&mut self, target: Option<Target>, is_classified: bool) {
        self.went_on &= !is_classified;
        self.went_on |= target.is_some_and(|target| target != self.target);
    }

    pub(super) fn went_on(&self) -> bool {
        self.went_on
    }
}

impl fmt::Debug for RedirectWatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedirectWatch").finish_non_exhaustive()
    }
}
