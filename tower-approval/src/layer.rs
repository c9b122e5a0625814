use std::{fmt, sync::Arc, time::Duration};

use serde_json::Value;
use tower_classify::misuse::CloneService;
use tower_layer::Layer;

use crate::{Action, Approval, Approvals, Edit, Unmarked, gate::Gate, retention::LONGEST};

pub(crate) const DEFAULT_WAIT: Duration = Duration::from_secs(5 * 60);

/// Holds each risky call until a person has approved it.
pub struct ApprovalLayer<Req, M = Unmarked> {
    pub(crate) gate: Arc<Gate<Req>>,
    pub(crate) on_edit: M,
}

impl<Req> ApprovalLayer<Req> {
    /// Gates calls by what `describe` says of them.
    ///
    /// It is asked again before an approved call runs: if the risk has risen, so must the approval.
    pub fn new(
        approvals: Approvals,
        describe: impl Fn(&Req) -> Action + Send + Sync + 'static,
    ) -> Self {
        let gate = Arc::new(Gate {
            approvals,
            describe: Arc::new(describe),
            apply_edit: None,
            wait: DEFAULT_WAIT,
        });
        let on_edit = Unmarked;
        Self { gate, on_edit }
    }
}

impl<Req, M> ApprovalLayer<Req, M> {
    /// Sets how long a call waits for a decision before it fails with `APPROVAL_PENDING`. A nearer
    /// deadline ends the wait too. Default five minutes.
    #[must_use]
    pub fn wait(mut self, time: Duration) -> Self {
        Arc::make_mut(&mut self.gate).wait = time.min(LONGEST);
        self
    }

    /// Lets reviewers edit. `apply` makes the new request from the old one and the whole of the
    /// new arguments.
    ///
    /// If it fails, nothing runs, and the request goes back in the queue with the error as its
    /// [notice](crate::Notice::EditRefused).
    #[must_use]
    pub fn apply_edit<E: fmt::Display>(
        mut self,
        apply: impl Fn(&Req, Value) -> Result<Req, E> + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.gate).apply_edit = Some(Arc::new(move |request, arguments| {
            apply(request, arguments).map_err(|why| why.to_string())
        }));
        self
    }

    /// Marks the response of an edited call, so that the caller learns what really ran. A failure
    /// says so in its message.
    pub fn on_edit<Res, F: Fn(&mut Res, &Edit)>(self, mark: F) -> ApprovalLayer<Req, F> {
        ApprovalLayer {
            gate: self.gate,
            on_edit: mark,
        }
    }
}

impl<S: CloneService, Req, M: Clone> Layer<S> for ApprovalLayer<Req, M> {
    type Service = Approval<S, Req, M>;

    fn layer(&self, inner: S) -> Self::Service {
        Approval::new(inner, self.clone())
    }
}

impl<Req, M: Clone> Clone for ApprovalLayer<Req, M> {
    fn clone(&self) -> Self {
        Self {
            gate: self.gate.clone(),
            on_edit: self.on_edit.clone(),
        }
    }
}

impl<Req, M> fmt::Debug for ApprovalLayer<Req, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApprovalLayer")
            .field("approvals", &self.gate.approvals)
            .field("wait", &self.gate.wait)
            .finish_non_exhaustive()
    }
}
