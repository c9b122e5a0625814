//! A harness in this process. It is built at its first use, and again when its catalog has changed.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::Mutex;
use tower::service_fn;
use tower_harness::{Background, Effect, Harness, Tool, ToolDefinition};

use crate::{call, catalog::Contents, errors::Error, hub::Shared, store::PausableStore};

pub(crate) struct Session {
    pub(crate) hub: Arc<Shared>,
    pub(crate) owner: u64,
    runs_background: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    built: Option<Arc<Built>>,
    background: Option<Background>,
}

pub(crate) struct Built {
    revision: u64,
    pub(crate) harness: Harness,
    /// The tools that are left out, each with its faults.
    pub(crate) withheld: BTreeMap<String, Vec<String>>,
}

impl Session {
    pub(crate) fn new(hub: Arc<Shared>, owner: u64, runs_background: bool) -> Self {
        Self {
            hub,
            owner,
            runs_background,
            state: Mutex::default(),
        }
    }

    pub(crate) async fn built(&self, contents: &Contents) -> Result<Arc<Built>, Error> {
        let mut state = self.state.lock().await;
        let built = Arc::new(match &state.built {
            Some(built) if built.revision >= contents.revision => return Ok(built.clone()),
            Some(built) => self.equip(&built.harness, contents)?,
            None => self.equip(&Box::pin(self.open(contents)).await?, contents)?,
        });
        match &state.background {
            Some(background) => background.use_tools_of(&built.harness),
            None if self.runs_background => {
                state.background = Some(built.harness.start_background())
            }
            None => {}
        }
        Ok(state.built.insert(built).clone())
    }

    /// Stops the background work, and lets go of the store.
    pub(crate) async fn close(&self) {
        let State { background, .. } = std::mem::take(&mut *self.state.lock().await);
        if let Some(background) = background {
            background.stop().await;
        }
    }

    async fn open(&self, contents: &Contents) -> Result<Harness, Error> {
        let store = PausableStore::open(self.hub.stores.clone(), contents.store_url()?).await?;
        let mut policy = contents.policy.clone();
        policy.tools.clear();
        Ok(Harness::builder(policy).store(store).build().await?)
    }

    /// A tool whose status check is in a module that is imported later must not stop the others.
    fn equip(&self, earlier: &Harness, contents: &Contents) -> Result<Built, Error> {
        let (mut policies, mut tools) = (contents.policy.tools.clone(), contents.tools.clone());
        let mut withheld = BTreeMap::new();
        loop {
            let offered = tools.values().map(|it| self.tool(it, contents));
            let error = match earlier.with_tool_policies(policies.clone(), offered) {
                Ok(harness) => {
                    return Ok(Built {
                        revision: contents.revision,
                        harness,
                        withheld,
                    });
                }
                Err(error) => error,
            };
            let mut faults = BTreeMap::<_, Vec<_>>::new();
            for fault in error.faults() {
                let tool = fault.tool.clone().ok_or_else(|| error.clone())?;
                faults.entry(tool).or_default().push(fault.message.clone());
            }
            for (name, faults) in faults {
                // Its keys stay if they can, since they say which other tools reopen its actions.
                if tools.remove(&name).is_none() && policies.remove(&name).is_none() {
                    return Err(error.into());
                }
                withheld.entry(name).or_insert(faults);
            }
        }
    }

    fn tool(&self, definition: &ToolDefinition, contents: &Contents) -> Tool {
        let reads = contents.policy.for_tool(&definition.name).effect == Effect::Read;
        let (hub, owner) = (self.hub.clone(), self.owner);
        let send = move |invocation| call::send(hub.clone(), owner, reads, invocation);
        Tool::from_service(definition.clone(), service_fn(send))
    }
}
