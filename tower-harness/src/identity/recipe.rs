//! Whether two calls are the same, alike or different.
//!
//! A record's key comes from the loose form of the identity, so calls that are alike meet under it.
//! It is replayed only if the strict form of all but the free text is equal too.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower_classify::Fingerprint;
use tower_idempotent::{Details, Intent};

use super::{
    form::{Form, Strictness},
    shape::Shape,
    spelling,
};
use crate::policy::{Identity, Scope, ToolPolicy};

/// A record names at most this many fields, each at most this long, since a model can make names up.
const MOST_NAMED: usize = 64;

/// All that decides a tool's keys. It is stored, so that records outlive a change of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recipe {
    /// `None` is all arguments but the free text.
    pub(super) identity: Option<BTreeSet<String>>,
    pub(super) free_text: BTreeSet<String>,
    pub(super) exact: BTreeSet<String>,
    pub(super) forever: bool,
    pub(super) shape: Shape,
}

/// How one call stands to another.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Likeness {
    Same,
    /// The same action, with other values or spellings.
    SameAction,
    Different,
}

impl Recipe {
    pub(crate) fn new(schema: &Value, policy: &ToolPolicy) -> Self {
        let set = |names: &[String]| names.iter().cloned().collect();
        Self {
            identity: match &policy.identity {
                Some(Identity::Fields(fields)) => Some(set(fields)),
                _ => None,
            },
            free_text: set(&policy.free_text),
            exact: set(&policy.exact),
            forever: policy.scope == Scope::Forever,
            shape: Shape::of(schema),
        }
    }

    /// A stand-in for the recipe of a tool whose policy is known, and whose schema is not.
    pub(super) fn with_exact(&self, exact: &[String]) -> Self {
        Self {
            exact: exact.iter().cloned().collect(),
            ..self.clone()
        }
    }

    /// Names the recipe in the records that it makes.
    pub(super) fn id(&self) -> u64 {
        fingerprint(self).to_u64()
    }

    pub(crate) fn is_identity(&self, name: &str) -> bool {
        match &self.identity {
            Some(fields) => fields.contains(name),
            None => !self.free_text.contains(name),
        }
    }

    /// Whether every call says something of this argument, by itself or through a default.
    pub(super) fn always_has(&self, name: &str) -> bool {
        self.identity
            .as_ref()
            .is_some_and(|fields| fields.contains(name))
            || self.shape.required.contains(name)
            || self.default_of(name).is_some()
    }

    pub(super) fn default_of(&self, name: &str) -> Option<&Value> {
        let default = self.shape.root().properties.get(name)?.default();
        default.filter(|default| !default.is_null())
    }

    /// The arguments as the tool will understand them. A default of null only says "may be left out".
    pub(crate) fn with_defaults(&self, arguments: &Value) -> Value {
        let mut arguments = arguments.clone();
        self.shape.fill(Some(0), &mut arguments, |it| !it.is_null());
        arguments
    }

    /// Whether two calls name different things in every listed identity field.
    pub(crate) fn tells_apart(&self, one: &Value, other: &Value) -> bool {
        let hashed = |name: &str, value| fingerprint(&self.given(name, value, Strictness::Loose));
        let differs = |name: &String| {
            let (one, other) = (&one[name], &other[name]);
            !one.is_null() && !other.is_null() && hashed(name, one) != hashed(name, other)
        };
        self.identity
            .as_ref()
            .is_some_and(|fields| fields.iter().all(differs))
    }

    /// As [`same`](Self::same), but also never equal under schemas that have other defaults.
    pub(crate) fn same_for_ever(&self, arguments: &Value) -> Fingerprint {
        let (same, defaults) = (self.same(arguments), self.shape.defaults());
        match defaults.is_empty() {
            true => same,
            false => fingerprint(&(same, defaults)),
        }
    }

    /// The first listed identity field that `arguments` lacks. Such calls would all be one action.
    pub(crate) fn missing(&self, arguments: &Value) -> Option<&String> {
        self.identity
            .iter()
            .flatten()
            .find(|&field| arguments[field].is_null())
    }

    /// Equal for calls that are one action, whatever else they differ in.
    pub(crate) fn action(&self, arguments: &Value) -> Fingerprint {
        self.hash(arguments, Strictness::Loose, |name| self.is_identity(name))
    }

    /// Equal for calls that are the same.
    pub(crate) fn same(&self, arguments: &Value) -> Fingerprint {
        self.hash(arguments, Strictness::Strict, |_| true)
    }

    /// Adds the free text to one of the other hashes of `arguments`.
    pub(crate) fn with_words(&self, hash: Fingerprint, arguments: &Value) -> Fingerprint {
        let text: Vec<_> = self.free_text.iter().map(|name| &arguments[name]).collect();
        fingerprint(&(hash, text))
    }

    /// Equal for calls that are the same or alike.
    pub(crate) fn alike(&self, arguments: &Value) -> Fingerprint {
        self.hash(arguments, Strictness::Loose, |_| true)
    }

    pub(crate) fn compare(&self, one: &Value, other: &Value) -> Likeness {
        if self.same(one) == self.same(other) {
            Likeness::Same
        } else if self.action(one) == self.action(other) {
            Likeness::SameAction
        } else {
            Likeness::Different
        }
    }

    /// The arguments that both calls have, with values that are the same or alike.
    pub(crate) fn shared<'a>(
        &'a self,
        one: &'a Value,
        other: &'a Value,
    ) -> impl Iterator<Item = &'a str> {
        let hashed = |name, value| fingerprint(&self.given(name, value, Strictness::Loose));
        let shared = self.forms(one, Strictness::Loose).map(|(name, _)| name);
        shared.filter(move |&name| hashed(name, &one[name]) == hashed(name, &other[name]))
    }

    /// For each value, a hash of what it is about and one of how it is spelled. Two tools may give one
    /// id as a number and as a string, so that is no other spelling.
    pub(super) fn details<'a>(
        &self,
        values: impl Iterator<Item = (&'a String, &'a Value)>,
    ) -> Details {
        let detail = |(name, value): (&String, _)| {
            let hashed = |strictness| fingerprint(&self.given(name, value, strictness));
            let spelling = spelling::plain(value)
                .map_or_else(|| hashed(Strictness::Strict), |text| fingerprint(&text));
            (
                name.clone(),
                (hashed(Strictness::Loose).to_u64(), spelling.to_u64()),
            )
        };
        values.map(detail).collect()
    }

    /// Adds the call's key and what a repeat must match to `intent`.
    pub(super) fn complete(&self, id: u64, intent: Intent, arguments: &Value) -> Intent {
        let forms = self.forms(arguments, Strictness::Strict);
        let fields: BTreeMap<_, _> = forms
            .map(|(name, form)| (name, fingerprint(&form)))
            .collect();
        let named = fields
            .iter()
            .filter(|(name, _)| name.len() <= MOST_NAMED)
            .take(MOST_NAMED);
        let named = named
            .map(|(&name, hash)| (name.to_owned(), hash.to_u64() as u32))
            .collect();
        let all = arguments.as_object().into_iter().flatten();
        let shown: BTreeMap<_, _> = all
            .filter(|(name, value)| self.is_identity(name) && !value.is_null())
            .collect();
        intent
            .identity(&self.action(arguments))
            .showing(&shown)
            .must_match(&fields)
            .by_recipe(id, named)
    }

    fn hash(
        &self,
        arguments: &Value,
        strictness: Strictness,
        counts: impl Fn(&str) -> bool,
    ) -> Fingerprint {
        let forms = self
            .forms(arguments, strictness)
            .filter(|(name, _)| counts(name));
        // An exact field is marked, so that its key is not that of the loose form that it happens to be.
        let is_marked = |name| strictness == Strictness::Loose && self.exact.contains(name);
        let (exact, others): (BTreeMap<_, _>, BTreeMap<_, _>) =
            forms.partition(|(name, _)| is_marked(*name));
        if exact.is_empty() {
            fingerprint(&others)
        } else {
            fingerprint(&(exact, others))
        }
    }

    /// The arguments but the free text, without those that are as good as absent.
    fn forms<'a>(
        &'a self,
        arguments: &'a Value,
        strictness: Strictness,
    ) -> impl Iterator<Item = (&'a str, Form<'a>)> {
        let all = arguments.as_object().into_iter().flatten();
        all.filter(|(name, _)| !self.free_text.contains(*name))
            .filter_map(move |(name, value)| {
                let form = match self
                    .identity
                    .as_ref()
                    .is_some_and(|fields| fields.contains(name))
                {
                    true => self.given(name, value, strictness),
                    false => {
                        Form::argument(&self.shape, name, value, self.strictness(name, strictness))?
                    }
                };
                Some((name.as_str(), form))
            })
    }

    fn given<'a>(&'a self, name: &str, value: &'a Value, strictness: Strictness) -> Form<'a> {
        Form::given(&self.shape, name, value, self.strictness(name, strictness))
    }

    fn strictness(&self, name: &str, wanted: Strictness) -> Strictness {
        if self.exact.contains(name) {
            Strictness::Strict
        } else {
            wanted
        }
    }
}

/// Arguments have passed a limit on their depth, far below that of a fingerprint.
pub(super) fn fingerprint(value: &impl Serialize) -> Fingerprint {
    Fingerprint::of(value).expect("JSON of a checked depth has a fingerprint")
}
