//! The servers' tools, merged under one harness.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use rmcp::model::{self, JsonObject, ToolAnnotations};
use tower::service_fn;
use tower_classify::warning::WarningLimit;

use super::{notice, remote_tool::RemoteTool};
use crate::{
    Effect, Harness, Policy, Tool, ToolDefinition,
    mcp::{SetupError, definition, tool_result, tool_schemas, upstream::Upstream},
    tool::schemas::{RESULT_LIMITS, foreign_schema},
};

pub(super) struct Catalog {
    pub(super) harness: Harness,
    /// As clients see them, with the harness's own status tools.
    pub(super) listed: Vec<model::Tool>,
    entries: HashMap<String, CatalogTool>,
    /// The lists that it was made from.
    sources: Vec<Arc<[model::Tool]>>,
}

#[derive(Clone)]
struct CatalogTool {
    offered: model::Tool,
    listed_output: Option<Arc<JsonObject>>,
    remote: Arc<RemoteTool>,
    tool: Tool,
}

/// Why a tool is withheld.
pub(super) struct Withheld {
    pub(super) error: SetupError,
    /// Whether the policy can mend it. If not, it is no reason to refuse to start.
    pub(super) is_policy_fault: bool,
}

impl Catalog {
    pub(super) fn empty(harness: Harness) -> Self {
        Self {
            harness,
            listed: Vec::new(),
            entries: HashMap::new(),
            sources: Vec::new(),
        }
    }

    pub(super) fn remote(&self, name: &str) -> Option<&Arc<RemoteTool>> {
        self.entries.get(name).map(|entry| &entry.remote)
    }

    pub(super) fn find(&self, name: &str) -> Option<&model::Tool> {
        self.entries.get(name).map(|entry| &entry.offered)
    }

    /// The tools as their servers describe them, under the names that clients use.
    pub(super) fn as_offered(&self) -> Vec<model::Tool> {
        let offered = |listed: &model::Tool| {
            let mut tool = self.find(&listed.name)?.clone();
            tool.name = listed.name.clone();
            Some(tool)
        };
        self.listed.iter().filter_map(offered).collect()
    }

    /// The catalog for the servers' present tools, unless those are unchanged.
    pub(super) fn revise(&self, upstreams: &[Arc<Upstream>]) -> Option<(Self, Vec<Withheld>)> {
        let sources: Vec<_> = upstreams.iter().map(|it| it.offer().tools).collect();
        if sources
            .iter()
            .map(Arc::as_ptr)
            .eq(self.sources.iter().map(Arc::as_ptr))
        {
            return None;
        }
        let policy = self.harness.policy();
        let mut offers = Vec::new();
        for (upstream, tools) in upstreams.iter().zip(&sources) {
            let named = |tool: &model::Tool| format!("{}{}", upstream.prefix, tool.name);
            offers.extend(tools.iter().map(|tool| (named(tool), upstream, tool)));
        }
        offers.retain(|(name, ..)| policy.is_enabled(name));
        let order: Vec<_> = offers.iter().map(|(name, ..)| name.clone()).collect();
        // A name stays with the server that has it, and with it the policy's trust.
        offers.sort_by_key(|(name, upstream, _)| {
            self.remote(name)
                .is_none_or(|it| !Arc::ptr_eq(&it.upstream, upstream))
        });

        let mut entries = HashMap::<String, CatalogTool>::new();
        let mut withheld = Vec::new();
        let mut withhold = |error, is_policy_fault| {
            withheld.push(Withheld {
                error,
                is_policy_fault,
            })
        };
        for (name, upstream, offered) in offers {
            match entries.get(&name).map(|entry| &entry.remote.upstream) {
                Some(owner) if Arc::ptr_eq(owner, upstream) => {}
                Some(owner) => {
                    let (first, second) = (owner.name.clone(), upstream.name.clone());
                    withhold(
                        SetupError::Clash {
                            tool: name,
                            first,
                            second,
                        },
                        true,
                    );
                }
                None => {
                    let entry = self.entry(&name, upstream, offered, policy);
                    entries.insert(name, entry);
                }
            }
        }

        let harness = loop {
            let tools = order.iter().filter_map(|name| entries.get(name));
            let mut seen = HashSet::new();
            let tools = tools.filter(|entry| seen.insert(Arc::as_ptr(&entry.remote)));
            let error = match self
                .harness
                .with_tools(tools.map(|entry| entry.tool.clone()))
            {
                Ok(harness) => break harness,
                Err(error) => error,
            };
            let blamed: Vec<_> = error
                .faults()
                .iter()
                .filter_map(|it| it.tool.as_ref())
                .collect();
            let is_policy_fault = blamed.iter().any(|&name| policy.tools.contains_key(name));
            let before = entries.len();
            entries.retain(|name, _| !blamed.contains(&name));
            withhold(error.into(), is_policy_fault);
            if entries.len() == before {
                entries = self.entries.clone();
                break self.harness.clone();
            }
        };
        let definitions = harness.definitions();
        let describe =
            |definition: &ToolDefinition| describe(definition, entries.get(&definition.name));
        let listed = definitions.iter().map(describe).collect();
        Some((
            Self {
                harness,
                listed,
                entries,
                sources,
            },
            withheld,
        ))
    }

    fn entry(
        &self,
        name: &str,
        upstream: &Arc<Upstream>,
        offered: &model::Tool,
        policy: &Policy,
    ) -> CatalogTool {
        if let Some(known) = self.entries.get(name)
            && known.offered == *offered
            && Arc::ptr_eq(&known.remote.upstream, upstream)
        {
            return known.clone();
        }
        let rules = policy.tools.get(name);
        let check_formats = rules.is_some_and(|it| it.check_formats);
        let output = offered.output_schema.as_deref().map(|schema| {
            foreign_schema(name, "result", schema.clone().into(), check_formats)
                .limits(RESULT_LIMITS)
        });
        let settings = policy.for_tool(name);
        let remote = Arc::new(RemoteTool {
            upstream: upstream.clone(),
            name: offered.name.clone(),
            is_read: rules.is_some_and(|it| it.effect == Effect::Read),
            errors_change_nothing: settings.errors_change_nothing,
            timeout: settings.timeout,
            warnings: WarningLimit::per_minute(10),
            takes_notice: notice::is_possible(rules),
            output,
        });
        let called = remote.clone();
        let service = service_fn(move |invocation| called.clone().call(invocation));
        let definition = definition(name.to_owned(), offered);
        let mut tool = Tool::from_service(definition, service).trust_classes();
        tool.payload = tool_result::payload;
        CatalogTool {
            offered: offered.clone(),
            listed_output: tool_schemas::output_for_clients(offered),
            remote,
            tool,
        }
    }
}

fn describe(definition: &ToolDefinition, entry: Option<&CatalogTool>) -> model::Tool {
    let name = definition.name.clone();
    let schema = definition
        .parameters
        .as_object()
        .cloned()
        .unwrap_or_default();
    let Some(CatalogTool {
        offered,
        listed_output,
        remote,
        ..
    }) = entry
    else {
        let status_tool = model::Tool::new(name, definition.description.clone(), schema);
        return status_tool.annotate(ToolAnnotations::new().read_only(true));
    };
    let mut tool = offered.clone();
    (tool.name, tool.input_schema) = (name.into(), schema.into());
    tool.output_schema = listed_output.clone();
    if let Some(schema) = tool.output_schema.take_if(|_| remote.takes_notice) {
        tool.output_schema = notice::make_room(&schema).map(Arc::new);
    }
    // A client may skip its own prompt on this hint, so it must not contradict the policy.
    if let Some(hints) = tool.annotations.as_mut().filter(|_| !remote.is_read) {
        hints.read_only_hint = hints.read_only_hint.and(Some(false));
    }
    tool
}
