use std::{fmt, sync::Arc};

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;
use tower_classify::{Code, Failure, Fingerprint};

use crate::{Answer, Request, Risk};

/// What a call would do, as a person will be asked about it.
///
/// An approval is bound to the tool, risk, run, caller and arguments. For [`Risk::Auto`] every
/// method here does nothing, so such a call is never serialized or hashed.
#[must_use]
pub struct Action(pub(crate) Option<Box<Gated>>);

pub(crate) struct Gated {
    pub(crate) draft: Draft,
    pub(crate) hooks: Hooks,
}

/// What the user's closure has said about a call, not yet checked.
pub(crate) struct Draft {
    pub(crate) tool: String,
    pub(crate) risk: Risk,
    pub(crate) run: Option<String>,
    pub(crate) caller: Option<String>,
    pub(crate) summary: Option<String>,
    pub(crate) arguments: Option<(Value, Fingerprint)>,
    pub(crate) free_text: Vec<String>,
    pub(crate) bindings: Vec<Fingerprint>,
    pub(crate) sameness: Option<Sameness>,
    pub(crate) identity: Option<Fingerprint>,
    pub(crate) schema: Option<Arc<str>>,
    pub(crate) safe_to_repeat: bool,
    pub(crate) fault: Option<Failure>,
}

/// Which other calls are this one, where more is known than their JSON.
pub(crate) struct Sameness {
    pub(crate) same: Fingerprint,
    pub(crate) alike: Vec<Fingerprint>,
}

pub(crate) type Approver =
    Box<dyn FnOnce(Request) -> BoxFuture<'static, Result<Answer, Failure>> + Send>;

#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) approver: Option<Approver>,
    pub(crate) is_withdrawn: Option<Box<dyn Fn() -> bool + Send>>,
    pub(crate) while_waiting: Option<Box<dyn FnMut() -> Box<dyn Send> + Send>>,
}

impl Action {
    /// A call to `tool`. Unless it is `Auto`, it needs its [`arguments`](Self::arguments).
    pub fn new(tool: impl AsRef<str>, risk: Risk) -> Self {
        Self((risk != Risk::Auto).then(|| {
            let draft = Draft {
                tool: tool.as_ref().to_owned(),
                risk,
                run: None,
                caller: None,
                summary: None,
                arguments: None,
                free_text: Vec::new(),
                bindings: Vec::new(),
                sameness: None,
                identity: None,
                schema: None,
                safe_to_repeat: false,
                fault: None,
            };
            let hooks = Hooks::default();
            Box::new(Gated { draft, hooks })
        }))
    }

    /// Names the run. Without one, a caller's calls share their requests, and a denial is
    /// remembered only for a [window](crate::Approvals::window_without_run).
    pub fn in_run(self, run: impl fmt::Display) -> Self {
        self.with(|gated| gated.draft.run = Some(run.to_string()))
    }

    /// Names who is calling. One caller's approval is of no use to another.
    pub fn caller(self, caller: impl fmt::Display) -> Self {
        self.with(|gated| gated.draft.caller = Some(caller.to_string()))
    }

    /// Sets what is shown and approved: everything that decides the call's effect.
    ///
    /// More than 1 MiB of JSON, or nesting deeper than 100, fails the call with `TOO_LARGE`.
    pub fn arguments(self, arguments: &(impl Serialize + ?Sized)) -> Self {
        self.with(|Gated { draft, .. }| match to_json(arguments) {
            Ok(arguments) => draft.arguments = Some(arguments),
            Err(fault) => draft.fault = Some(fault),
        })
    }

    /// Names the top-level arguments that a model may reword without meaning another action.
    ///
    /// A denial holds whatever they say. An approval is still for the exact words that were shown:
    /// with [`apply_edit`](crate::ApprovalLayer::apply_edit), a rewording shares the open request and
    /// runs in those words, and without, it is asked about separately.
    pub fn free_text(self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let names = names.into_iter().map(|name| name.as_ref().to_owned());
        self.with(|gated| gated.draft.free_text.extend(names))
    }

    /// Sets the line that a person confirms, of at most 500 characters. The default is the
    /// arguments, with the longest last if they do not fit.
    pub fn summary(self, summary: impl fmt::Display) -> Self {
        self.with(|gated| gated.draft.summary = Some(summary.to_string()))
    }

    /// Tells this action from others with the same arguments, by something that is not shown, such
    /// as a workflow's step number.
    pub fn bound_to(self, value: &(impl Serialize + ?Sized)) -> Self {
        self.with(|Gated { draft, .. }| match Fingerprint::of(value) {
            Ok(binding) => draft.bindings.push(binding),
            Err(error) => draft.fault = Some(error.into()),
        })
    }

    /// Says which calls are this one. Those with the `same` fingerprint share a request. A denial also
    /// covers those that have the first of `alike` among theirs.
    #[doc(hidden)]
    pub fn compared_by(self, same: Fingerprint, alike: Vec<Fingerprint>) -> Self {
        self.with(|gated| gated.draft.sameness = Some(Sameness { same, alike }))
    }

    /// Says which requests, in any run, a reviewer is shown as [related](crate::Approvals::related).
    /// The default is those with the same arguments, apart from free text.
    #[doc(hidden)]
    pub fn identified_by(self, identity: Fingerprint) -> Self {
        self.with(|gated| gated.draft.identity = Some(identity))
    }

    /// Stores the arguments' JSON Schema with the request, as text. The review page shows its
    /// descriptions, and [`validate_edits`](crate::Approvals::validate_edits) can read it in any process.
    pub fn schema(self, json: impl Into<Arc<str>>) -> Self {
        self.with(|gated| gated.draft.schema = Some(json.into()))
    }

    /// Declares that a repeat does no harm, as with a read.
    ///
    /// After a call of unknown outcome, a person is then asked again at once, and
    /// [warned](crate::Notice::EarlierCallInDoubt). Otherwise repeats first get `IN_PROGRESS` for five
    /// minutes. Between a ledger's layers this changes nothing, since the gate asks the ledger.
    pub fn safe_to_repeat(self) -> Self {
        self.with(|gated| gated.draft.safe_to_repeat = true)
    }

    /// Asks about a `Confirm` through the caller's own channel, as well as in the queue.
    /// A `Review` never uses it. The person gets at least five minutes to answer, however short the
    /// layer's [`wait`](crate::ApprovalLayer::wait) is, unless the call's deadline comes first.
    ///
    /// Of the calls for one action in one process, one asks at a time. A failure with `INPUT_REQUIRED`
    /// reaches the caller unchanged, and the repeat is asked about under the same
    /// [id](Request::id). Any other failure becomes `APPROVAL_UNAVAILABLE`.
    pub fn confirm_with<F, Fut>(self, approver: F) -> Self
    where
        F: FnOnce(Request) -> Fut + Send + 'static,
        Fut: Future<Output = Result<Answer, Failure>> + Send + 'static,
    {
        self.with(|gated| {
            if gated.draft.risk == Risk::Confirm {
                gated.hooks.approver = Some(Box::new(|request| Box::pin(approver(request))));
            }
        })
    }

    /// Calls `begin` when the call has to wait for a person, and drops its value when the wait ends
    /// in any way. A run's clock can be stopped like this.
    pub fn while_waiting<G: Send + 'static>(
        self,
        mut begin: impl FnMut() -> G + Send + 'static,
    ) -> Self {
        self.with(|gated| gated.hooks.while_waiting = Some(Box::new(move || Box::new(begin()))))
    }

    /// Ends the wait for a person within a second of `is_withdrawn` saying so, as if its time had
    /// run out. This is for a caller that has gone, but whose future cannot be dropped.
    pub fn wait_until(self, is_withdrawn: impl Fn() -> bool + Send + 'static) -> Self {
        self.with(|gated| gated.hooks.is_withdrawn = Some(Box::new(is_withdrawn)))
    }

    fn with(mut self, change: impl FnOnce(&mut Gated)) -> Self {
        if let Some(gated) = &mut self.0 {
            change(gated);
        }
        self
    }
}

fn to_json(arguments: &(impl Serialize + ?Sized)) -> Result<(Value, Fingerprint), Failure> {
    // Of the original, since JSON writes NaN, infinity and `None` alike.
    let exact = Fingerprint::of(arguments)?;
    let json = serde_json::to_value(arguments).map_err(|error| {
        Failure::new(Code::InvalidArguments, "the arguments have no JSON form").with_source(error)
    })?;
    Ok((json, exact))
}

impl fmt::Debug for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut action = f.debug_struct("Action");
        match &self.0 {
            Some(gated) => action
                .field("tool", &gated.draft.tool)
                .field("risk", &gated.draft.risk),
            None => action.field("risk", &Risk::Auto),
        }
        .finish_non_exhaustive()
    }
}
