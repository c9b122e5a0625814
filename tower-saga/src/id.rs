use serde::{Deserialize, Serialize};
use tower_classify::Fingerprint;
use tower_state_store::Key;

/// Names a run: an id, or a pair of caller and id. Callers never share a run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunId {
    /// Whose run it is.
    pub caller: Option<String>,
    /// The id that the caller gave it.
    pub run: String,
}

impl RunId {
    /// The key of one of the run's records. All of them are in one group.
    pub(crate) fn key(&self, space: &'static str, name: &str) -> Key {
        let hash = |name: Option<&str>| {
            Fingerprint::of(&(&self.caller, &self.run, name)).expect("text has a fingerprint")
        };
        Key {
            space,
            group: hash(None).to_u64(),
            id: hash(Some(name)).to_u128(),
        }
    }
}

impl From<String> for RunId {
    fn from(run: String) -> Self {
        Self { caller: None, run }
    }
}

impl From<&str> for RunId {
    fn from(run: &str) -> Self {
        run.to_owned().into()
    }
}

impl<C: Into<String>, R: Into<String>> From<(C, R)> for RunId {
    fn from((caller, run): (C, R)) -> Self {
        Self {
            caller: Some(caller.into()),
            run: run.into(),
        }
    }
}
