use std::{borrow::Cow, error::Error, fmt};

use serde_json::Value;
use tower_classify::{Code, Failure, ToolName};

use crate::{Invalid, Schema, parse, report};

/// What a model's response holds.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Output<'a> {
    /// Text that should be JSON.
    Text(&'a str),
    /// JSON that is already parsed.
    Json(&'a Value),
    /// The model hit its token limit. A repair would hit it again.
    CutOff,
    /// The model or a filter refused to answer.
    Refused,
    /// No final answer, as in a turn of tool calls. It passes unchecked.
    NotFinal,
}

impl Output<'_> {
    pub(crate) fn check(
        self,
        schema: &Schema,
        coerces: bool,
        tool: &ToolName,
    ) -> Result<Option<Value>, OutputError> {
        let value = match self {
            Self::Text(text) => Cow::Owned(parse::exactly(text, schema.current_limits())?),
            Self::Json(value) => Cow::Borrowed(value),
            Self::CutOff => return Err(OutputError::CutOff),
            Self::Refused => return Err(OutputError::Refused),
            Self::NotFinal => return Ok(None),
        };
        if !coerces {
            schema.check(&value)?;
        } else if let Cow::Owned(coerced) = schema.coerce(&value)? {
            report::coercion(tool, "output");
            return Ok(Some(coerced));
        }
        Ok(Some(value.into_owned()))
    }
}

/// A model's response, with its valid output.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checked<Res> {
    /// The response that the output came from.
    pub response: Res,
    /// The output, unless it was [`Output::NotFinal`].
    pub value: Option<Value>,
    /// The faults of the first response, if this one is its repair.
    pub repaired: Option<Invalid>,
}

impl<Res> Checked<Res> {
    /// A response that needed no repair.
    #[doc(hidden)]
    pub fn new(response: Res, value: Option<Value>) -> Self {
        Self {
            response,
            value,
            repaired: None,
        }
    }
}

/// Why a model gave no usable output. It is the `source` of the `INVALID_RESULT` failure.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputError {
    /// The output was cut off.
    CutOff,
    /// The model refused.
    Refused,
    /// The output has faults.
    Invalid(Invalid),
    /// The output had faults, and its repair failed too.
    Unrepaired {
        /// The faults of the first output.
        first: Invalid,
        /// What was wrong with the second.
        second: Box<OutputError>,
    },
}

impl fmt::Display for OutputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CutOff => f.write_str("the output was cut off by the token limit."),
            Self::Refused => f.write_str("the model refused to answer."),
            Self::Invalid(invalid) => write!(f, "the output is not valid. {invalid}"),
            Self::Unrepaired { first, second } => {
                write!(
                    f,
                    "the output is not valid. {first} After one repair, {second}"
                )
            }
        }
    }
}

impl Error for OutputError {}

impl From<Invalid> for OutputError {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid)
    }
}

impl From<OutputError> for Failure {
    fn from(error: OutputError) -> Self {
        // A retry above would repeat the repair.
        Self::new(Code::InvalidResult, error.to_string())
            .with_source(error)
            .without_retries()
    }
}
