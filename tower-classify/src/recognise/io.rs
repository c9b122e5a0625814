use std::io::{Error, ErrorKind};

use super::{not_connected, timed_out};
use crate::{Code, Failure};

/// Only the kinds with which an operation is refused before it begins are definite.
pub(super) fn recognise(error: &Error) -> Option<Failure> {
    // Around another error, the kind is its author's choice and not the system's word.
    let wraps_failure = |wrapped| Failure::behind(wrapped).is_some();
    if error.get_ref().is_some_and(|it| wraps_failure(it)) {
        return None;
    }
    let code = match error.kind() {
        ErrorKind::ConnectionRefused => return Some(not_connected()),
        ErrorKind::TimedOut => return Some(timed_out()),
        ErrorKind::NotFound => Code::NotFound,
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Code::Forbidden,
        ErrorKind::AlreadyExists
        | ErrorKind::DirectoryNotEmpty
        | ErrorKind::InvalidFilename
        | ErrorKind::IsADirectory
        | ErrorKind::NotADirectory => Code::Rejected,
        _ => return None,
    };
    // The error's own text may hold a path.
    Some(Failure::new(code, error.kind().to_string()))
}
