use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use http::request::Parts;
use serde_json::Value;
use tower_classify::misuse::CloneService;
use tower_layer::Layer;

use super::{
    HttpApproval,
    arguments::{ShowBody, bind},
};
use crate::{
    Action, ApprovalLayer, Approvals, gate::Gate, layer::DEFAULT_WAIT, retention::LONGEST,
};

/// A request whose body has been read.
pub(super) type Whole = (Parts, Bytes);

impl ApprovalLayer<Whole> {
    /// Gates the requests of an axum or tonic server by what `describe` says of their heads.
    ///
    /// The layer supplies the arguments: method, target and body. An action that names no
    /// [`caller`](Action::caller) is bound to the `Authorization` and `Cookie` headers instead.
    /// Any other header that decides the effect needs [`bound_to`](Action::bound_to).
    /// The body of an `Auto` request is not read.
    ///
    /// ```
    /// use axum::{Router, routing::post};
    /// use tower_approval::{Action, ApprovalLayer, Approvals, Risk};
    /// use tower_classify::{RespondLayer, misuse::CloneService};
    ///
    /// let approvals = Approvals::new(tower_state_store::MemoryStore::new());
    /// let gate = ApprovalLayer::http(approvals, |_| Action::new("issue_refund", Risk::Review));
    ///
    /// let app: Router = Router::new()
    ///     .route("/refunds", post(async || "refunded").route_layer((RespondLayer::http(), gate)));
    /// ```
    pub fn http(
        approvals: Approvals,
        describe: impl Fn(&Parts) -> Action + Send + Sync + 'static,
    ) -> HttpApprovalLayer {
        HttpApprovalLayer(Arc::new(Options {
            approvals,
            describe: Arc::new(describe),
            show_body: None,
            wait: DEFAULT_WAIT,
            max_body: 256 * 1024,
        }))
    }
}

/// The layer of [`ApprovalLayer::http`]. Its requests can be approved or denied, but not edited.
#[derive(Clone)]
pub struct HttpApprovalLayer(Arc<Options>);

#[derive(Clone)]
pub(super) struct Options {
    approvals: Approvals,
    pub(super) describe: Arc<dyn Fn(&Parts) -> Action + Send + Sync>,
    pub(super) show_body: Option<Arc<ShowBody>>,
    wait: Duration,
    pub(super) max_body: usize,
}

impl HttpApprovalLayer {
    /// See [`ApprovalLayer::wait`].
    #[must_use]
    pub fn wait(mut self, time: Duration) -> Self {
        Arc::make_mut(&mut self.0).wait = time.min(LONGEST);
        self
    }

    /// Sets the largest body of a gated request. A larger one gets `TOO_LARGE`. Default 256 KiB.
    #[must_use]
    pub fn max_body(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.0).max_body = bytes;
        self
    }

    /// Decodes bodies for the reviewer, who otherwise sees JSON, text or hex. The approval stays
    /// bound to the bytes.
    ///
    /// For a unary gRPC call that is not compressed, `show` gets the message without its framing.
    #[must_use]
    pub fn show_body(
        mut self,
        show: impl Fn(&Parts, &[u8]) -> Option<Value> + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.0).show_body = Some(Arc::new(show));
        self
    }
}

impl Options {
    pub(super) fn gate(self: Arc<Self>) -> Gate<Whole> {
        Gate {
            approvals: self.approvals.clone(),
            apply_edit: None,
            wait: self.wait,
            describe: Arc::new(move |(parts, body): &Whole| {
                bind(
                    (self.describe)(parts),
                    parts,
                    body,
                    self.show_body.as_deref(),
                )
            }),
        }
    }
}

impl<S: CloneService> Layer<S> for HttpApprovalLayer {
    type Service = HttpApproval<S>;

    fn layer(&self, inner: S) -> HttpApproval<S> {
        let options = self.0.clone();
        HttpApproval { inner, options }
    }
}

impl fmt::Debug for HttpApprovalLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpApprovalLayer")
            .field("wait", &self.0.wait)
            .field("max_body", &self.0.max_body)
            .finish_non_exhaustive()
    }
}
