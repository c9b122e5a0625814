use std::{any::Any, fmt, sync::Arc};

use serde_json::Value;
use tower_idempotent::DownstreamKey;

use crate::{call::CallContext, policy::Risk, run::RunState};

/// A call as its tool gets it: parsed, valid and approved. Clones are cheap.
#[derive(Clone)]
pub struct Invocation {
    pub(crate) parts: Arc<Parts>,
    // Apart from the rest, so that setting it copies nothing.
    pub(crate) key: Option<DownstreamKey>,
    /// Set above the gate of a tool that has rules.
    pub(crate) risk: Option<Risk>,
}

#[derive(Clone)]
pub(crate) struct Parts {
    pub(crate) name: Arc<str>,
    pub(crate) arguments: Value,
    pub(crate) run: Option<Arc<RunState>>,
    pub(crate) context: CallContext,
}

impl Invocation {
    pub(crate) fn new(parts: Parts) -> Self {
        Self {
            parts: Arc::new(parts),
            key: None,
            risk: None,
        }
    }

    /// The name of the tool.
    pub fn name(&self) -> &str {
        &self.parts.name
    }

    /// The arguments: an object, with the policy's `key_argument` filled in.
    pub fn arguments(&self) -> &Value {
        &self.parts.arguments
    }

    /// The model's id for the call.
    pub fn id(&self) -> Option<&str> {
        self.parts.context.id.as_deref()
    }

    /// The id of the run.
    pub fn run(&self) -> Option<&str> {
        self.parts.run.as_deref().map(|run| run.id.as_str())
    }

    /// Whose call it is.
    pub fn caller(&self) -> Option<&str> {
        match &self.parts.run {
            Some(run) => run.caller.as_deref(),
            None => self.parts.context.caller.as_deref(),
        }
    }

    /// The call's [attachment](crate::ToolCall::with_attachment), if it is a `T`.
    pub fn attachment<T: Any>(&self) -> Option<&T> {
        self.parts.context.attachment.as_deref()?.downcast_ref()
    }

    /// A value that changes with each named turn, and is the same in every process that is given the
    /// name. `None` before the first turn, and in one that began with idle time.
    pub(crate) fn named_turn(&self) -> Option<u64> {
        self.parts.context.turn
    }

    /// Whether the call belongs to a durable run.
    pub(crate) fn is_step(&self) -> bool {
        self.parts.context.step.is_some()
    }

    pub(crate) fn parts_mut(&mut self) -> &mut Parts {
        Arc::make_mut(&mut self.parts)
    }

    /// The same call with other arguments.
    pub(crate) fn with_arguments(&self, arguments: Value) -> Self {
        let Parts {
            name, run, context, ..
        } = &*self.parts;
        let parts = Parts {
            name: name.clone(),
            arguments,
            run: run.clone(),
            context: context.clone(),
        };
        Self {
            parts: Arc::new(parts),
            key: self.key,
            risk: self.risk,
        }
    }
}

impl fmt::Debug for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invocation")
            .field("name", &self.name())
            .field("id", &self.id())
            .field("run", &self.run())
            .finish_non_exhaustive()
    }
}
