//! A value as it is compared: strictly, or with all that may not matter left out.

use serde::{Serialize, Serializer};
use serde_json::Value;
use tower_classify::{Fingerprint, Unordered};

use super::{
    shape::{Node, Shape},
    spelling,
};

/// How many defaults within defaults are compared, since a schema's may never end.
const DEFAULTS_DEEP: u8 = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strictness {
    /// Equal for the same values: those that JSON or the schema calls equal.
    Strict,
    /// Equal for values that are alike.
    Loose,
}

#[derive(Clone, Copy)]
pub(super) struct Form<'a> {
    shape: &'a Shape,
    node: &'a Node,
    value: &'a Value,
    strictness: Strictness,
    defaults_left: u8,
}

impl<'a> Form<'a> {
    /// The argument `name`, even if it is a default.
    pub(super) fn given(
        shape: &'a Shape,
        name: &str,
        value: &'a Value,
        strictness: Strictness,
    ) -> Self {
        Self::root(shape, value, strictness).at(name, value)
    }

    /// The argument `name`, unless it is as good as absent.
    pub(super) fn argument(
        shape: &'a Shape,
        name: &str,
        value: &'a Value,
        strictness: Strictness,
    ) -> Option<Self> {
        Self::root(shape, value, strictness).member(name, value)
    }

    fn root(shape: &'a Shape, value: &'a Value, strictness: Strictness) -> Self {
        Self {
            shape,
            node: shape.root(),
            value,
            strictness,
            defaults_left: DEFAULTS_DEEP,
        }
    }

    fn at(self, name: &str, value: &'a Value) -> Self {
        let node = self
            .node
            .properties
            .get(name)
            .map_or(self.node.entries, |property| property.node);
        Self {
            node: self.shape.node(node),
            value,
            ..self
        }
    }

    fn member(self, name: &str, value: &'a Value) -> Option<Self> {
        let (member, is_loose) = (self.at(name, value), self.strictness == Strictness::Loose);
        let is_absent = match self.node.properties.get(name) {
            None => is_loose && !self.node.takes_any_name(),
            Some(_) if is_loose && member.is_empty() => true,
            Some(property) => {
                (is_loose || property.has_one_default)
                    && property
                        .defaults
                        .iter()
                        .any(|default| member.equals(default))
            }
        };
        (!is_absent).then_some(member)
    }

    fn members(self) -> impl Iterator<Item = (&'a String, Self)> {
        let all = self.value.as_object().into_iter().flatten();
        all.filter_map(move |(name, value)| Some((name, self.member(name, value)?)))
    }

    fn is_empty(self) -> bool {
        self.value.is_null() || self.value.is_object() && self.members().next().is_none()
    }

    fn equals(self, default: &'a Value) -> bool {
        let as_deep = |value| {
            let defaults_left = self.defaults_left.checked_sub(1)?;
            Fingerprint::of(&Self {
                value,
                defaults_left,
                ..self
            })
            .ok()
        };
        self.value == default
            || as_deep(default).is_some_and(|default| as_deep(self.value) == Some(default))
    }
}

impl Serialize for Form<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_loose = self.strictness == Strictness::Loose;
        match self.value {
            Value::Object(_) => serializer.collect_map(self.members()),
            Value::Array(items) => {
                let items = items.iter().enumerate().map(|(at, value)| {
                    let node = self.node.first_items.get(at).unwrap_or(&self.node.items);
                    Self {
                        node: self.shape.node(*node),
                        value,
                        ..*self
                    }
                });
                match is_loose && self.node.is_set {
                    true => Unordered(&items.collect::<Vec<_>>()).serialize(serializer),
                    false => serializer.collect_seq(items),
                }
            }
            scalar if is_loose => spelling::loose(scalar, self.node.format).serialize(serializer),
            scalar => scalar.serialize(serializer),
        }
    }
}
