//! Stand-ins for the argument names that a provider would refuse, such as `filter[id]`.

use std::mem;

use serde_json::{Map, Value};

use super::{Format, names};
use crate::{ToolCall, call::Arguments};

/// Each of one tool's top-level arguments that has a stand-in: its own name, and the one on the wire.
#[derive(Debug, Default)]
pub(super) struct Renames(Vec<(String, String)>);

impl Renames {
    /// Puts stand-ins in the root of a schema.
    pub(super) fn apply(format: Format, root: &mut Map<String, Value>) -> Self {
        let Some(Value::Object(properties)) = root.get_mut("properties") else {
            return Self::default();
        };
        let refused = (properties.keys()).filter(|name| !format.dialect().allows_argument(name));
        let renames = Self((refused.map(|name| (name.clone(), names::alias(name)))).collect());
        for (own, _) in &renames.0 {
            // Descriptions and the harness's complaints still use its own name.
            if let Some(Value::Object(property)) = properties.get_mut(own) {
                let about = property.get("description").and_then(Value::as_str);
                let about = format!("Stands for `{own}`. {}", about.unwrap_or_default());
                property.insert("description".into(), about.trim_end().into());
            }
        }
        rename_keys(properties, |name| renames.stand_in(name));
        let required = root.get_mut("required").and_then(Value::as_array_mut);
        for name in required.into_iter().flatten() {
            if let Some(stand_in) = name.as_str().and_then(|name| renames.stand_in(name)) {
                *name = stand_in.into();
            }
        }
        renames
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn hide(&self, call: &mut ToolCall) {
        rename_arguments(call, |name| self.stand_in(name));
    }

    pub(super) fn restore(&self, call: &mut ToolCall) {
        rename_arguments(call, |name| {
            let pair = self.0.iter().find(|(_, stand_in)| stand_in == name);
            pair.map(|(own, _)| own.as_str())
        });
    }

    fn stand_in(&self, name: &str) -> Option<&str> {
        let pair = self.0.iter().find(|(own, _)| own == name);
        pair.map(|(_, stand_in)| stand_in.as_str())
    }
}

fn rename_arguments<'a>(call: &mut ToolCall, new_name: impl Fn(&str) -> Option<&'a str>) {
    if let Arguments::Text(text) = &call.arguments
        && let Ok(parsed) = serde_json::from_str(text)
    {
        call.arguments = Arguments::Parsed(parsed);
    }
    if let Arguments::Parsed(Value::Object(arguments)) = &mut call.arguments {
        let given = arguments.len();
        rename_keys(arguments, new_name);
        if arguments.len() < given {
            let reason = "an argument is given twice, under its own name and under its stand-in";
            call.arguments = Arguments::Unusable(reason.to_owned());
        }
    }
}

fn rename_keys<'a>(object: &mut Map<String, Value>, new_name: impl Fn(&str) -> Option<&'a str>) {
    let rename = |(name, value): (String, _)| (new_name(&name).map_or(name, Into::into), value);
    *object = mem::take(object).into_iter().map(rename).collect();
}
