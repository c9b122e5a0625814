use std::collections::BTreeMap;

use serde::Deserialize;
use url::Url;

use super::complaints::Table;

/// The `[review]` table: where the review page is, and who may decide on it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ReviewPolicy {
    /// The page's address as a reviewer's browser sees it, with any path that a proxy adds.
    pub url: Option<String>,
    /// For each reviewer, the environment variable that holds their token.
    pub token_env: BTreeMap<String, String>,
}

/// Something that has a page of its own for reviewers, named by its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reviewable<'a> {
    /// A [request](tower_approval::Request::id) for approval.
    Request(&'a str),
    /// A [record](tower_idempotent::ActionRecord::id) that is, or was, in doubt.
    Doubt(&'a str),
}

impl ReviewPolicy {
    /// The address of a request's or a doubt's page, if the table has a `url`.
    ///
    /// ```
    /// use tower_harness::policy::{Policy, Reviewable};
    ///
    /// let policy: Policy = r#"review.url = "https://ops.example/review""#.parse()?;
    /// let link = policy.review.link(Reviewable::Doubt("7f"));
    /// assert_eq!(link.as_deref(), Some("https://ops.example/review/doubts?id=7f"));
    /// # Ok::<(), tower_harness::policy::PolicyError>(())
    /// ```
    pub fn link(&self, to: Reviewable<'_>) -> Option<String> {
        let (page, id) = match to {
            Reviewable::Request(id) => ("request", id),
            Reviewable::Doubt(id) => ("doubts", id),
        };
        let mut link = self.address()?;
        link.path_segments_mut().ok()?.pop_if_empty().push(page);
        link.query_pairs_mut().append_pair("id", id);
        Some(link.into())
    }

    /// The path of the `url`, with no final slash. It is empty if there is none.
    #[doc(hidden)]
    pub fn prefix(&self) -> String {
        let path = self.address().map(|url| url.path().to_owned());
        path.unwrap_or_default().trim_end_matches('/').to_owned()
    }

    /// The `url`, if it is one that a link can start with.
    pub(crate) fn address(&self) -> Option<Url> {
        Url::parse(self.url.as_deref()?).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https")
                && (url.username(), url.password()) == ("", None)
                && (url.query(), url.fragment()) == (None, None)
        })
    }

    pub(super) fn check(&self, table: &mut Table<'_>) {
        table.when(
            self.url.is_some() && self.address().is_none(),
            "url",
            "must be an address such as \"https://ops.example/review\", with no password, query or fragment",
        );
        for (name, variable) in &self.token_env {
            let is_letter = |c: char| c.is_ascii_alphanumeric() || c == '_';
            table
                // A browser's sign-in ends the name at its first colon.
                .when(
                    name.trim().is_empty() || name.contains(':'),
                    "token_env",
                    format_args!(
                        "{name:?} is no name to sign in with: it is blank, or has a colon"
                    ),
                )
                // What is not a name may be a token in the wrong place, so it is not quoted.
                .when(
                    variable.is_empty() || !variable.chars().all(is_letter),
                    "token_env",
                    format_args!(
                        "for {name:?}, give the name of an environment variable, and not the token"
                    ),
                );
        }
    }
}
