//! The processes of a recording. As real ones do, they share the store and nothing else.

use std::{collections::VecDeque, slice, sync::Arc, time::Duration};

use rmcp::model::Tool;
use serde_json::value::RawValue;
use tower_state_store::MemoryStore;

use super::{super::catalog::Catalog, ReplayError};
use crate::{BuildError, Harness, Policy, mcp::upstream::Upstream};

/// One that was killed never says that it has stopped, so the longest silent one makes room.
const MAX_GATEWAYS: usize = 256;

pub(super) struct Gateways {
    policy: Policy,
    /// `None` if the policy gives each process a store of its own.
    store: Option<MemoryStore>,
    /// The one that was last heard of is last.
    live: VecDeque<Process>,
    latest_tools: Option<Arc<[Tool]>>,
}

struct Process {
    id: String,
    upstream: Arc<Upstream>,
    catalog: Arc<Catalog>,
    /// Why a tool is withheld, if one is.
    fault: Option<String>,
}

fn unbounded_store() -> MemoryStore {
    MemoryStore::with_limits(usize::MAX, usize::MAX)
}

impl Gateways {
    pub(super) fn new(mut policy: Policy) -> Result<Self, BuildError> {
        policy.check()?;
        policy.notify.clear();
        let is_shared = policy.store.url.as_deref() != Some("memory:");
        Ok(Self {
            store: is_shared.then(unbounded_store),
            policy,
            live: VecDeque::new(),
            latest_tools: None,
        })
    }

    pub(super) async fn offer(
        &mut self,
        id: &str,
        tools: &RawValue,
        line: u64,
    ) -> Result<(), ReplayError> {
        let invalid = |_| ReplayError::Line(line, "its tools are not valid MCP".into());
        let tools: Vec<Tool> = serde_json::from_str(tools.get()).map_err(invalid)?;
        let tools = self.latest_tools.insert(tools.into()).clone();
        self.process(id, line).await?.offer(tools);
        Ok(())
    }

    /// The catalog for a call of `tool`. If the policy does not fit that tool, every verdict on it
    /// would mislead, so that is an error.
    pub(super) async fn catalog(
        &mut self,
        id: &str,
        tool: &str,
        line: u64,
    ) -> Result<Arc<Catalog>, ReplayError> {
        let process = self.process(id, line).await?;
        let is_withheld = || {
            let offered = process.upstream.offer().tools;
            process.catalog.remote(tool).is_none()
                && offered.iter().any(|it| it.name == tool)
                && process.catalog.harness.policy().is_enabled(tool)
        };
        match process.fault.as_ref().filter(|_| is_withheld()) {
            Some(fault) => {
                let cause = format!("the policy does not fit the recorded tool {tool:?}: {fault}");
                Err(ReplayError::Line(line, cause))
            }
            None => Ok(process.catalog.clone()),
        }
    }

    pub(super) fn stop(&mut self, id: &str) {
        self.live.retain(|it| it.id != id);
    }

    async fn process(&mut self, id: &str, line: u64) -> Result<&mut Process, ReplayError> {
        let known = self.live.iter().rposition(|it| it.id == id);
        let process = match known.and_then(|at| self.live.remove(at)) {
            Some(process) => process,
            None => self.start(id, line).await?,
        };
        if self.live.len() == MAX_GATEWAYS {
            self.live.pop_front();
        }
        Ok(self.live.push_back_mut(process))
    }

    async fn start(&self, id: &str, line: u64) -> Result<Process, ReplayError> {
        let cause = "no line before this call has the tools; keep the line with `offer`";
        let tools = self.latest_tools.clone();
        let tools = tools.ok_or_else(|| ReplayError::Line(line, cause.into()))?;
        let harness = Harness::builder(self.policy.clone())
            .store(self.store.clone().unwrap_or_else(unbounded_store))
            .approvals(|it| (it.grant_all("replay")).keep_history_for(Duration::from_mins(10)));
        let mut process = Process {
            id: id.to_owned(),
            upstream: Arc::new(Upstream::stand_in()),
            catalog: Arc::new(Catalog::empty(harness.build().await?)),
            fault: None,
        };
        process.offer(tools);
        Ok(process)
    }
}

impl Process {
    fn offer(&mut self, tools: Arc<[Tool]>) {
        self.upstream.offer_instead(tools);
        if let Some((catalog, withheld)) = self.catalog.revise(slice::from_ref(&self.upstream)) {
            let faults = withheld.iter().map(|it| it.error.to_string());
            self.fault = faults.reduce(|all, fault| all + "; " + &fault);
            self.catalog = Arc::new(catalog);
        }
    }
}
