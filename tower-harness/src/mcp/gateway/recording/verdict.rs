use crate::{Code, call::CallResult};

/// What the layers did with a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It reached its tool, whatever that answered.
    Ran,
    /// It got the result of an earlier call.
    Replayed,
    /// It got a cached result or a fallback's, and did not reach its own tool.
    Degraded,
    /// It was refused.
    Refused(Code),
}

impl Verdict {
    /// The verdict on a call that ended in `outcome`, and `reached` its tool or did not.
    pub fn of(outcome: &CallResult, reached: bool) -> Self {
        match outcome.as_ref().map_err(|failure| failure.code()) {
            // A repeated read reaches its tool before the loop guard refuses it.
            Err(code @ (Code::LoopDetected | Code::RunStopped)) => Self::Refused(code),
            _ if reached => Self::Ran,
            Err(code) => Self::Refused(code),
            Ok(output) if output.is_replay() => Self::Replayed,
            Ok(output) if output.is_degraded() => Self::Degraded,
            // One of the harness's own tools.
            Ok(_) => Self::Ran,
        }
    }

    /// `ran`, `replayed`, `degraded` or the failure's code.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ran => "ran",
            Self::Replayed => "replayed",
            Self::Degraded => "degraded",
            Self::Refused(code) => code.as_str(),
        }
    }
}
