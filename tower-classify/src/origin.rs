//! Whose failure it is, which decides whether a handler that returns it is believed.

use crate::{Class, Failure};

/// Where a failure comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The code that holds it has made it.
    Own,
    /// A layer made it or passed it on. On a server, that may be one of the server's own layers.
    Layer,
    /// It is about a request to something else: its answer, or the connection to it.
    Downstream,
    /// The code that holds it says that it comes from its only request.
    OnlyRequest,
}

impl Failure {
    /// Says that the call which failed is the only one that this handler or tool makes, or that all
    /// before it were reads. Its class is then the class of the whole.
    ///
    /// Without this, a handler that passes a sub-call's failure on is in doubt, since it may have
    /// had an effect before that call.
    ///
    /// ```
    /// # use tower_classify::Failure;
    /// # async fn charge_card() -> Result<(), Failure> { Ok(()) }
    /// async fn pay() -> Result<(), Failure> {
    ///     charge_card().await.map_err(Failure::only_request)
    /// }
    /// ```
    #[must_use]
    pub fn only_request(self) -> Self {
        self.with_origin(Origin::OnlyRequest)
    }

    /// Whether [`only_request`](Self::only_request) was said of it.
    #[doc(hidden)]
    pub fn is_of_only_request(&self) -> bool {
        self.origin() == Origin::OnlyRequest
    }

    /// What the failure says of a whole handler that returns it. A sub-call's failure keeps its code
    /// but is ambiguous, unless it is of the [only request](Self::only_request). The handler's own
    /// stays as it is.
    ///
    /// The conversions into an axum response and a `tonic::Status` do this for you.
    #[must_use]
    pub fn through_handler(self) -> Self {
        match self.origin() {
            Origin::Own | Origin::OnlyRequest => self,
            Origin::Layer | Origin::Downstream if self.class() == Class::Ambiguous => self,
            Origin::Layer | Origin::Downstream => {
                tracing::debug!(code = %self.code(), "in doubt: a handler passed on a sub-call's failure");
                self.after_effect()
            }
        }
    }

    /// The failure as the caller of the code that held it sees it.
    pub(crate) fn passed_on(self) -> Self {
        match self.origin() {
            Origin::Own | Origin::OnlyRequest => self.with_origin(Origin::Layer),
            Origin::Layer | Origin::Downstream => self,
        }
    }
}
