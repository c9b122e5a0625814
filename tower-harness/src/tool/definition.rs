use serde_json::Value;

use crate::identity::branches;

/// A tool as a model is told of it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolDefinition {
    /// The name that calls and the policy use.
    pub name: String,
    /// What the tool does. May be empty.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
    /// The JSON Schema of its result.
    pub result: Option<Value>,
    /// Whether someone else wrote the schemas, such as an MCP server. They are then
    /// [read leniently](tower_schema::Schema::foreign).
    pub is_foreign: bool,
}

impl ToolDefinition {
    /// A definition with no result schema.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters,
            result: None,
            is_foreign: false,
        }
    }

    /// Sets the JSON Schema that every result must satisfy.
    #[must_use]
    pub fn with_result(mut self, schema: Value) -> Self {
        self.result = Some(schema);
        self
    }

    /// Drops the other arguments from the schema's own `properties` and `required`.
    pub(crate) fn retain_arguments(&mut self, keep: impl Fn(&str) -> bool) {
        if let Some(Value::Object(properties)) = self.parameters.get_mut("properties") {
            properties.retain(|name, _| keep(name));
        }
        if let Some(Value::Array(required)) = self.parameters.get_mut("required") {
            required.retain(|name| name.as_str().is_none_or(&keep));
        }
    }

    /// The top-level arguments that the schema names, also through `$ref` and its combinators.
    pub(crate) fn argument_names(&self) -> Vec<&str> {
        field_names(&self.parameters)
    }
}

pub(crate) fn field_names(root: &Value) -> Vec<&str> {
    let properties = branches(root, [root])
        .into_iter()
        .filter_map(|it| it["properties"].as_object());
    let mut names: Vec<_> = properties
        .flat_map(|it| it.keys().map(String::as_str))
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}
