use std::{error::Error, fmt};

use tower_classify::{Code, Failure};

/// The deadline passed during a wait in [`within`](crate::within).
///
/// It converts into a `TIMEOUT` of class `Retryable`, which says that nothing was sent. Use that
/// only for a wait that comes before sending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expired;

impl fmt::Display for Expired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the deadline passed")
    }
}

impl Error for Expired {}

impl From<Expired> for Failure {
    fn from(_: Expired) -> Self {
        Self::new(Code::Timeout, "the time ran out before the call was sent").never_sent()
    }
}
