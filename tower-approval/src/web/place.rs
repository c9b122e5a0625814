//! Where a reviewer is, as the query of each address says.

use askama::filters::urlencode_strict;
use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Place {
    /// The request or record that is shown by itself.
    pub(super) id: String,
    /// The page of the list that the reviewer is on, or came from.
    pub(super) after: String,
    /// The card on that page that they came from, or have just acted on.
    pub(super) at: String,
    /// What they have just acted on.
    pub(super) done: String,
    /// Which history is shown.
    pub(super) of: String,
    pub(super) paused: String,
    pub(super) edit: Option<String>,
    pub(super) select: Option<String>,
}

impl Place {
    /// The address of the page `path` at this place. Every page links to the others by name alone.
    pub(super) fn on(&self, path: &str) -> String {
        let pairs = [
            ("id", &self.id),
            ("of", &self.of),
            ("after", &self.after),
            ("at", &self.at),
            ("done", &self.done),
            ("paused", &self.paused),
        ];
        let mut address = path.to_owned();
        for (name, value) in pairs.into_iter().filter(|(_, value)| !value.is_empty()) {
            let separator = if address.len() == path.len() {
                '?'
            } else {
                '&'
            };
            let Ok(value) = urlencode_strict(value);
            address += &format!("{separator}{name}={value}");
        }
        address
    }

    /// The same list, from `after` on.
    pub(super) fn page(&self, after: impl ToString) -> Self {
        Self {
            after: after.to_string(),
            of: self.of.clone(),
            paused: self.paused.clone(),
            ..Self::default()
        }
    }

    /// The card at `index` of this page, shown by itself.
    pub(super) fn card(&self, id: impl ToString, index: impl ToString) -> Self {
        Self {
            id: id.to_string(),
            at: index.to_string(),
            ..self.page(&self.after)
        }
    }

    /// Leads back to the card that the reviewer came from.
    pub(super) fn back_to(&self, list: &str) -> String {
        format!("{}#card-{}", self.page(&self.after).on(list), self.index())
    }

    /// Leads back to a note in place of the card that the reviewer has acted on.
    pub(super) fn done_on(&self, list: &str, done: impl ToString) -> String {
        let place = Self {
            at: self.at.clone(),
            done: done.to_string(),
            ..self.page(&self.after)
        };
        format!("{}#done", place.on(list))
    }

    pub(super) fn index(&self) -> usize {
        self.at.parse().unwrap_or(0)
    }

    pub(super) fn token<T: std::str::FromStr>(&self) -> Result<Option<T>, T::Err> {
        (!self.after.is_empty())
            .then(|| self.after.parse())
            .transpose()
    }
}
