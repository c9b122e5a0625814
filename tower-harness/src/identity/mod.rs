//! Which action a call is, by its tool's policy.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde::{Serialize, Serializer};
use serde_json::Value;
use tower_classify::Fingerprint;
use tower_idempotent::Intent;

use crate::{
    Code, Failure, Invocation, Policy, ToolDefinition,
    policy::{Identity, Scope, ToolPolicy},
};

/// The part that each argument plays in the ledger.
pub(crate) struct Roles {
    tool: Arc<str>,
    identity: Identity,
    ignored: Vec<String>,
    /// The arguments that the schema names, unless it invites others.
    declared: Option<Vec<String>>,
    /// A default that is spelled out means the same as one that is left out.
    defaults: Vec<(String, Value)>,
    /// The identity fields that this tool shares with all that it reopens or is reopened by.
    subject: Vec<String>,
    scope: Scope,
    window: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Identity,
    MustMatch,
    Ignored,
}

impl Roles {
    pub(crate) fn of(
        definition: &ToolDefinition,
        tool: &ToolPolicy,
        policy: &Policy,
    ) -> Option<Self> {
        let schema = &definition.parameters;
        let names: Vec<_> = definition
            .argument_names()
            .into_iter()
            .map(str::to_owned)
            .collect();
        let invites_others = names.is_empty()
            || schema.get("patternProperties").is_some()
            || schema
                .get("additionalProperties")
                .is_some_and(|others| others != false);
        let properties = schema["properties"].as_object().into_iter().flatten();
        Some(Self {
            tool: definition.name.as_str().into(),
            identity: tool.identity.clone()?,
            ignored: tool
                .free_text
                .iter()
                .chain(&tool.key_argument)
                .cloned()
                .collect(),
            declared: (!invites_others).then_some(names),
            defaults: properties
                .filter_map(|(name, schema)| Some((name.clone(), schema.get("default")?.clone())))
                .collect(),
            subject: shared_identity(&definition.name, policy),
            scope: tool.scope,
            window: policy.run.window,
        })
    }

    /// Refuses arguments that lack an identity field, since such calls would all be one action.
    pub(crate) fn check(&self, arguments: &Value) -> Result<(), Failure> {
        let Identity::Fields(fields) = &self.identity else {
            return Ok(());
        };
        fields
            .iter()
            .find(|&field| arguments[field].is_null())
            .map_or(Ok(()), |field| {
                let message = format!(
                    "`{field}` says which action this is, so it must be given and not null"
                );
                Err(Failure::new(Code::InvalidArguments, message))
            })
    }

    pub(crate) fn intent(&self, call: &Invocation) -> Intent {
        let intent = self.unedited_intent(call);
        match &call.parts.original {
            Some(original) => intent.edited_from(self.unedited_intent(original), call.arguments()),
            None => intent,
        }
    }

    fn unedited_intent(&self, call: &Invocation) -> Intent {
        let arguments = call.arguments();
        // One object and not a list of fields, so that reordering a policy's list changes no key.
        let members = self.sort(arguments);
        let mut intent = owned_by(Intent::new(self.tool.clone()), call)
            .identity(&Part(&members, Role::Identity))
            .must_match(&Part(&members, Role::MustMatch));
        if let Some(number) = call.parts.context.sequence {
            intent = intent.sequence(number);
        }
        if !self.subject.is_empty() {
            let values = self
                .subject
                .iter()
                .map(|field| WithoutNulls(&arguments[field]));
            intent = intent.subject(&values.collect::<Vec<_>>());
        }
        match self.scope {
            Scope::Forever => intent.forever(),
            Scope::Run if call.run().is_none() => intent.window(self.window),
            Scope::Run => intent,
        }
    }

    /// Equal for the calls of one run that are the same action.
    pub(crate) fn action(&self, call: &Invocation) -> Option<Fingerprint> {
        let members = self.sort(call.arguments());
        let identity = Part(&members, Role::Identity);
        Fingerprint::of(&(&self.tool, identity, call.parts.context.sequence)).ok()
    }

    fn sort<'a>(&self, arguments: &'a Value) -> Vec<Member<'a>> {
        let member =
            |(name, value): (&'a String, _)| (self.role(name, value), name.as_str(), value);
        arguments
            .as_object()
            .map_or_else(Vec::new, |all| all.iter().map(member).collect())
    }

    fn role(&self, name: &String, value: &Value) -> Role {
        let is_default = || {
            self.defaults
                .iter()
                .any(|(key, default)| key == name && default == value)
        };
        match &self.identity {
            Identity::Fields(fields) if fields.contains(name) => Role::Identity,
            _ if value.is_null() || self.ignored.contains(name) || is_default() => Role::Ignored,
            // An argument that the model made up must not turn a repeat into a new action.
            Identity::All
                if self
                    .declared
                    .as_ref()
                    .is_none_or(|names| names.contains(name)) =>
            {
                Role::Identity
            }
            _ => Role::MustMatch,
        }
    }
}

/// Puts the call's run and caller in an intent.
pub(crate) fn owned_by(mut intent: Intent, call: &Invocation) -> Intent {
    if let Some(run) = call.run() {
        intent = intent.in_run(run);
    }
    match call.caller() {
        Some(caller) => intent.caller(caller),
        None => intent,
    }
}

/// The identity fields common to every tool that `reopened_by` links with `tool`. With them,
/// cancelling one booking reopens only that booking.
fn shared_identity(tool: &str, policy: &Policy) -> Vec<String> {
    let mut linked = BTreeSet::from([tool]);
    let mut unvisited = vec![tool];
    while let Some(tool) = unvisited.pop() {
        for (name, other) in &policy.tools {
            for by in other
                .reopened_by
                .iter()
                .filter(|by| name == tool || *by == tool)
            {
                unvisited.extend(
                    [name, by]
                        .map(String::as_str)
                        .into_iter()
                        .filter(|&end| linked.insert(end)),
                );
            }
        }
    }
    let fields = |tool: &&str| match policy
        .tools
        .get(*tool)
        .and_then(|tool| tool.identity.as_ref())
    {
        Some(Identity::Fields(fields)) if linked.len() > 1 => fields.iter().cloned().collect(),
        _ => BTreeSet::new(),
    };
    let shared = linked.iter().map(fields).reduce(|a, b| &a & &b);
    shared.into_iter().flatten().collect()
}

type Member<'a> = (Role, &'a str, &'a Value);

/// The arguments that have one role.
struct Part<'a>(&'a [Member<'a>], Role);

impl Serialize for Part<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let own = self.0.iter().filter(|(role, ..)| *role == self.1);
        serializer.collect_map(own.map(|&(_, name, value)| (name, WithoutNulls(value))))
    }
}

/// A value in which a null member and an absent one are the same, at any depth.
struct WithoutNulls<'a>(&'a Value);

impl Serialize for WithoutNulls<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Self)),
            Value::Object(members) => {
                let present = members.iter().filter(|(_, value)| !value.is_null());
                serializer.collect_map(present.map(|(name, value)| (name, Self(value))))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}
