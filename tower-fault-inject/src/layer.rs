use std::{fmt, sync::Arc};

use tower_classify::ToolName;
use tower_layer::Layer;

use crate::{Fault, Faulty, Plan};

type Choose<Req, Res> = dyn Fn(&Req) -> Option<Fault<Req, Res>> + Send + Sync;

/// Makes calls go wrong. It stands for the network, so it belongs just above the fake downstream.
pub struct FaultLayer<Req, Res> {
    choose: Arc<Choose<Req, Res>>,
    tool: ToolName,
}

impl<Req, Res> FaultLayer<Req, Res> {
    /// Draws from `plan` for each call, in the order in which the calls are made.
    pub fn new(plan: Plan<Fault<Req, Res>>) -> Self
    where
        Req: 'static,
        Res: 'static,
    {
        Self::from_fn(move |_| plan.draw().cloned())
    }

    /// Lets `choose` decide from the request: to spare some requests, or to give each a
    /// [position](Plan::at) that does not depend on how tasks are scheduled.
    pub fn from_fn(
        choose: impl Fn(&Req) -> Option<Fault<Req, Res>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            choose: Arc::new(choose),
            tool: ToolName::default(),
        }
    }

    /// Sets the `tool` label of the metrics.
    #[must_use]
    pub fn named(mut self, tool: impl Into<ToolName>) -> Self {
        self.tool = tool.into();
        self
    }

    pub(crate) fn fault_for(&self, request: &Req) -> Option<Fault<Req, Res>> {
        let fault = (self.choose)(request)?;
        let (tool, name) = (self.tool.label(), fault.name());
        tracing::debug!(tool = %self.tool, fault = name, "injecting a fault");
        metrics::counter!("tool_faults_injected_total", "tool" => tool, "fault" => name)
            .increment(1);
        Some(fault)
    }
}

impl<S, Req, Res> Layer<S> for FaultLayer<Req, Res> {
    type Service = Faulty<S, Req, Res>;

    fn layer(&self, inner: S) -> Self::Service {
        Faulty::new(inner, self.clone())
    }
}

impl<Req, Res> Clone for FaultLayer<Req, Res> {
    fn clone(&self) -> Self {
        Self {
            choose: self.choose.clone(),
            tool: self.tool.clone(),
        }
    }
}

impl<Req, Res> fmt::Debug for FaultLayer<Req, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FaultLayer")
            .field("tool", &self.tool)
            .finish_non_exhaustive()
    }
}
