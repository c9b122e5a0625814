//! Reads reviewers' tokens from the environment.

use std::env;

use tower_approval::web::BasicAuth;

use super::{Complaints, Policy, PolicyError};

const MIN_TOKEN_LENGTH: usize = 16;

impl Policy {
    /// Lets in the reviewers of the `[review]` table, each with the token in their variable.
    ///
    /// # Errors
    ///
    /// If the table names nobody, or a token is unset, short, another reviewer's or a caller's.
    pub fn reviewers(&self) -> Result<BasicAuth, PolicyError> {
        let read = |variable: &String| env::var(variable).unwrap_or_default().trim().to_owned();
        let mut found = Complaints::default();
        self.review.check(&mut found.about(&["review"]));
        found.about(&["review"]).when(
            self.review.token_env.is_empty(),
            "token_env",
            "name at least one reviewer, with the variable that holds their token",
        );
        found.into_result(self)?;

        let (mut found, mut reviewers) = (Complaints::default(), Vec::<(&String, String)>::new());
        for (name, variable) in &self.review.token_env {
            let token = read(variable);
            let twin = reviewers.iter().find(|(_, other)| *other == token);
            let caller = self.gateway.token_env.iter().find(|it| read(it.1) == token);
            let fault = match (twin, caller) {
                // The variable is not quoted, since it may be a token in the wrong place.
                _ if token.chars().count() < MIN_TOKEN_LENGTH => Some(format!(
                    "this reviewer's variable must be set, to a token of at least {MIN_TOKEN_LENGTH} characters"
                )),
                (_, Some((caller, _))) => Some(format!(
                    "{variable} is also the token of caller {caller:?}, which could then approve its own calls"
                )),
                (Some((twin, _)), _) => Some(format!(
                    "{variable} is also the token of {twin:?}, so nobody could tell who decided"
                )),
                (None, None) => None,
            };
            let mut table = found.about(&["review", "token_env"]);
            table.when(fault.is_some(), name, fault.unwrap_or_default());
            reviewers.push((name, token));
        }
        found.into_result(self)?;
        Ok(BasicAuth::new(reviewers))
    }
}
