mod derived;

use std::{fmt, sync::Arc, time::Duration};

use metrics::SharedString;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tower_classify::{Fingerprint, Fingerprinter};

pub use self::derived::{Proof, Topic};
use crate::body::{Digest, Json, StoredAction};

/// An identity field longer than this still counts in the key, but is not kept for operators.
const MAX_SHOWN_FIELD: usize = 4096;

/// What a call means to do, whatever its wording. Calls with the same intent are one action.
///
/// An intent needs an [`identity`](Self::identity) and a scope: [`in_run`](Self::in_run),
/// [`forever`](Self::forever) or [`window`](Self::window). A call whose intent lacks either is
/// refused, so nothing is merged by omission.
///
/// ```
/// # use tower_idempotent::Intent;
/// # let (run, order, cents) = ("run-1", 7, 1000);
/// let intent = Intent::new("issue_refund").in_run(run).identity(&order).must_match(&cents);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Intent {
    // Both are boxed, since each method moves the intent.
    pub(crate) action: Box<StoredAction>,
    pub(crate) naming: Box<Naming>,
}

/// What decides an intent's records, and is not stored in them.
#[derive(Clone, Default)]
pub(crate) struct Naming {
    pub(crate) hash: Fingerprinter,
    pub(crate) scope: Scope,
    pub(crate) sequence: Option<u64>,
    pub(crate) subject: Option<Fingerprint>,
    pub(crate) original: Option<Box<(Intent, Json)>>,
    pub(crate) fault: Option<&'static str>,
    pub(crate) topics: Vec<Topic>,
    /// The same call by other recipes.
    pub(crate) earlier: Vec<(Intent, Proof)>,
    /// The fields whose spelling tells actions apart.
    pub(crate) exact: Vec<String>,
    /// The revision of the list of recipes.
    pub(crate) revision: u64,
    /// For an action that is meant to repeat, whether the caller has gone.
    pub(crate) has_left: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

/// Within what an action is done once.
#[derive(Clone, Copy, Debug, Default)]
pub enum Scope {
    /// A run.
    #[default]
    Run,
    /// All time.
    Forever,
    /// This long after it was done.
    Window(Duration),
}

impl Intent {
    /// Starts an intent to call `tool`: a `&'static str`, a `String` or an `Arc<str>`.
    pub fn new(tool: impl Into<SharedString>) -> Self {
        Self {
            action: Box::new(StoredAction {
                tool: tool.into(),
                ..StoredAction::default()
            }),
            naming: Box::default(),
        }
    }

    /// Makes the action happen once in this run. Beside another scope, the run is only a label.
    pub fn in_run(mut self, run: impl ToString) -> Self {
        self.action.run = Some(run.to_string());
        self
    }

    /// Makes the action happen once ever, in whatever run. Its record never expires.
    pub fn forever(mut self) -> Self {
        self.naming.scope = Scope::Forever;
        self
    }

    /// For callers with no run: the same intent is a duplicate until `window` after it was done.
    /// A doubt outlasts the window.
    pub fn window(mut self, window: Duration) -> Self {
        self.naming.scope = Scope::Window(window);
        self
    }

    /// Names whose action this is. Different callers never share a record.
    ///
    /// Operators see the name, so give an account's id and not its credential.
    pub fn caller(mut self, caller: impl ToString) -> Self {
        self.action.caller = Some(caller.to_string());
        self
    }

    /// Adds a field that tells this action from others, such as an order's id.
    ///
    /// A field that is null, or a tuple or list with a null in it, fails the call. A null inside
    /// an object or struct is data.
    pub fn identity<T: Serialize + ?Sized>(mut self, field: &T) -> Self {
        match (self.naming.hash.add(field).is_ok(), to_raw_value(field)) {
            (true, Ok(json)) if has_null(&json) => self.fail("a null or missing identity field"),
            (true, Ok(json)) if json.get().len() <= MAX_SHOWN_FIELD => {
                self.action.identity.push(json)
            }
            (true, Ok(_)) => self.action.identity.push(RawValue::NULL.to_owned()),
            _ => self.fail("an identity field that cannot be written as JSON"),
        }
        self
    }

    /// Adds a field that a repeat may not change, such as an amount. If it does, the repeat is a
    /// `CONFLICT`. Fields that are in neither this nor the identity are free text.
    pub fn must_match<T: Serialize + ?Sized>(mut self, field: &T) -> Self {
        match Fingerprint::of(&(self.action.matches, field)) {
            Ok(matches) => self.action.matches = Some(Digest(matches.to_u128())),
            Err(_) => self.fail("a field that cannot be written as JSON"),
        }
        self
    }

    /// Tells apart deliberate repeats. The number must come from workflow code, never from a model.
    pub fn sequence(mut self, number: u64) -> Self {
        self.naming.sequence = Some(number);
        self
    }

    /// Narrows [reopening](crate::Ledger::reopened_by): only an action with the same subject
    /// reopens this one.
    pub fn subject<T: Serialize + ?Sized>(mut self, subject: &T) -> Self {
        match Fingerprint::of(subject) {
            Ok(subject) => self.naming.subject = Some(subject),
            Err(_) => self.fail("a subject that cannot be written as JSON"),
        }
        self
    }

    /// Keeps the finished record until [`Ledger::release_run`](crate::Ledger::release_run), as a
    /// saga needs. It has no effect outside a run's scope.
    pub fn held(mut self) -> Self {
        self.action.held = true;
        self
    }

    /// Says that a reviewer made this call out of `original`, by `change`.
    ///
    /// The call is recorded under both intents before it is sent, so a repeat of either finds it
    /// running, in doubt or done. A replay gives the change back as [`Replayed::change`].
    ///
    /// [`Replayed::change`]: crate::Replayed::change
    pub fn edited_from<T: Serialize + ?Sized>(mut self, original: Self, change: &T) -> Self {
        match to_raw_value(change) {
            Ok(change) => self.naming.original = Some(Box::new((original, change))),
            Err(_) => self.fail("an edit that cannot be written as JSON"),
        }
        self
    }

    /// The caller and the run that the action belongs to. `None` if it has no run, or has a
    /// [window](Self::window), which may end before the run does.
    #[doc(hidden)]
    pub fn owner(&self) -> Option<(Option<&str>, &str)> {
        let run = self.action.run.as_deref()?;
        (!matches!(self.naming.scope, Scope::Window(_)))
            .then_some((self.action.caller.as_deref(), run))
    }

    fn fail(&mut self, fault: &'static str) {
        self.naming.fault.get_or_insert(fault);
    }

    /// What keeps this intent from naming one action.
    pub(crate) fn fault(&self) -> Option<&'static str> {
        let has_run = self.action.run.as_ref().is_some_and(|run| !run.is_empty());
        self.naming.fault.or(match self.naming.scope {
            _ if self.action.identity.is_empty() => Some("no identity"),
            Scope::Run if !has_run => Some("no run id, and is not `forever` or in a window"),
            Scope::Window(window) if window.as_millis() == 0 => Some("an empty window"),
            _ => None,
        })
    }
}

/// Whether the field is null, or is a list with a null in it.
fn has_null(field: &RawValue) -> bool {
    let is_null = |json: &RawValue| json.get() == "null";
    is_null(field)
        || field.get().starts_with('[')
            && serde_json::from_str::<Vec<&RawValue>>(field.get())
                .is_ok_and(|parts| parts.into_iter().any(is_null))
}

// The fields are arguments, which must stay out of logs.
impl fmt::Debug for Intent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Intent")
            .field("tool", &self.action.tool)
            .field("run", &self.action.run)
            .field("scope", &self.naming.scope)
            .finish_non_exhaustive()
    }
}
