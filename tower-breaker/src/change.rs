use std::{fmt, sync::Arc};

use crate::State;

/// A circuit's move from one state to another, as a hook is told of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The state that it has left.
    pub from: State,
    /// The state that it has entered.
    pub to: State,
}

#[derive(Clone)]
pub(crate) struct Hook(pub(crate) Arc<dyn Fn(Change) + Send + Sync>);

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hook").finish_non_exhaustive()
    }
}
