use std::fmt;

/// Whether a failed call had its effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// Nothing happened, and the same call may work later.
    Retryable,
    /// Nothing happened, and the same call will fail again.
    Fatal,
    /// The effect may have happened.
    Ambiguous,
}

impl Class {
    /// The stable, lowercase name.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Retryable => "retryable",
            Self::Fatal => "fatal",
            Self::Ambiguous => "ambiguous",
        }
    }

    /// The class that [`as_str`](Self::as_str) gives this name.
    #[doc(hidden)]
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Retryable, Self::Fatal, Self::Ambiguous]
            .into_iter()
            .find(|class| class.as_str() == name)
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What repeating a call would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Effect {
    /// The call changes nothing.
    Read,
    /// A repeat changes nothing more, by nature or because the downstream honours a key.
    Idempotent,
    /// A repeat has the effect again. An undeclared call is a write.
    #[default]
    Write,
}

/// Who can fix a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Route {
    /// The runtime, by sending the same call later.
    Runtime,
    /// The model, by changing its call.
    Model,
    /// A status check, by finding out whether the effect happened.
    StatusCheck,
    /// A person: credentials, billing, a decision.
    Person,
}
