use std::fmt;

use serde_json::Value;

use crate::Request;

/// How a call ran other than it was made: with a reviewer's changes, or in the earlier wording that
/// was approved. `Display` gives a sentence for the model.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct Edit {
    /// Who decided.
    pub by: String,
    /// The arguments that the call ran with.
    pub arguments: Value,
    is_wording: bool,
}

impl Edit {
    pub(crate) fn of(request: &Request) -> Option<Self> {
        Some(Self {
            by: request.decision.as_ref()?.by.clone(),
            arguments: request.edit()?.clone(),
            is_wording: false,
        })
    }

    /// For a rewording that runs under the approval of `request`.
    pub(crate) fn back_to(request: &Request) -> Option<Self> {
        Some(Self {
            by: request.decision.as_ref()?.by.clone(),
            arguments: request.arguments.clone(),
            is_wording: true,
        })
    }

    pub(crate) fn without(mut self, names: &[String]) -> Self {
        if let Value::Object(fields) = &mut self.arguments {
            fields.retain(|name, _| !names.contains(name));
        }
        self
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.is_wording {
            "It was sent in the earlier wording that a person approved:"
        } else {
            "A reviewer changed the arguments to"
        };
        write!(f, "{what} {}.", self.arguments)
    }
}

impl fmt::Debug for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Edit")
            .field("by", &self.by)
            .finish_non_exhaustive()
    }
}

/// Marks the response of an edited call. See [`on_edit`](crate::ApprovalLayer::on_edit).
pub trait OnEdit<Res> {
    /// Writes the edit into the response.
    fn mark(&self, response: &mut Res, edit: &Edit);
}

impl<Res, F: Fn(&mut Res, &Edit)> OnEdit<Res> for F {
    fn mark(&self, response: &mut Res, edit: &Edit) {
        self(response, edit);
    }
}

/// Leaves responses as they are.
#[derive(Clone, Copy, Debug)]
pub struct Unmarked;

impl<Res> OnEdit<Res> for Unmarked {
    fn mark(&self, _: &mut Res, _: &Edit) {}
}
