use std::{fmt, time::SystemTime};

use futures_util::future::BoxFuture;
use serde_json::Value;
use tower_classify::BoxError;

/// Another list for reviewers to work through, such as a queue of failed jobs.
///
/// It supplies text, never markup. The page supplies layout, escaping, authentication and
/// cross-site protection. An error's text is shown to the reviewer.
pub trait Section: Send + Sync + 'static {
    /// One page of items: the first, or the one after an earlier [`Listing::next`].
    fn list(&self, after: Option<String>) -> BoxFuture<'_, Result<Listing, BoxError>>;

    /// Acts on a button that a reviewer pressed.
    fn act(&self, choice: Choice) -> BoxFuture<'_, Result<(), BoxError>>;
}

/// One page of a [`Section`].
#[derive(Debug, Default)]
pub struct Listing {
    /// What is on it.
    pub items: Vec<Item>,
    /// Names the next page, if there is one.
    pub next: Option<String>,
}

/// One card in a [`Listing`].
#[derive(Default)]
#[must_use]
pub struct Item {
    pub(super) id: String,
    pub(super) title: String,
    pub(super) since: Option<SystemTime>,
    pub(super) facts: Vec<(String, String)>,
    pub(super) details: Option<Value>,
    pub(super) input: Option<String>,
    pub(super) buttons: Vec<(String, String)>,
}

impl Item {
    /// The `id` comes back in a [`Choice`]. If the thing can change, put its version in the id, so
    /// that a choice applies only to what was shown.
    pub fn new(id: impl fmt::Display, title: impl fmt::Display) -> Self {
        let (id, title) = (id.to_string(), title.to_string());
        Self {
            id,
            title,
            ..Self::default()
        }
    }

    /// Shows the item's age.
    pub fn since(mut self, time: SystemTime) -> Self {
        self.since = Some(time);
        self
    }

    /// Adds a short labelled value.
    pub fn fact(mut self, label: impl Into<String>, value: impl fmt::Display) -> Self {
        self.facts.push((label.into(), value.to_string()));
        self
    }

    /// Shows JSON as labelled fields.
    pub fn details(mut self, details: Value) -> Self {
        self.details = Some(details);
        self
    }

    /// Adds a text field, whose content comes back as [`Choice::input`].
    pub fn input(mut self, label: impl Into<String>) -> Self {
        self.input = Some(label.into());
        self
    }

    /// Adds a button, whose `name` comes back as [`Choice::button`].
    pub fn button(mut self, name: impl Into<String>, label: impl Into<String>) -> Self {
        self.buttons.push((name.into(), label.into()));
        self
    }
}

impl fmt::Debug for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Item")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// A press of an [`Item`]'s button. All but `by` comes from the browser, so check it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[non_exhaustive]
pub struct Choice {
    /// The item's id.
    pub id: String,
    /// The button's name.
    pub button: String,
    /// What was typed in the item's field.
    #[serde(default)]
    pub input: String,
    /// The reviewer, as the authenticator named them.
    #[serde(skip)]
    pub by: String,
}
