use serde_json::{Value, json};

use super::{FormatError, node::Node, schema};
use crate::ToolDefinition;

const PARAMETERS: &[&str] = &[
    "input_schema",
    "inputSchema",
    "parametersJsonSchema",
    "parameters_json_schema",
];
const RESULT: &[&str] = &[
    "outputSchema",
    "output_schema",
    "responseJsonSchema",
    "response_json_schema",
];

/// Reads a list of tools in the shape of any [`Format`](super::Format), or of MCP.
///
/// The list may be the `tools` of an object, such as a request or the result of `tools/list`. A
/// provider's own tool that has no name, such as OpenAI's web search, is left out. A tool in MCP's
/// shape is [foreign](ToolDefinition::is_foreign).
pub fn definitions(list: &Value) -> Result<Vec<ToolDefinition>, FormatError> {
    let mut list = Node::root(list);
    for wrapper in ["result", "tools"] {
        list = list.get(wrapper).present().unwrap_or(list);
    }
    let mut tools = Vec::new();
    let entries = list.required_items();
    for entry in entries.map_err(|_| list.expected("a list of tools"))? {
        let entry = entry.object()?;
        if let Some(group) = entry.any_of(&["functionDeclarations", "function_declarations"]) {
            for declaration in group.items()? {
                tools.push(definition(&declaration, schema::from_openapi)?);
            }
            continue;
        }
        let is_builtin = entry
            .get("type")
            .str()
            .is_some_and(|kind| kind != "function");
        let entry = entry.any_of(&["function", "custom"]).unwrap_or(entry);
        if !is_builtin || entry.get("name").present().is_some() {
            tools.push(definition(&entry, Value::clone)?);
        }
    }
    Ok(tools)
}

/// `convert` applies to `parameters` and `response`, the keys under which Gemini has no JSON Schema.
fn definition(
    tool: &Node<'_>,
    convert: fn(&Value) -> Value,
) -> Result<ToolDefinition, FormatError> {
    let schema = |keys, other_key| match (tool.any_of(keys), tool.get(other_key).present()) {
        (Some(schema), _) => Ok(Some(schema.object()?.value.clone())),
        (None, Some(schema)) => Ok(Some(convert(schema.object()?.value))),
        (None, None) => Ok::<_, FormatError>(None),
    };
    let name = tool.get("name");
    if name.required_str()?.is_empty() {
        return Err(name.error("is empty"));
    }
    Ok(ToolDefinition {
        name: name.text(),
        description: tool.get("description").text(),
        parameters: schema(PARAMETERS, "parameters")?.unwrap_or_else(|| json!({"type": "object"})),
        result: schema(RESULT, "response")?,
        is_foreign: tool.any_of(&["inputSchema"]).is_some(),
    })
}
