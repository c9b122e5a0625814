use std::sync::Arc;

use foldhash::HashMap;

use crate::{
    Tool,
    harness::Shared,
    policy::{PolicyError, ToolPolicy},
    spec::Spec,
    stack::{self, Memory, Stack},
    status_tool::status_tool,
};

/// A set of tools, each with its layers, in the order in which they were given.
#[derive(Default)]
pub(crate) struct Toolbox {
    pub(crate) stacks: Vec<Stack>,
    by_name: HashMap<Arc<str>, usize>,
}

impl Toolbox {
    /// A tool that `earlier` has too keeps its breaker, limits, retry budget and cache.
    pub(crate) fn build(
        tools: Vec<Tool>,
        shared: &Shared,
        earlier: &Self,
    ) -> Result<Self, PolicyError> {
        let policy = &shared.policy;
        let mut found = policy.complaints_against(tools.iter().map(Tool::definition));
        if !shared.store_is_named {
            policy.check_without_store(tools.iter().map(Tool::definition), &mut found);
        }
        let mut compiled = Vec::new();
        for tool in &tools {
            let name = &tool.definition.name;
            let rules = policy
                .tools
                .get(name)
                .cloned()
                .unwrap_or_else(ToolPolicy::unlisted);
            let Some(spec) = Spec::compile(&tool.definition, rules, policy, &mut found) else {
                continue;
            };
            let status = status_tool(&spec, &shared.ledger);
            compiled.push((tool.clone(), spec));
            if let Some((status, rules)) = status {
                let taken = tools
                    .iter()
                    .any(|tool| tool.definition.name == status.definition.name);
                let clash = format_args!("there is a tool {:?} already", status.definition.name);
                found
                    .about(&["tools", name])
                    .when(taken, "offer_status", clash);
                let spec = Spec::compile(&status.definition, rules, policy, &mut found);
                compiled.extend(spec.map(|spec| (status, spec)));
            }
        }
        found.into_result(policy)?;

        let with_memory = |(tool, spec): (Tool, Spec)| {
            let kept = earlier.get(&spec.name).map(|stack| stack.memory.clone());
            let memory = kept.unwrap_or_else(|| Memory::new(&spec));
            (tool, Arc::new(spec), memory)
        };
        let stacks = stack::assemble(compiled.into_iter().map(with_memory).collect(), shared);
        let names = stacks.iter().map(|stack| stack.spec.name.clone());
        Ok(Self {
            by_name: names.zip(0..).collect(),
            stacks,
        })
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Stack> {
        self.by_name.get(name).map(|&index| &self.stacks[index])
    }
}
