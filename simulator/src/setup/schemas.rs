//! The tools as their server describes them.

use serde_json::{Value, json};
use tower_harness::ToolDefinition;

use super::{Change, Check, Feature, Rules, Setup, Tool};

/// Which of a tool's services a request goes to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Endpoint {
    Main,
    Fallback,
    StatusCheck,
}

impl Setup {
    pub(crate) fn definitions(&self, version: usize) -> Vec<(Tool, Endpoint, ToolDefinition)> {
        let mut all = Vec::new();
        for rules in &self.versions[version] {
            let (tool, name) = (rules.tool, rules.tool.name());
            let parameters = self.parameters(rules, version);
            let define = |name: String| {
                let definition = ToolDefinition::new(name, "", parameters.clone());
                // Compiling schemas is much of a seed's time, so only garbage gets one to fail.
                match self.garbage {
                    true => definition.with_result(json!({
                        "type": "object",
                        "properties": { "ticket": {} },
                        "required": ["ticket"],
                    })),
                    false => definition,
                }
            };
            all.push((tool, Endpoint::Main, define(name.to_owned())));
            if rules.has_fallback {
                all.push((tool, Endpoint::Fallback, define(format!("{name}_backup"))));
            }
            if let Some(check) = rules.check {
                let properties = match check {
                    Check::ByKey => json!({ "key": {} }),
                    Check::ByNote => json!({ "item": {}, "amount": {}, "note": {} }),
                    Check::Coarse => json!({ "item": {}, "amount": {} }),
                };
                let schema = json!({ "type": "object", "properties": properties });
                let definition = ToolDefinition::new(format!("{name}_check"), "", schema);
                all.push((tool, Endpoint::StatusCheck, definition));
            }
        }
        all
    }

    fn parameters(&self, rules: &Rules, version: usize) -> Value {
        let mut properties = match rules.tool {
            Tool::Release => json!({ "batch": {} }),
            _ => json!({
                "item": self.shape.schema.parse::<Value>().expect("a shape's schema is JSON"),
                "amount": { "type": "number" },
            }),
        };
        if rules.tool != Tool::Release && self.has(Feature::Rewording) {
            properties["note"] = json!({});
        }
        if rules.tool == Tool::Cancel && self.has(Feature::Tickets) {
            properties["ticket"] = json!({});
        }
        if rules.keyed {
            properties["key"] = json!({});
        }
        if rules.tool.takes_extras() {
            properties["tip"] = match (self.change, version) {
                (Some(Change::NewDefault), 0) => json!({}),
                _ => json!({ "default": self.default_tip }),
            };
            if self.has(Feature::Alike) {
                properties["options"] = json!({ "properties": { "seat": { "default": "any" } } });
                properties["phone"] = json!({});
                properties["email"] = json!({});
            }
        }
        json!({ "type": "object", "properties": properties })
    }
}
