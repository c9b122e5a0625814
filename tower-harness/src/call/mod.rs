//! A call as a model makes it, as the layers pass it on, and as it is answered.

mod host;
mod invocation;
mod output;
mod result;

use std::{
    any::Any,
    fmt,
    sync::{Arc, atomic::AtomicBool},
};

use futures_util::future::BoxFuture;
use serde_json::Value;
use tower_approval::{Answer, Request};
use tower_classify::Fingerprint;

pub(crate) use self::invocation::Parts;
pub use self::{
    host::{Host, LateResult},
    invocation::Invocation,
    output::ToolOutput,
    result::ToolResult,
};
use crate::Failure;

pub(crate) type CallResult = Result<ToolOutput, Failure>;
pub(crate) type CallFuture = BoxFuture<'static, CallResult>;

/// A model's request to use a tool.
#[derive(Clone)]
#[must_use]
pub struct ToolCall {
    pub(crate) name: String,
    pub(crate) arguments: Arguments,
    pub(crate) run: Option<String>,
    pub(crate) context: CallContext,
}

/// What goes with a call unchanged, all the way to its tool.
#[derive(Clone, Default)]
pub(crate) struct CallContext {
    pub(crate) id: Option<String>,
    pub(crate) caller: Option<String>,
    pub(crate) sequence: Option<u64>,
    /// Stands for the name of its turn, if that has one.
    pub(crate) turn: Option<u64>,
    /// Set by a gateway, where a new name or idle time takes the place of `Run::user_input`.
    pub(crate) may_begin_turn: bool,
    pub(crate) attachment: Option<Arc<dyn Any + Send + Sync>>,
    /// Whether the downstream may go by the attachment. Most of a gateway's only lead to the client.
    pub(crate) needs_attachment: bool,
    pub(crate) approver: Option<Arc<Approver>>,
    /// Set if a request for approval is answered as pending at once.
    pub(crate) does_not_wait: bool,
    /// Set if the call goes no further than the gate.
    pub(crate) only_asks: bool,
    pub(crate) host: Option<Arc<dyn Host>>,
    /// Says when the caller no longer waits for an approval.
    pub(crate) is_withdrawn: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
    /// Ends when the caller has left and nothing of its write has been sent.
    pub(crate) withdrawal: Option<Arc<Withdrawal>>,
    /// Is set if the call needs a person's approval, for a recording.
    pub(crate) was_gated: Option<Arc<AtomicBool>>,
    /// In a durable run, which of its calls this is.
    pub(crate) step: Option<u64>,
    /// For a rollback's undo, the intent that it has in place of its tool's.
    pub(crate) undo: Option<Arc<tower_idempotent::Intent>>,
}

type Withdrawal = dyn Fn() -> BoxFuture<'static, Failure> + Send + Sync;
type Approver = dyn Fn(Request) -> BoxFuture<'static, Result<Answer, Failure>> + Send + Sync;

#[derive(Clone)]
pub(crate) enum Arguments {
    Parsed(Value),
    /// Parsed by the harness, under the policy's limits.
    Text(String),
    /// Why the call must not run, however complete it looks.
    Unusable(String),
}

impl ToolCall {
    /// A call with arguments that are already parsed.
    pub fn new(name: impl Into<String>, arguments: Value) -> Self {
        Self::with_arguments(name.into(), Arguments::Parsed(arguments))
    }

    /// A call with arguments as the model wrote them. Text that is not whole JSON fails the call,
    /// and empty text means `{}`.
    pub fn from_text(name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self::with_arguments(name.into(), Arguments::Text(arguments.into()))
    }

    /// A call that must be answered but not run, such as one from a reply that was cut off.
    pub fn unusable(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::with_arguments(name.into(), Arguments::Unusable(reason.into()))
    }

    fn with_arguments(name: String, arguments: Arguments) -> Self {
        Self {
            name,
            arguments,
            run: None,
            context: CallContext::default(),
        }
    }

    /// Sets the model's id for the call, which its result repeats.
    ///
    /// It plays no part in finding duplicates: a model's retry has a new id, and ids recur.
    pub fn with_id(mut self, id: impl Into<String>) -> Self {
        self.context.id = Some(id.into());
        self
    }

    /// Names the run that the call belongs to.
    ///
    /// A call without one has no run budget, and its duplicates are suppressed for the policy's
    /// [`window`](crate::policy::RunPolicy::window).
    pub fn in_run(mut self, run: impl Into<String>) -> Self {
        self.run = Some(run.into());
        self
    }

    /// Names the turn of its run that the call belongs to. A new name begins a turn, as
    /// [`Run::user_input`](crate::Run::user_input) does.
    pub fn in_turn(mut self, turn: &str) -> Self {
        self.context.turn = Fingerprint::of(&turn).ok().map(|name| name.to_u64());
        self.context.may_begin_turn = true;
        self
    }

    /// If the call needs a person, it gets `APPROVAL_PENDING` at once, whatever the policy's
    /// [`wait`](crate::policy::ApprovalPolicy::wait).
    pub fn without_waiting(mut self) -> Self {
        self.context.does_not_wait = true;
        self
    }

    /// Names whose call it is. Callers share no record, approval, cached result or budget.
    /// An empty name is the same as none.
    pub fn by_caller(mut self, caller: impl Into<String>) -> Self {
        self.context.caller = Some(caller.into()).filter(|name| !name.is_empty());
        self
    }

    /// Tells apart writes that are meant to be alike, such as the instalments of a loop.
    ///
    /// The number must come from your code and never from the model.
    pub fn with_sequence(mut self, sequence: u64) -> Self {
        self.context.sequence = Some(sequence);
        self
    }

    /// Hands the tool a value that the model cannot see or set, such as a user's credentials.
    /// It is never stored, logged or fingerprinted.
    ///
    /// If the call ends in doubt, only a call that also has an attachment resends it, or believes a
    /// status check's "not applied".
    pub fn with_attachment(mut self, attachment: impl Any + Send + Sync) -> Self {
        self.context.needs_attachment = true;
        self.context.attachment = Some(Arc::new(attachment));
        self
    }

    /// Asks about a `Confirm` through your own channel to the user, as well as in the queue.
    /// A `Review` always goes to the queue alone.
    pub fn confirm_with<F, Fut>(mut self, approver: F) -> Self
    where
        F: Fn(Request) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Answer, Failure>> + Send + 'static,
    {
        self.context.approver = Some(Arc::new(move |request| Box::pin(approver(request))));
        self
    }

    /// The name of the tool.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The model's id for the call.
    pub fn id(&self) -> Option<&str> {
        self.context.id.as_deref()
    }

    /// The arguments as JSON text, or `None` if the call is [unusable](Self::unusable).
    pub fn arguments_text(&self) -> Option<String> {
        match &self.arguments {
            Arguments::Parsed(value) => Some(value.to_string()),
            Arguments::Text(text) => Some(text.clone()),
            Arguments::Unusable(_) => None,
        }
    }
}

impl fmt::Debug for ToolCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolCall")
            .field("name", &self.name)
            .field("id", &self.context.id)
            .field("run", &self.run)
            .finish_non_exhaustive()
    }
}
