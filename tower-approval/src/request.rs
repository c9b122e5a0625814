use std::{fmt, str::FromStr, time::SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;
use tower_state_store::Key;

use crate::{ApprovalError, Risk, proposal::is_cut, records::REQUESTS};

/// One question to a person, as it stood when it was read.
///
/// Its text may come from a model. Make it [`printable`](crate::printable) before a person reads it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// Names this question and these arguments, and no later one.
    pub id: RequestId,
    /// The tool that would be called.
    pub tool: String,
    /// `Confirm` or `Review`.
    pub risk: Risk,
    /// The run, if the action named one.
    pub run: Option<String>,
    /// The caller, if the action named one.
    pub caller: Option<String>,
    /// A line that says what the call would do.
    pub summary: String,
    /// The arguments as the caller sent them.
    pub arguments: Value,
    /// Whether the gate takes an edit.
    pub editable: bool,
    /// When it was first asked.
    #[serde(with = "humantime_serde")]
    pub requested_at: SystemTime,
    /// When the request, or an unused approval of it, lapses.
    #[serde(with = "humantime_serde")]
    pub expires_at: SystemTime,
    /// What the person should know before deciding.
    pub notice: Option<Notice>,
    /// How far it has come.
    pub status: Status,
    /// Present unless it is pending.
    pub decision: Option<Decision>,
    /// The same for every request about one action, in whatever run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) action: Option<u64>,
    /// The id of the action's record in the ledger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) record: Option<String>,
    /// As JSON text, so that its depth cannot make the request unreadable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) schema: Option<String>,
}

impl Request {
    /// The arguments that a person put in place of the caller's.
    pub fn edit(&self) -> Option<&Value> {
        match &self.decision.as_ref()?.verdict {
            Verdict::Edited { arguments } => Some(arguments),
            _ => None,
        }
    }

    /// The [schema](crate::Action::schema) that an edit must fit, while one can be made.
    pub fn schema(&self) -> Option<Value> {
        serde_json::from_str(self.schema.as_deref()?).ok()
    }

    /// Whether the `summary` was cut short. Nobody should approve such a request by it alone.
    pub fn is_summary_cut(&self) -> bool {
        is_cut(&self.summary)
    }

    pub(crate) fn approved_arguments(&self) -> &Value {
        self.edit().unwrap_or(&self.arguments)
    }
}

// Arguments must stay out of logs.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("id", &self.id)
            .field("tool", &self.tool)
            .field("risk", &self.risk)
            .field("status", &self.status)
            .finish_non_exhaustive()
    }
}

/// How far a [`Request`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Nobody has decided.
    Pending,
    /// It was refused.
    Denied,
    /// It was approved. In the history, this is as far as a request goes.
    Approved,
    /// A call took the approval and has not reported back.
    Running,
    /// That call may or may not have had its effect.
    InDoubt,
    /// That call succeeded.
    Used,
}

/// Why a person is being asked again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Notice {
    /// The same call was approved before, and succeeded.
    EarlierCallDone,
    /// The same call was approved before, and may have had its effect.
    EarlierCallInDoubt,
    /// The gate could not apply an edit, for this reason.
    EditRefused(String),
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EarlierCallDone => {
                f.write_str("The same call has already run once. Approving runs it again.")
            }
            Self::EarlierCallInDoubt => f.write_str(
                "The same call was sent before and may have taken effect. Check before you approve.",
            ),
            Self::EditRefused(why) => write!(f, "An edit was refused, and nothing ran: {why}"),
        }
    }
}

/// Who decided what, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// Who decided.
    pub by: String,
    /// When, on the store's clock.
    #[serde(with = "humantime_serde")]
    pub at: SystemTime,
    /// What.
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// What a person said.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Verdict {
    /// Run it as it is.
    Approved,
    /// Run it with other arguments.
    Edited {
        /// The whole of the new arguments.
        arguments: Value,
    },
    /// Do not run it.
    Denied {
        /// Why, for the model.
        reason: String,
    },
}

impl Verdict {
    /// `approved`, `edited` or `denied`.
    pub const fn as_str(&self) -> &'static str {
        match self {
            Self::Approved => "approved",
            Self::Edited { .. } => "edited",
            Self::Denied { .. } => "denied",
        }
    }
}

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Names a [`Request`]: 64 hex digits, through `Display`, `FromStr` and serde.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RequestId {
    pub(crate) key: Key,
    /// Tells apart the requests that one key holds over time.
    pub(crate) round: u64,
}

impl From<&Request> for RequestId {
    fn from(request: &Request) -> Self {
        request.id
    }
}

impl FromStr for RequestId {
    type Err = ApprovalError;

    fn from_str(text: &str) -> Result<Self, ApprovalError> {
        let parse = || {
            let (round, key) = text.trim().split_at_checked(16)?;
            Some(Self {
                round: u64::from_str_radix(round, 16).ok()?,
                key: Key::parse(REQUESTS, key).ok()?,
            })
        };
        parse().ok_or(ApprovalError::InvalidId)
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{}", self.round, self.key)
    }
}

impl fmt::Debug for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for RequestId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for RequestId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(de::Error::custom)
    }
}
