use std::sync::Arc;

use foldhash::HashMap;

use super::{Resources, Reversal, Sender, Stacks, Stage, sender::ToolState};
use crate::{
    Effect, Tool,
    policy::PolicyError,
    tool::{Spec, status_tool},
};

/// A tool with all of its layers.
pub(crate) struct ToolStack {
    pub(crate) spec: Arc<Spec>,
    pub(crate) service: Stage,
    /// Absent if no call needs a person.
    pub(crate) ask: Option<Stage>,
    /// Absent for a read.
    pub(crate) reversal: Option<Reversal>,
    state: ToolState,
}

/// A set of tools, each with its layers, in the order in which they were given.
#[derive(Default)]
pub(crate) struct Toolbox {
    pub(crate) stacks: Vec<ToolStack>,
    by_name: HashMap<Arc<str>, usize>,
}

impl Toolbox {
    /// A tool that `earlier` has under the same policy keeps its breaker, limits, retry budget and cache.
    pub(crate) fn build(
        mut tools: Vec<Tool>,
        shared: &Resources,
        earlier: &Self,
    ) -> Result<Self, PolicyError> {
        let Resources { policy, ledger, .. } = shared;
        tools.retain(|tool| policy.is_enabled(&tool.definition.name));
        let mut found = policy.complaints_against(tools.iter().map(Tool::definition));
        if !shared.store_is_named {
            policy.check_without_store(tools.iter().map(Tool::definition), &mut found);
        }
        let mut specs = Vec::new();
        for tool in &tools {
            let rules = policy.for_tool(&tool.definition.name);
            specs.extend(
                Spec::compile(&tool.definition, rules, policy, ledger, &mut found)
                    .map(|spec| (tool, spec)),
            );
        }
        let recipes = specs
            .iter()
            .map(|(_, spec)| (spec.name.to_string(), spec.recipe.clone()))
            .collect();
        let mut compiled = Vec::new();
        for (tool, mut spec) in specs {
            spec.relate(policy, &recipes);
            let spec = Arc::new(spec);
            compiled.push((tool.clone(), spec.clone()));
            if let Some((status, rules)) = status_tool(&spec, ledger) {
                let name = &status.definition.name;
                let taken = tools.iter().any(|tool| tool.definition.name == *name);
                let clash = format_args!("there is a tool {name:?} already");
                found
                    .about(&["tools", &spec.name])
                    .when(taken, "offer_status", clash);
                let spec = Spec::compile(&status.definition, rules, policy, ledger, &mut found);
                compiled.extend(spec.map(|spec| (status, Arc::new(spec))));
            }
        }
        found.into_result(policy)?;

        let sender = |(tool, spec): (Tool, Arc<Spec>)| {
            let kept = earlier
                .get(&spec.name)
                .filter(|it| it.spec.policy == spec.policy);
            let state = kept.map_or_else(|| ToolState::new(&spec), |it| it.state.clone());
            Sender::new(&tool, spec, state)
        };
        let senders: Vec<_> = compiled.into_iter().map(sender).collect();
        let by_name = senders.iter().map(|it| (it.spec.name.clone(), it.clone()));
        let layers = Stacks {
            shared,
            senders: by_name.collect(),
        };
        let stack = |Sender { spec, state, .. }| {
            let (service, reversal) = match spec.policy.effect {
                Effect::Read => (layers.read(&spec), None),
                _ => (layers.write(&spec), Some(layers.reversal(&spec))),
            };
            ToolStack {
                ask: spec.is_gated().then(|| layers.ask(&spec)),
                spec,
                service,
                reversal,
                state,
            }
        };
        let stacks: Vec<_> = senders.into_iter().map(stack).collect();
        let names = stacks.iter().map(|stack| stack.spec.name.clone());
        Ok(Self {
            by_name: names.zip(0..).collect(),
            stacks,
        })
    }

    pub(crate) fn get(&self, name: &str) -> Option<&ToolStack> {
        self.by_name.get(name).map(|&index| &self.stacks[index])
    }
}
