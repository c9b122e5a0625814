use std::{fmt, sync::Arc, time::Duration};

use tower_classify::Failure;

/// An answer, and where it came from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Served<T> {
    /// The answer.
    pub value: T,
    /// The tier that gave it.
    pub source: Source,
    /// Why the live tier did not. Absent only for a live answer.
    pub cause: Option<Failure>,
}

impl<T> Served<T> {
    /// A live answer.
    pub fn live(value: T) -> Self {
        Self {
            value,
            source: Source::Live,
            cause: None,
        }
    }

    /// What to tell a model beside an answer that is not live: its source, age and cause.
    pub fn notice(&self) -> Option<String> {
        let (source, cause) = (&self.source, self.cause.as_ref()?);
        Some(format!(
            "This is {source}, because the live call failed ({}: {}).",
            cause.code(),
            cause.message().trim_end_matches('.'),
        ))
    }
}

/// A tier.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// The service itself.
    Live,
    /// An earlier live answer.
    Cache {
        /// The time since that call began.
        age: Duration,
    },
    /// Another service.
    Fallback {
        /// The name that it was given.
        name: Arc<str>,
    },
    /// A statement of what could not be done.
    Statement,
}

impl Source {
    /// `live`, `cache`, `statement`, or the fallback's name.
    pub fn name(&self) -> &str {
        match self {
            Self::Live => "live",
            Self::Cache { .. } => "cache",
            Self::Fallback { name } => name,
            Self::Statement => "statement",
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Live => f.write_str("a live answer"),
            Self::Cache { age } => {
                let age = humantime::format_duration(Duration::from_secs(age.as_secs()));
                write!(f, "a cached answer, {age} old")
            }
            Self::Fallback { name } => write!(f, "an answer from the fallback `{name}`"),
            Self::Statement => f.write_str("a statement in place of an answer"),
        }
    }
}
