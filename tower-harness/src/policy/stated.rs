//! Which keys a tool sets itself, since such a key wins over `[defaults]` whatever its value.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{
        DeserializeSeed, Error, IntoDeserializer, MapAccess, Visitor, value::MapAccessDeserializer,
    },
};

use super::ToolPolicy;

#[derive(Clone, Debug, Default)]
pub(super) struct StatedKeys(Vec<Cow<'static, str>>);

impl StatedKeys {
    pub(super) fn add(&mut self, key: impl Into<Cow<'static, str>>) {
        self.0.push(key.into());
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.0.iter().any(|stated| stated == key)
    }
}

// Two tools with the same values are equal, however they were written.
impl PartialEq for StatedKeys {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<'de> Deserialize<'de> for ToolPolicy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ToolTable)
    }
}

struct ToolTable;

impl<'de> Visitor<'de> for ToolTable {
    type Value = ToolPolicy;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of a tool's keys")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<ToolPolicy, A::Error> {
        let mut stated = StatedKeys::default();
        // This is the function that serde derives, which `remote = "Self"` keeps out of the trait.
        let tool = ToolPolicy::deserialize(MapAccessDeserializer::new(Noting(map, &mut stated)))?;
        let mut required = ["effect", "risk"].into_iter();
        match required.find(|key| tool.enabled && !stated.has(key)) {
            Some(key) => Err(A::Error::missing_field(key)),
            None => Ok(ToolPolicy { stated, ..tool }),
        }
    }
}

/// Notes each key as it is read. An error arises inside the parser, which then knows its line.
struct Noting<'a, T>(T, &'a mut StatedKeys);

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Noting<'_, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        self.0.next_key_seed(Noting(seed, &mut *self.1))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.0.next_value_seed(seed)
    }
}

impl<'de, K: DeserializeSeed<'de>> DeserializeSeed<'de> for Noting<'_, K> {
    type Value = K::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<K::Value, D::Error> {
        let key = String::deserialize(deserializer)?;
        self.1.add(key.clone());
        self.0.deserialize(key.into_deserializer())
    }
}
