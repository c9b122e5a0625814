//! Which other actions a call bears on: those that it reopens or is reopened by, and those that a
//! status check would take for it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;
use tower_classify::Fingerprint;
use tower_idempotent::{Details, Scope, Topic};

use super::{Recipe, recipe::fingerprint};
use crate::{
    Policy,
    policy::{self, Identity},
};

pub(crate) struct Relations {
    own: Arc<Recipe>,
    reopened_by: Vec<Pair>,
    reopens: Vec<Pair>,
    check: Option<Check>,
    window: Duration,
}

/// A tool and one that reopens it. Both sides must work out the same.
struct Pair {
    reopened: String,
    /// The reopened tool's, which says what is alike.
    recipe: Arc<Recipe>,
    forever: bool,
    /// The identity fields that they share, and that the reopener always has.
    fields: Vec<String>,
    /// Those that it may leave out, and then reopens whatever their value.
    optional: Vec<String>,
    /// Of either kind, those that an action of the reopened tool may leave out.
    may_lack: Vec<String>,
}

/// A status check that is not given the attempt's key.
struct Check {
    name: String,
    fields: Vec<String>,
}

impl Relations {
    /// `recipes` has those of the tools that are present.
    pub(crate) fn of(name: &str, policy: &Policy, recipes: &HashMap<String, Arc<Recipe>>) -> Self {
        let (own, rules) = (&recipes[name], policy.tools.get(name));
        let pair = |reopened, by| Pair::new(reopened, by, own, policy, recipes);
        let reopened = policy
            .tools
            .iter()
            .filter(|(_, other)| other.reopened_by.iter().any(|by| by == name));
        let check = rules.and_then(|rules| {
            let checker = rules.status_check.as_ref()?;
            let asked = &recipes.get(checker)?.shape.root().properties;
            let has_key = rules
                .key_argument
                .as_ref()
                .is_some_and(|key| asked.contains_key(key));
            (!has_key).then(|| Check {
                name: format!("{checker}{}", rules.verdict_pointer()),
                fields: asked.keys().cloned().collect(),
            })
        });
        Self {
            own: own.clone(),
            reopened_by: rules
                .iter()
                .flat_map(|it| &it.reopened_by)
                .map(|by| pair(name, by))
                .collect(),
            reopens: reopened.map(|(other, _)| pair(other, name)).collect(),
            check,
            window: policy.run.window,
        }
    }

    pub(crate) fn reopens_any(&self) -> bool {
        !self.reopens.is_empty()
    }

    pub(crate) fn topics(&self, arguments: &Value, has_run: bool) -> Vec<Topic> {
        let mut topics = Vec::new();
        // A reopener goes by the first optional field that it has, so an action watches under each.
        for pair in &self.reopened_by {
            let details = self.details(&pair.recipe, arguments, pair.shared());
            let is_given = |name: &&String| details.contains_key(*name);
            let each = pair
                .optional
                .iter()
                .filter(is_given)
                .map(Some)
                .chain([None]);
            let subjects =
                each.map(|optional| subject(&details, pair.fields.iter().chain(optional)));
            let lacks_any = !pair.may_lack.iter().all(|name| is_given(&name));
            for subject in subjects.chain(lacks_any.then(|| pair.incomplete(&details))) {
                topics.push(Topic::watches(&pair.reopened, subject, details.clone()));
            }
        }
        for pair in &self.reopens {
            let details = self.details(&pair.recipe, arguments, pair.shared());
            let is_given = |name: &&String| details.contains_key(*name);
            let reopens =
                |subject, scope| Topic::reopens(&pair.reopened, subject, details.clone(), scope);
            let first = pair.optional.iter().find(is_given);
            topics.push(reopens(
                subject(&details, pair.fields.iter().chain(first)),
                Some(scope(pair.forever, has_run, self.window)),
            ));
            if pair.may_lack.iter().any(|name| is_given(&name)) {
                topics.push(reopens(pair.incomplete(&details), None));
            }
        }
        if let Some(Check { name, fields }) = &self.check {
            let details = self.details(&self.own, arguments, fields.iter());
            // A question that leaves a field out also finds the actions that have it.
            let is_certain = |name: &&String| self.own.always_has(name);
            let subject = match fields.iter().any(|name| is_certain(&name)) {
                true => subject(&details, fields.iter().filter(is_certain)),
                false => subject(&details, fields.iter()),
            };
            topics.push(Topic::checked_by(name, subject, details));
        }
        topics
    }

    /// What the call says of these fields, by itself or through a default, as `recipe` compares it.
    fn details<'a>(
        &'a self,
        recipe: &Recipe,
        arguments: &'a Value,
        fields: impl Iterator<Item = &'a String>,
    ) -> Details {
        let value = |name: &String| {
            let given = arguments.get(name).filter(|value| !value.is_null());
            given.or_else(|| self.own.default_of(name))
        };
        recipe.details(fields.filter_map(|name| Some((name, value(name)?))))
    }
}

fn subject<'a>(details: &Details, fields: impl Iterator<Item = &'a String>) -> Fingerprint {
    let about = fields.filter_map(|name| Some((name, details.get(name)?.0)));
    fingerprint(&about.collect::<BTreeMap<_, _>>())
}

impl Pair {
    fn new(
        reopened: &str,
        by: &str,
        own: &Arc<Recipe>,
        policy: &Policy,
        recipes: &HashMap<String, Arc<Recipe>>,
    ) -> Self {
        // `None` if that takes a schema which is not here.
        let fields = |tool: &str| -> Option<BTreeSet<&String>> {
            match policy.tools.get(tool).and_then(|it| it.identity.as_ref()) {
                Some(Identity::Fields(fields)) => Some(fields.iter().collect()),
                _ => recipes.get(tool).map(|recipe| {
                    recipe
                        .shape
                        .root()
                        .properties
                        .keys()
                        .filter(|name| recipe.is_identity(name))
                        .collect()
                }),
            }
        };
        let shared = [fields(reopened), fields(by)]
            .into_iter()
            .flatten()
            .reduce(|a, b| &a & &b);
        let shared = shared.unwrap_or_default();
        let always_has =
            |tool: &str, name: &String| recipes.get(tool).is_none_or(|it| it.always_has(name));
        let shared = || shared.iter().copied().cloned();
        let (fields, optional) = shared().partition(|name| always_has(by, name));
        Self {
            reopened: reopened.to_owned(),
            recipe: recipes.get(reopened).cloned().unwrap_or_else(|| {
                let exact = policy.tools.get(reopened).map(|it| &it.exact[..]);
                Arc::new(own.with_exact(exact.unwrap_or_default()))
            }),
            forever: policy
                .tools
                .get(reopened)
                .is_some_and(|it| it.scope == policy::Scope::Forever),
            fields,
            optional,
            may_lack: shared()
                .filter(|name| !always_has(reopened, name))
                .collect(),
        }
    }

    fn shared(&self) -> impl Iterator<Item = &String> {
        self.fields.iter().chain(&self.optional)
    }

    /// Where an action that leaves a field out meets the reopeners that give it.
    fn incomplete(&self, details: &Details) -> Fingerprint {
        let certain = self
            .fields
            .iter()
            .filter(|name| !self.may_lack.contains(name));
        fingerprint(&("incomplete", subject(details, certain)))
    }
}

pub(super) fn scope(forever: bool, has_run: bool, window: Duration) -> Scope {
    match (forever, has_run) {
        (true, _) => Scope::Forever,
        (false, true) => Scope::Run,
        (false, false) => Scope::Window(window),
    }
}
