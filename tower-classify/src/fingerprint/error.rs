use std::{error::Error, fmt};

use crate::{Code, Failure};

/// A value has no [`Fingerprint`](crate::Fingerprint), or a text is not one.
#[derive(Clone, Debug, PartialEq, Eq)]
// A thin pointer keeps the serializer's results in registers.
pub struct FingerprintError(Box<Box<str>>);

impl FingerprintError {
    pub(super) fn new(cause: impl fmt::Display) -> Self {
        Self(Box::new(cause.to_string().into()))
    }
}

impl fmt::Display for FingerprintError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for FingerprintError {}

impl serde::ser::Error for FingerprintError {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::new(cause)
    }
}

impl From<FingerprintError> for Failure {
    fn from(error: FingerprintError) -> Self {
        Self::new(
            Code::InvalidArguments,
            "the arguments are nested too deeply or cannot be serialized",
        )
        .with_source(error)
    }
}
