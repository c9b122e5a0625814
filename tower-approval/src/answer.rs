/// What an [inline approver](crate::Action::confirm_with) heard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The call may run.
    Yes {
        /// Who said so.
        by: String,
    },
    /// It may not. This is remembered like any denial.
    No {
        /// Who said so.
        by: String,
        /// Why, for the model. May be empty.
        reason: String,
    },
}
