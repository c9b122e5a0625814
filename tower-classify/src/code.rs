use std::fmt;

use crate::{Class, Route};

/// Declares each code once, with everything that follows from it.
macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $class:ident, $route:ident, $advice:expr;)*) => {
        /// The stable name of a kind of failure, for programs and metric labels.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Code {
            $($(#[$doc])* $variant,)*
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name on the wire, such as `RATE_LIMITED`.
            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The code that [`as_str`](Self::as_str) gives this name.
            #[doc(hidden)]
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The class that a new failure with this code has.
            pub const fn class(self) -> Class {
                match self { $(Self::$variant => Class::$class,)* }
            }

            pub(crate) const fn route(self) -> Route {
                match self { $(Self::$variant => Route::$route,)* }
            }

            pub(crate) const fn advice(self) -> &'static str {
                match self { $(Self::$variant => $advice,)* }
            }
        }
    };
}

/// It must hold for any tool, whether or not a repeat or a look-up can end the doubt.
const IN_DOUBT: &str = "It may still have taken effect, so do not try it in another form. \
    Find out with a tool that reads, if one can show it, or else tell the user.";

codes! {
    /// The time ran out. `Retryable` if the request was never sent.
    Timeout = "TIMEOUT", Ambiguous, StatusCheck, IN_DOUBT;
    /// The call was cancelled after it had started.
    Cancelled = "CANCELLED", Ambiguous, StatusCheck, IN_DOUBT;
    /// The service failed in a way that does not tell whether the effect happened.
    Failed = "FAILED", Ambiguous, StatusCheck, IN_DOUBT;
    /// The service answered with something other than a valid result.
    InvalidResult = "INVALID_RESULT", Ambiguous, StatusCheck, IN_DOUBT;
    /// The tool itself reported an error, and the message is its own.
    ToolError = "TOOL_ERROR", Ambiguous, StatusCheck, IN_DOUBT;

    /// The service did not take the request.
    Unavailable = "UNAVAILABLE", Retryable, Runtime,
        "Nothing was changed. Send the same call again later.";
    /// The service asked for fewer requests.
    RateLimited = "RATE_LIMITED", Retryable, Runtime,
        "Nothing was changed. Send the same call again later.";
    /// The state store is down or full, so nothing ran.
    StoreUnavailable = "STORE_UNAVAILABLE", Retryable, Runtime,
        "This call was not sent. Send the same call again later.";

    /// The service refused the request for good.
    Rejected = "REJECTED", Fatal, Model,
        "Nothing was changed, and the same call will fail again. Change it or take another way.";
    /// The arguments are not valid.
    InvalidArguments = "INVALID_ARGUMENTS", Fatal, Model,
        "Nothing was changed. Correct the arguments and call again.";
    /// The request is past a size limit.
    TooLarge = "TOO_LARGE", Fatal, Model,
        "Nothing was changed. Send less in one call.";
    /// There is no tool of that name.
    UnknownTool = "UNKNOWN_TOOL", Fatal, Model,
        "Call one of the tools that you were given.";
    /// What the request names does not exist.
    NotFound = "NOT_FOUND", Fatal, Model,
        "Nothing was changed. Check the identifiers in the call.";
    /// The credentials are missing, wrong or expired.
    Unauthorized = "UNAUTHORIZED", Fatal, Person,
        "A person must renew the credentials. Do not retry; tell the user.";
    /// The credentials do not allow the request.
    Forbidden = "FORBIDDEN", Fatal, Person,
        "A person must grant access. Do not retry; tell the user.";
    /// The credit or quota is spent.
    QuotaExhausted = "QUOTA_EXHAUSTED", Fatal, Person,
        "A person must raise the limit or add credit. Do not retry; tell the user.";

    /// The circuit breaker is open.
    CircuitOpen = "CIRCUIT_OPEN", Retryable, Runtime,
        "This call was not sent. Take another way, or send it again later.";
    /// The same action is running, or has only just lost its answer.
    InProgress = "IN_PROGRESS", Ambiguous, StatusCheck, IN_DOUBT;
    /// The same action was sent earlier, and nobody knows what became of it.
    OutcomeUnknown = "OUTCOME_UNKNOWN", Ambiguous, Person,
        "Do not try this action again. Tell the user that a person must find out whether it happened.";
    /// The action is done, but its result was too large to keep or cannot be read.
    ResultUnavailable = "RESULT_UNAVAILABLE", Ambiguous, StatusCheck,
        "Count it as done, and do not repeat it. If you need its result, use a tool that reads, or ask the user.";
    /// The same action was already asked for with other values.
    Conflict = "CONFLICT", Fatal, Model,
        "This call was not sent, and cannot change the earlier action. Tell the user if that one was wrong.";
    /// A person refused the action.
    Denied = "DENIED", Fatal, Model,
        "Do not ask again. Tell the user, or take another way.";
    /// A person has yet to decide.
    ApprovalPending = "APPROVAL_PENDING", Retryable, Person,
        "This call was not sent. Tell the user that it awaits approval. Once that is decided, send the same call again, unchanged.";
    /// No decision could be had: the request expired, or the approver failed.
    ApprovalUnavailable = "APPROVAL_UNAVAILABLE", Retryable, Person,
        "This call was not sent, and nobody refused it. If the user still wants it, send the same call again.";
    /// The tool needs input from the user before it can go on.
    InputRequired = "INPUT_REQUIRED", Retryable, Person,
        "It cannot go on without the user. Tell them what it needs.";
    /// The call repeats earlier ones that made no progress.
    LoopDetected = "LOOP_DETECTED", Fatal, Model,
        "Use the result that you have, take another way, or ask the user.";
    /// The run is over.
    RunStopped = "RUN_STOPPED", Fatal, Person,
        "Make no more calls. Tell the user what was done and what was not.";
    /// The run has spent a budget of steps, time, tokens or cost.
    BudgetExceeded = "BUDGET_EXCEEDED", Fatal, Person,
        "Do not call again. Tell the user what was done and what was not.";
}

impl Code {
    /// Whether one of these layers declined to send the call.
    ///
    /// A refusal says nothing about the service's health, so it is never retried and never counts
    /// against a breaker.
    pub const fn is_refusal(self) -> bool {
        matches!(
            self,
            Self::CircuitOpen
                | Self::InProgress
                | Self::OutcomeUnknown
                | Self::ResultUnavailable
                | Self::Conflict
                | Self::Denied
                | Self::ApprovalPending
                | Self::ApprovalUnavailable
                | Self::InputRequired
                | Self::LoopDetected
                | Self::RunStopped
                | Self::BudgetExceeded
        )
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
