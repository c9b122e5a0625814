//! Reads the arguments that a reviewer typed.

use serde_json::Value;
use tower_classify::json::{Segment, first_inexact};

use crate::ApprovalError;

pub(super) fn parse(text: &str) -> Result<Value, ApprovalError> {
    let arguments = serde_json::from_str(text)
        .map_err(|error| ApprovalError::InvalidEdit(format!("it is not JSON: {error}")))?;
    let Some(number) = first_inexact(text) else {
        return Ok(arguments);
    };
    let segments = number.path.into_iter().map(|segment| match segment {
        Segment::Index(index) => index.to_string(),
        Segment::Key(key) => key,
    });
    let place = segments.collect::<Vec<_>>().join("/");
    Err(ApprovalError::InvalidEdit(format!(
        "the number at /{place} would be rounded, so write it as a string if one is allowed there, \
         or, if it need not be exact, with at most 15 digits and an exponent"
    )))
}
