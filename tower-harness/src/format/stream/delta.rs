use std::fmt;

/// Something to show while a model writes. It is for display only: calls are run from the
/// [`Turn`](crate::model::Turn), which exists only once the reply is whole.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta {
    /// More of the reply's [text](crate::format::Reply::text).
    Text(String),
    /// More of what the model thinks on its way to the reply, or of what Responses marks as
    /// commentary.
    Reasoning(String),
    /// The model has begun to write a call.
    Call {
        /// The call's place among those of the reply, from 0.
        index: usize,
        /// The name of the tool.
        name: String,
    },
    /// More of a call's arguments. The pieces of several calls may alternate.
    Arguments {
        /// The call's place among those of the reply.
        index: usize,
        /// The next piece.
        text: String,
    },
    /// The reply begins again, for a retry, a repair or a fallback. Discard all that came before.
    Restart {
        /// The name of the model that writes it now.
        model: String,
    },
}

impl Delta {
    /// What the model wrote for it.
    pub(crate) fn written(&self) -> &str {
        match self {
            Self::Text(text) | Self::Reasoning(text) | Self::Arguments { text, .. } => text,
            Self::Call { name, .. } => name,
            Self::Restart { .. } => "",
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        !matches!(self, Self::Call { .. } | Self::Restart { .. }) && self.written().is_empty()
    }
}

impl fmt::Debug for Delta {
    // What a model writes stays out of logs.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(_) => f.write_str("Text(..)"),
            Self::Reasoning(_) => f.write_str("Reasoning(..)"),
            Self::Call { index, name } => write!(f, "Call {{ index: {index}, name: {name:?} }}"),
            Self::Arguments { index, .. } => write!(f, "Arguments {{ index: {index}, .. }}"),
            Self::Restart { model } => write!(f, "Restart {{ model: {model:?} }}"),
        }
    }
}
