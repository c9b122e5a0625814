//! Where an undo's arguments come from, and whether they can.

use serde::Deserialize;
use serde_json::Value;

use super::{Identity, ToolPolicy, complaints::Table};
use crate::{ToolDefinition, tool::field_names};

const KEY: &str = "undo_arguments";

/// The source of one argument of an [`undo`](ToolPolicy::undo).
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"expected a pointer such as "/result/id", or a constant such as { value = 1 }"#
)]
#[non_exhaustive]
pub enum UndoArgument {
    /// A JSON pointer into the step's `/arguments` or `/result`, or `/key` for its idempotency key.
    Pointer(String),
    /// The same for every undo.
    Constant {
        /// The argument.
        value: Value,
    },
}

impl ToolPolicy {
    pub(super) fn check_undo(&self, table: &mut Table<'_>) {
        let mapped = !self.undo_arguments.is_empty();
        table
            .when(mapped && self.undo.is_none(), KEY, "there is no `undo`")
            .when(
                self.irreversible && self.undo.is_some(),
                "undo",
                "an irreversible tool has no undo",
            );
        for (name, source) in &self.undo_arguments {
            if let UndoArgument::Pointer(pointer) = source {
                let root = pointer
                    .strip_prefix('/')
                    .and_then(|it| it.split('/').next());
                table.when(
                    !matches!(root, Some("arguments" | "result")) && pointer != "/key",
                    KEY,
                    format_args!(
                        "{name:?} must point into /arguments or /result, or be /key; a constant is \
                         written {{ value = {pointer:?} }}"
                    ),
                );
            }
        }
    }

    pub(super) fn check_undo_fits(
        &self,
        step: &ToolDefinition,
        (rules, undo): (&Self, &ToolDefinition),
        table: &mut Table<'_>,
    ) {
        let mut names = undo.argument_names();
        names.retain(|&name| rules.key_argument.as_deref() != Some(name));
        for name in self.undo_arguments.keys() {
            table.when(
                !names.contains(&name.as_str()),
                KEY,
                format_args!(
                    "{:?} takes no argument {name:?}; it takes {names:?}",
                    undo.name
                ),
            );
        }
        for name in names {
            let (key, pointers) = match self.undo_arguments.get(name) {
                Some(UndoArgument::Pointer(pointer)) => (KEY, vec![pointer.clone()]),
                Some(UndoArgument::Constant { .. }) => continue,
                None => ("undo", pointers_by_name(name).into()),
            };
            let sources: Vec<_> = (pointers.iter())
                .filter_map(|pointer| self.schema_at(step, pointer))
                .collect();
            let needed = key == KEY || rules.requires(undo, name);
            table.when(
                needed && sources.is_empty(),
                key,
                format_args!(
                    "{:?} needs {name:?}, and this tool has no {}; say in `{KEY}` where it comes from",
                    undo.name,
                    pointers.join(" or "),
                ),
            );
            let wanted = &undo.parameters["properties"][name];
            table.when(
                !sources.is_empty() && sources.iter().all(|source| cannot_fit(source, wanted)),
                key,
                format_args!(
                    "{name:?} of {:?} has another type than its source",
                    undo.name
                ),
            );
        }
    }

    fn requires(&self, definition: &ToolDefinition, name: &str) -> bool {
        let required = definition.parameters["required"].as_array();
        required.is_some_and(|required| required.iter().any(|it| it == name))
            || matches!(&self.identity, Some(Identity::Fields(it)) if it.iter().any(|it| it == name))
    }

    /// The schema of what `pointer` finds in a step: null if it is unknown, `None` if there can be
    /// nothing there.
    fn schema_at<'a>(&self, step: &'a ToolDefinition, pointer: &str) -> Option<&'a Value> {
        let mut parts = pointer.split('/').skip(1);
        let (root, field) = (parts.next(), parts.next());
        let schema = match (root, &step.result) {
            (Some("arguments"), _) if field.is_some() && field == self.key_argument.as_deref() => {
                return None;
            }
            (Some("arguments"), _) => &step.parameters,
            (Some("result"), Some(result)) => result,
            _ => &Value::Null,
        };
        let Some(field) = field else {
            return Some(schema);
        };
        let field = field.replace("~1", "/").replace("~0", "~");
        let (names, types) = (field_names(schema), types(schema));
        let is_open = names.is_empty()
            || !schema["additionalProperties"].is_null() && schema["additionalProperties"] != false;
        let has_fields = types.is_empty()
            || types.contains(&"object")
            || types.contains(&"array") && field.parse::<usize>().is_ok();
        let is_there = has_fields && (is_open || names.contains(&field.as_str()));
        is_there.then(|| match parts.next() {
            None => &schema["properties"][&field],
            Some(_) => &Value::Null,
        })
    }

    fn may_be_in_result(&self, tool: &ToolDefinition, name: &str) -> bool {
        let [in_result, _] = pointers_by_name(name);
        match tool.result {
            Some(_) => self.schema_at(tool, &in_result).is_some(),
            None => !tool.argument_names().contains(&name),
        }
    }

    /// The arguments of this tool's `undo` for a step, given as `{ arguments, result, key }`.
    /// It never gives a part of them: without its ticket, a cancellation might mean "all".
    pub(crate) fn arguments_of_undo(
        &self,
        (rules, undo): (&Self, &ToolDefinition),
        (tool, step): (&ToolDefinition, &Value),
        has_whole_result: bool,
    ) -> Result<Value, String> {
        let find = |pointer: &String| step.pointer(pointer).filter(|value| !value.is_null());
        let mut arguments = serde_json::Map::new();
        for name in undo.argument_names() {
            let value = match self.undo_arguments.get(name) {
                Some(UndoArgument::Constant { value }) => Some(value),
                Some(UndoArgument::Pointer(pointer)) => {
                    Some(find(pointer).ok_or_else(|| format!("the step has no {pointer}"))?)
                }
                None => match pointers_by_name(name).each_ref().map(find) {
                    [Some(result), Some(argument)] if result != argument => {
                        return Err(format!(
                            "the step's result and arguments differ in {name:?}; choose one in `{KEY}`"
                        ));
                    }
                    [None, None]
                        if !has_whole_result
                            && !rules.free_text.iter().any(|it| it == name)
                            && self.may_be_in_result(tool, name) =>
                    {
                        return Err(format!(
                            "{name:?} may be in the step's result, which is not known"
                        ));
                    }
                    [result, argument] => result.or(argument),
                },
            };
            arguments.extend(value.map(|value| (name.to_owned(), value.clone())));
        }
        Ok(arguments.into())
    }
}

fn pointers_by_name(name: &str) -> [String; 2] {
    let field = name.replace('~', "~0").replace('/', "~1");
    [format!("/result/{field}"), format!("/arguments/{field}")]
}

fn types(schema: &Value) -> Vec<&str> {
    let kind = &schema["type"];
    let kinds = kind
        .as_array()
        .map_or(std::slice::from_ref(kind), Vec::as_slice);
    let kinds = kinds.iter().filter_map(Value::as_str);
    kinds
        .map(|kind| if kind == "integer" { "number" } else { kind })
        .collect()
}

fn cannot_fit(source: &Value, wanted: &Value) -> bool {
    let (source, wanted) = (types(source), types(wanted));
    let shared = source
        .iter()
        .any(|kind| *kind != "null" && wanted.contains(kind));
    !source.is_empty() && !wanted.is_empty() && !shared
}
