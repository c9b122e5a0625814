use std::sync::Arc;

use serde_json::Value;
use tower_classify::{Code, Failure, Fingerprint, text::shorten};
use tower_state_store::Key;

use crate::{
    Risk,
    action::Draft,
    records::{REQUESTS, SUBJECTS},
};

const MAX_BYTES: usize = 1 << 20;
/// serde_json reads 128 levels, and a record wraps the arguments in a few of its own.
const MAX_DEPTH: usize = 100;
const EXCERPT_CHARS: usize = 500;

/// A checked [`Action`](crate::Action), with the keys of its records.
pub(crate) struct Proposal {
    pub(crate) tool: String,
    pub(crate) risk: Risk,
    pub(crate) run: Option<String>,
    pub(crate) caller: Option<String>,
    pub(crate) summary: String,
    pub(crate) arguments: Value,
    pub(crate) free_text: Vec<String>,
    pub(crate) safe_to_repeat: bool,
    pub(crate) schema: Option<Arc<str>>,
    /// Names the action in every run, for reviewers.
    pub(crate) action: u64,
    /// Of the request for exactly this call.
    pub(crate) key: Key,
    /// Of what is known about the action, whatever its risk and free text.
    pub(crate) subject: Key,
    /// The subject by the arguments' JSON alone, if that is another. Format 1 knows no other.
    pub(crate) plain_subject: Option<Key>,
    /// Where a denial of a call that is alike would be. This call's own goes in the first.
    pub(crate) alike: Vec<Key>,
}

impl TryFrom<Draft> for Proposal {
    type Error = Failure;

    fn try_from(draft: Draft) -> Result<Self, Failure> {
        if let Some(fault) = draft.fault {
            return Err(fault);
        }
        let Some((arguments, exact)) = draft.arguments else {
            return Err(Failure::fatal(
                "the action names no arguments to approve: the program must call `Action::arguments`",
            ));
        };
        let text = bounded_text(&arguments).map_err(|why| Failure::new(Code::TooLarge, why))?;

        let group = group_of(draft.caller.as_deref(), draft.run.as_deref());
        let action = (&draft.caller, &draft.run, &draft.tool, &draft.bindings);
        let mut substance = arguments.clone();
        let essence = match &mut substance {
            Value::Object(fields) if !draft.free_text.is_empty() => {
                fields.retain(|name, _| !draft.free_text.contains(name));
                Fingerprint::of(&fields)?
            }
            _ => exact,
        };
        let key = |space, id: Fingerprint| Key {
            space,
            group,
            id: id.to_u128(),
        };
        let subject_of =
            |essence: &Fingerprint| Fingerprint::of(&(action, essence)).map(|id| key(SUBJECTS, id));
        let plain = subject_of(&essence)?;
        let (subject, alike) = match &draft.sameness {
            Some(it) => (
                subject_of(&it.same)?,
                it.alike.iter().map(subject_of).collect::<Result<_, _>>()?,
            ),
            None => {
                drop_empty(&mut substance);
                (plain, vec![subject_of(&Fingerprint::of(&substance)?)?])
            }
        };
        Ok(Self {
            key: key(REQUESTS, Fingerprint::of(&(action, draft.risk, exact))?),
            subject,
            plain_subject: Some(plain).filter(|&plain| plain != subject),
            alike,
            summary: excerpt(&draft.summary.unwrap_or_else(|| summary(&arguments, text))),
            action: action_of(&draft.tool, draft.identity.unwrap_or(essence)),
            schema: draft.schema,
            free_text: draft.free_text,
            safe_to_repeat: draft.safe_to_repeat,
            tool: draft.tool,
            risk: draft.risk,
            run: draft.run,
            caller: draft.caller,
            arguments,
        })
    }
}

impl Proposal {
    /// Whether the call is to this tool, in this run and by this caller.
    pub(crate) fn has_scope(
        &self,
        tool: &str,
        run: &Option<String>,
        caller: &Option<String>,
    ) -> bool {
        (&*self.tool, &self.run, &self.caller) == (tool, run, caller)
    }

    /// Whether these are the call's arguments, as far as JSON tells values apart.
    pub(crate) fn has_arguments(&self, arguments: &Value) -> bool {
        *arguments == self.arguments
            || Fingerprint::of(arguments).ok() == Fingerprint::of(&self.arguments).ok()
    }

    pub(crate) fn subjects(&self) -> impl Iterator<Item = Key> {
        [self.subject].into_iter().chain(self.plain_subject)
    }
}

/// The group of all of a run's records.
pub(crate) fn group_of(caller: Option<&str>, run: Option<&str>) -> u64 {
    Fingerprint::of(&(caller, run))
        .expect("text has a fingerprint")
        .to_u64()
}

/// The group of what reviewers are shown of an action.
pub(crate) fn action_of(tool: &str, identity: Fingerprint) -> u64 {
    Fingerprint::of(&(tool, identity))
        .expect("text has a fingerprint")
        .to_u64()
}

/// The arguments as JSON text, unless a record cannot hold them.
pub(crate) fn bounded_text(arguments: &Value) -> Result<String, &'static str> {
    if !nests_within(arguments, MAX_DEPTH) {
        return Err("arguments that nest more than 100 deep cannot be approved");
    }
    Some(arguments.to_string())
        .filter(|text| text.len() <= MAX_BYTES)
        .ok_or("more than 1 MiB of arguments cannot be approved")
}

/// The default summary of `arguments`.
pub(crate) fn summary_of(arguments: &Value) -> String {
    excerpt(&summary(arguments, arguments.to_string()))
}

/// Where the arguments will be cut, the shortest come first: a long text must not hide an amount.
fn summary(arguments: &Value, text: String) -> String {
    let Some(fields) = arguments.as_object().filter(|_| text.len() > EXCERPT_CHARS) else {
        return text;
    };
    let member = |(name, value): (&String, _)| format!("{}:{value}", Value::from(&**name));
    let mut members: Vec<_> = fields.iter().map(member).collect();
    members.sort_by_key(String::len);
    format!("{{{}}}", members.join(","))
}

/// With no schema to go by, a null or `{}` is all that is known to be like an absent member.
fn drop_empty(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty),
        Value::Object(members) => members.retain(|_, member| {
            drop_empty(member);
            !member.is_null() && member.as_object().is_none_or(|it| !it.is_empty())
        }),
        _ => {}
    }
}

fn nests_within(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(_) | Value::Object(_) if depth == 0 => false,
        Value::Array(items) => items.iter().all(|item| nests_within(item, depth - 1)),
        Value::Object(fields) => fields.values().all(|item| nests_within(item, depth - 1)),
        _ => true,
    }
}

/// The start of `text`, marked if it was cut.
pub(crate) fn excerpt(text: &str) -> String {
    shorten(text, EXCERPT_CHARS).into_owned()
}

/// Whether an [`excerpt`] is only the start of its text.
pub(crate) fn is_cut(excerpt: &str) -> bool {
    excerpt.chars().nth(EXCERPT_CHARS).is_some()
}
