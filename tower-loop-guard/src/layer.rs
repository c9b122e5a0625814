use std::fmt;

use tower_classify::misuse::CloneService;
use tower_layer::Layer;

use crate::{Call, Guarded, LoopGuard, Reply, WholeResponse};

/// Refuses calls that loop or that overspend their run. It goes outside any retry layer.
#[derive(Clone)]
pub struct LoopGuardLayer<C, R = WholeResponse> {
    pub(crate) guard: LoopGuard,
    pub(crate) describe: C,
    pub(crate) replies: R,
}

impl<C> LoopGuardLayer<C> {
    /// Puts `guard` before a service. `describe` says what each request is.
    pub fn new<Req>(guard: LoopGuard, describe: C) -> Self
    where
        C: Fn(&Req) -> Call<'_>,
    {
        Self {
            guard,
            describe,
            replies: WholeResponse,
        }
    }

    /// Says what each response is: which part to compare, whether it is a replay, what it cost.
    ///
    /// Without this, the response must be `Serialize`, and all of it is compared.
    ///
    /// ```
    /// # use tower_loop_guard::{Call, LoopGuard, LoopGuardLayer};
    /// struct Page { request_id: u64, text: String }
    ///
    /// let layer = LoopGuardLayer::new(LoopGuard::new(), |url: &String| Call::new("fetch", url))
    ///     .replies(|page: &Page, reply| reply.content(&page.text));
    /// ```
    pub fn replies<Res, R>(self, replies: R) -> LoopGuardLayer<C, R>
    where
        R: Fn(&Res, Reply) -> Reply,
    {
        LoopGuardLayer {
            guard: self.guard,
            describe: self.describe,
            replies,
        }
    }
}

impl<S: CloneService, C: Clone, R: Clone> Layer<S> for LoopGuardLayer<C, R> {
    type Service = Guarded<S, C, R>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(inner, self.clone())
    }
}

impl<C, R> fmt::Debug for LoopGuardLayer<C, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoopGuardLayer")
            .field("guard", &self.guard)
            .finish_non_exhaustive()
    }
}
