mod source;

use std::{borrow::Cow, error::Error, fmt, sync::Arc, time::Duration};

use crate::{Class, Code, Route, origin::Origin};

/// Any error, as tower passes it on.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// The error of every layer: what went wrong, whether the effect happened, and what to do next.
///
/// `Display` gives the code, the message and the advice, and is meant for a model to read. The
/// original error, which may hold anything, is only reachable as the [`source`](Error::source).
///
/// ```
/// use std::time::Duration;
/// use tower_classify::{BoxError, Class, Failure};
///
/// let failure = Failure::retryable("busy").with_retry_after(Duration::from_secs(2));
///
/// let erased: BoxError = failure.into();
/// let failure = Failure::from_error(erased);
/// assert_eq!(failure.class(), Class::Retryable);
/// assert_eq!(failure.retry_after(), Some(Duration::from_secs(2)));
/// ```
#[derive(Clone)]
pub struct Failure(Box<Inner>);

// Boxed, so that a `Result` with a `Failure` is no larger than its success.
#[derive(Clone, Debug)]
struct Inner {
    code: Code,
    class: Class,
    message: Cow<'static, str>,
    next_step: Option<Cow<'static, str>>,
    hint: Option<Cow<'static, str>>,
    retry_after: Option<Duration>,
    request_id: Option<Box<str>>,
    retries_allowed: bool,
    retries_invited: bool,
    /// Whether the class was read off the source alone, and nobody has changed it since.
    unclassified: bool,
    origin: Origin,
    never_sent: bool,
    stopped_by_caller: bool,
    /// The step of a durable run that it came from.
    step: Option<u128>,
    source: Option<Arc<BoxError>>,
}

impl Failure {
    /// A failure with this code and the code's [class](Code::class).
    pub fn new(code: Code, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Inner {
            code,
            class: code.class(),
            message: message.into(),
            next_step: None,
            hint: None,
            retry_after: None,
            request_id: None,
            retries_allowed: true,
            retries_invited: false,
            unclassified: false,
            origin: Origin::Own,
            never_sent: false,
            stopped_by_caller: false,
            step: None,
            source: None,
        }))
    }

    /// Nothing happened, and the same call may work later.
    pub fn retryable(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Code::Unavailable, message)
    }

    /// Nothing happened, and the same call will fail again.
    pub fn fatal(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Code::Rejected, message)
    }

    /// The effect may have happened.
    pub fn ambiguous(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Code::Failed, message)
    }

    /// Sets the class, where it is better known than the code implies.
    #[must_use]
    pub fn with_class(mut self, class: Class) -> Self {
        self.0.next_step.take_if(|_| class != self.0.class);
        self.0.class = class;
        self.0.unclassified = false;
        self
    }

    /// Sets the least time to wait before another attempt.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    /// Replaces the code's [advice](Self::advice), where that cannot work or more is known.
    ///
    /// Say whether anything has happened, and then what to do. A later change of class drops it.
    #[must_use]
    pub fn with_next_step(mut self, step: impl Into<Cow<'static, str>>) -> Self {
        self.0.next_step = Some(step.into());
        self
    }

    /// Adds a sentence for the model, which follows the advice. The message stays whole.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<Cow<'static, str>>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Replaces the message, and keeps all else.
    #[must_use]
    pub fn with_message(mut self, message: impl Into<Cow<'static, str>>) -> Self {
        self.0.message = message.into();
        self
    }

    /// Keeps the original error as the [`source`](Error::source).
    #[must_use]
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(Arc::new(source.into()));
        self
    }

    /// Says which step of a durable run it came from, since two may fail in the same words.
    #[doc(hidden)]
    #[must_use]
    pub fn at_step(mut self, step: u128) -> Self {
        self.0.step = Some(step);
        self
    }

    /// What [`at_step`](Self::at_step) has set.
    #[doc(hidden)]
    pub fn step(&self) -> Option<u128> {
        self.0.step
    }

    /// Names the request for approval that the call waits on.
    #[must_use]
    pub fn with_request_id(mut self, id: impl Into<Box<str>>) -> Self {
        self.0.request_id = Some(id.into());
        self
    }

    /// The id of the request that an `APPROVAL_PENDING` waits on. Once that request is decided, make
    /// the same call again.
    pub fn request_id(&self) -> Option<&str> {
        self.0.request_id.as_deref()
    }

    /// Whether the call only awaits a person, so that the same call can go on later.
    pub fn awaits_person(&self) -> bool {
        matches!(self.0.code, Code::ApprovalPending | Code::InputRequired)
    }

    /// Tells the retry layers above to make no further attempt: one has already done its part, or
    /// the server asked for none.
    #[must_use]
    pub fn without_retries(mut self) -> Self {
        self.0.retries_allowed = false;
        self
    }

    /// Makes the failure ambiguous, because something before it had an effect or may have had one.
    ///
    /// ```
    /// # use tower_classify::{Class, Failure};
    /// # fn charge_card() -> Result<(), Failure> { Ok(()) }
    /// # fn send_receipt() -> Result<(), Failure> { Err(Failure::retryable("mail is down")) }
    /// fn checkout() -> Result<(), Failure> {
    ///     charge_card()?;
    ///     send_receipt().map_err(Failure::after_effect)
    /// }
    /// assert_eq!(checkout().unwrap_err().class(), Class::Ambiguous);
    /// ```
    #[must_use]
    pub fn after_effect(self) -> Self {
        self.with_class(Class::Ambiguous)
    }

    /// Says that the call never reached the service, as when a layer sheds it. It then leaves no
    /// doubt, and no breaker counts it.
    #[must_use]
    pub fn never_sent(mut self) -> Self {
        self.0.never_sent = true;
        match self.passed_on() {
            failure if failure.class() == Class::Ambiguous => failure.with_class(Class::Retryable),
            failure => failure,
        }
    }

    /// Says that the call failed because its caller stopped it. No breaker counts it.
    #[doc(hidden)]
    #[must_use]
    pub fn stopped_by_caller(mut self) -> Self {
        self.0.stopped_by_caller = true;
        self
    }

    /// Whether [`never_sent`](Self::never_sent) was said of it.
    #[doc(hidden)]
    pub fn was_never_sent(&self) -> bool {
        self.0.never_sent
    }

    /// Whether the effect happened.
    pub fn class(&self) -> Class {
        self.0.class
    }

    /// The stable name of what went wrong.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// What went wrong, in words.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What [`with_next_step`](Self::with_next_step) has put in place of the advice.
    pub fn next_step(&self) -> Option<&str> {
        self.0.next_step.as_deref()
    }

    /// The sentence that [`with_hint`](Self::with_hint) added.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The least time to wait before another attempt, if one was given.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Who can fix it.
    pub fn route(&self) -> Route {
        self.guide().route()
    }

    /// What a model should do next, going by the code and the class.
    pub fn advice(&self) -> &'static str {
        self.guide().advice()
    }

    /// Whether a retry layer may act on the class at all.
    ///
    /// It may not for a [refusal](Code::is_refusal), an error that a tool reported, a doubt
    /// whose code says that the call would fail again, or after
    /// [`without_retries`](Self::without_retries).
    pub fn allows_retries(&self) -> bool {
        let hopeless = self.0.class == Class::Ambiguous && self.is_callers_fault();
        self.0.retries_allowed && !hopeless && (self.0.retries_invited || !self.is_deliberate())
    }

    /// Whether the failure is a sign of an unhealthy service, as a breaker counts them.
    pub fn is_outage(&self) -> bool {
        let had_no_chance = self.0.never_sent || self.0.stopped_by_caller;
        !(self.is_callers_fault() || self.is_deliberate() || had_no_chance)
    }

    /// Doubt about the effect does not make an outage of a 404.
    fn is_callers_fault(&self) -> bool {
        match self.0.class {
            Class::Ambiguous => self.0.code.class() == Class::Fatal,
            class => class == Class::Fatal,
        }
    }

    fn is_deliberate(&self) -> bool {
        self.0.code.is_refusal() || self.0.code == Code::ToolError
    }

    /// The code whose route and advice apply. Where the class has changed, the code's own advice
    /// would be wrong: "nothing was changed" must never be said of a call in doubt.
    pub(crate) fn guide(&self) -> Code {
        match self.0.class {
            class if class == self.0.code.class() => self.0.code,
            Class::Retryable => Code::Unavailable,
            Class::Fatal => Code::Rejected,
            Class::Ambiguous => Code::Failed,
        }
    }
}

impl Failure {
    pub(crate) fn origin(&self) -> Origin {
        self.0.origin
    }

    /// Takes on the doubt of `other`, and its ban on retries.
    pub(crate) fn with_caution_of(mut self, other: &Self) -> Self {
        if other.class() == Class::Ambiguous {
            self = self.after_effect();
        }
        if !other.allows_retries() {
            self = self.without_retries();
        }
        self
    }

    pub(crate) fn with_origin(mut self, origin: Origin) -> Self {
        self.0.origin = origin;
        self
    }
}

#[cfg(feature = "http")]
impl Failure {
    /// Allows retries although the code is a refusal, because it is a server's and it expects them.
    pub(crate) fn inviting_retries(mut self) -> Self {
        self.0.retries_invited = true;
        self
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.message();
        let stop = if message.ends_with(['.', '!', '?', '\n']) {
            ""
        } else {
            "."
        };
        let step = self.next_step().unwrap_or(self.advice());
        write!(f, "{}: {message}{stop} {step}", self.code())?;
        if let (Some(wait), Class::Retryable) = (self.retry_after(), self.class()) {
            write!(f, " Wait at least {} s.", wait.as_secs_f64().ceil())?;
        }
        self.hint().map_or(Ok(()), |hint| write!(f, " {hint}"))
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failure")
            .field("code", &self.0.code)
            .field("class", &self.0.class)
            .field("message", &self.0.message)
            .field("retry_after", &self.0.retry_after)
            .field("source", &self.0.source)
            .finish_non_exhaustive()
    }
}
