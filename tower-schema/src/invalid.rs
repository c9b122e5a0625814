use std::{error::Error, fmt};

use tower_classify::{Code, Failure};

const MAX_FAULTS: usize = 3;

/// One thing that is wrong with a value. Every part of it is short.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// Where it is, such as `legs[0].departs_at`. Empty for the value as a whole.
    pub path: String,
    /// What the schema asks for, such as `must be an integer`.
    pub expectation: String,
    /// An excerpt of what is there, if anything is.
    pub found: Option<String>,
}

impl Fault {
    pub(crate) fn of_whole(expectation: String, found: Option<String>) -> Self {
        Self {
            path: String::new(),
            expectation,
            found,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => write!(f, "The value {}", self.expectation)?,
            path => write!(f, "`{path}` {}", self.expectation)?,
        }
        match &self.found {
            Some(found) => write!(f, "; got {found}."),
            None => f.write_str("."),
        }
    }
}

/// Why a value was refused: one to three faults, in words for a model.
///
/// As a [`Failure`] it blames the arguments: `INVALID_ARGUMENTS`, or `TOO_LARGE` past a limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid {
    faults: Vec<Fault>,
    has_more: bool,
    is_too_large: bool,
}

impl Invalid {
    pub(crate) fn new(faults: impl IntoIterator<Item = Fault>) -> Self {
        let mut rest = faults.into_iter();
        let mut faults: Vec<_> = rest.by_ref().take(MAX_FAULTS).collect();
        if faults.is_empty() {
            faults.push(Fault::of_whole("must match the schema".into(), None));
        }
        Self {
            faults,
            has_more: rest.next().is_some(),
            is_too_large: false,
        }
    }

    pub(crate) fn whole(expectation: impl Into<String>, found: Option<String>) -> Self {
        Self::new([Fault::of_whole(expectation.into(), found)])
    }

    pub(crate) fn too_large(expectation: String) -> Self {
        Self {
            is_too_large: true,
            ..Self::whole(expectation, None)
        }
    }

    /// The first faults.
    pub fn faults(&self) -> &[Fault] {
        &self.faults
    }

    /// Whether the value is past a [limit](crate::Limits), or takes too long to match a pattern, and
    /// so was not checked further.
    pub fn is_too_large(&self) -> bool {
        self.is_too_large
    }

    /// The failure for a result with these faults: `INVALID_RESULT`, which is ambiguous.
    #[doc(hidden)]
    pub fn into_result_failure(self) -> Failure {
        Failure::new(
            Code::InvalidResult,
            format!("the result is not valid. {self}"),
        )
        .with_source(self)
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, fault) in self.faults.iter().enumerate() {
            write!(f, "{}{fault}", if index == 0 { "" } else { " " })?;
        }
        if self.has_more {
            f.write_str(" There are more faults.")?;
        }
        Ok(())
    }
}

impl Error for Invalid {}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        let code = if invalid.is_too_large {
            Code::TooLarge
        } else {
            Code::InvalidArguments
        };
        Self::new(code, invalid.to_string()).with_source(invalid)
    }
}
