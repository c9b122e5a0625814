use serde::{Deserialize, Deserializer, de};

/// The arguments that say which action a call is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    /// Every argument but the free text.
    All,
    /// These arguments, each of which a call must have.
    Fields(Vec<String>),
}

impl<'de> Deserialize<'de> for Identity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            Word(String),
            Fields(Vec<String>),
        }
        match Written::deserialize(deserializer) {
            Ok(Written::Word(word)) if word == "all" => Ok(Self::All),
            Ok(Written::Fields(fields)) => Ok(Self::Fields(fields)),
            _ => Err(de::Error::custom(
                r#"`identity` is "all" or a list of argument names, such as ["order_id"]"#,
            )),
        }
    }
}

/// Within what an action is done only once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// Once in each run.
    #[default]
    Run,
    /// Once for each caller, ever.
    Forever,
    /// Once for each call. For a write that is meant to repeat, such as a click or a commit: after a
    /// success, the same call runs again.
    Call,
}
