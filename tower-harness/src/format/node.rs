use serde_json::Value;

use super::FormatError;

/// A place in a JSON document that can say where it is. Null and absent are the same, because SDKs
/// write unset fields either way.
#[derive(Clone)]
pub(super) struct Node<'a> {
    pub(super) value: &'a Value,
    pointer: String,
}

impl<'a> Node<'a> {
    pub(super) fn root(value: &'a Value) -> Self {
        let pointer = String::new();
        Self { value, pointer }
    }

    pub(super) fn get(&self, key: &str) -> Self {
        Self {
            value: &self.value[key],
            pointer: format!("{}/{key}", self.pointer),
        }
    }

    /// The first of these fields that is there.
    pub(super) fn any_of(&self, keys: &[&str]) -> Option<Self> {
        keys.iter().find_map(|key| self.get(key).present())
    }

    pub(super) fn present(self) -> Option<Self> {
        (!self.value.is_null()).then_some(self)
    }

    pub(super) fn str(&self) -> Option<&'a str> {
        self.value.as_str()
    }

    pub(super) fn required_str(&self) -> Result<&'a str, FormatError> {
        self.str().ok_or_else(|| self.expected("a string"))
    }

    /// An id or a name. An empty one is none.
    pub(super) fn label(&self) -> Option<String> {
        match self.value {
            Value::String(text) if !text.is_empty() => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }

    /// A string as it is, and any other value as JSON.
    pub(super) fn text(&self) -> String {
        match self.value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            value => value.to_string(),
        }
    }

    /// The text of content, which is a string or a list of typed parts.
    pub(super) fn content_text(&self) -> String {
        let is_part = |part: &Value| part["type"].is_string();
        let parts = self.value.as_array();
        let texts = parts
            .filter(|parts| parts.iter().all(is_part))
            .into_iter()
            .flatten()
            .filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()))
            .collect::<Vec<_>>();
        if texts.is_empty() {
            self.text()
        } else {
            texts.concat()
        }
    }

    pub(super) fn count(&self) -> u64 {
        self.value.as_u64().unwrap_or(0)
    }

    /// The items of a list that may be absent.
    pub(super) fn items(&self) -> Result<Vec<Self>, FormatError> {
        if self.value.is_null() {
            return Ok(Vec::new());
        }
        self.required_items()
    }

    pub(super) fn required_items(&self) -> Result<Vec<Self>, FormatError> {
        let items = self
            .value
            .as_array()
            .ok_or_else(|| self.expected("a list"))?;
        let node = |(index, value)| Self {
            value,
            pointer: format!("{}/{index}", self.pointer),
        };
        Ok(items.iter().enumerate().map(node).collect())
    }

    pub(super) fn object(self) -> Result<Self, FormatError> {
        if self.value.is_object() {
            Ok(self)
        } else {
            Err(self.expected("an object"))
        }
    }

    pub(super) fn expected(&self, kind: &str) -> FormatError {
        self.error(if self.value.is_null() {
            format!("is missing; it must be {kind}")
        } else {
            format!("must be {kind}")
        })
    }

    pub(super) fn error(&self, problem: impl Into<String>) -> FormatError {
        FormatError {
            pointer: self.pointer.clone(),
            problem: problem.into(),
        }
    }
}
