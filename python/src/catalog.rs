//! A harness's policy and tools, as plain data that outlives a `fork`.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::{self, PathBuf},
    sync::{Arc, Mutex},
};

use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tower_harness::{
    Effect, Policy, ToolDefinition,
    policy::{Identity, Risk, Scope, ToolPolicy},
};
use tower_harness_cli::DEFAULT_STORE;

use crate::{errors::Error, lock};

/// The keys that name other tools, which may be defined later.
const RELATIONS: [&str; 4] = ["fallback", "reopened_by", "status_check", "undo"];

#[derive(Clone)]
pub(crate) struct Contents {
    /// Grows with each change.
    pub(crate) revision: u64,
    pub(crate) policy: Policy,
    pub(crate) tools: BTreeMap<String, ToolDefinition>,
    /// The working directory as it was at first. A ledger that followed it would forget.
    folder: PathBuf,
}

impl Contents {
    pub(crate) fn store_url(&self) -> Result<String, Error> {
        Ok(self.policy.store_url_from(&self.folder)?)
    }
}

#[pyclass(frozen, module = "tower_harness._native")]
pub(crate) struct Catalog {
    contents: Mutex<Arc<Contents>>,
    /// The tools whose keys came with the policy.
    listed: BTreeSet<String>,
}

/// What Python must know of a tool's policy.
#[pyclass(frozen, get_all, module = "tower_harness._native")]
pub(crate) struct Traits {
    reads: bool,
    is_gated: bool,
    /// Whether calls are told apart by all of their arguments, with no list of those that count.
    compares_all: bool,
    key_argument: Option<String>,
}

impl Catalog {
    fn of(policy: Policy) -> PyResult<Self> {
        policy.check().map_err(Error::from)?;
        Ok(Self {
            listed: policy.tools.keys().cloned().collect(),
            contents: Mutex::new(Arc::new(Contents {
                revision: 0,
                policy,
                tools: BTreeMap::new(),
                folder: env::current_dir()?,
            })),
        })
    }

    pub(crate) fn contents(&self) -> Arc<Contents> {
        lock(&self.contents).clone()
    }
}

#[pymethods]
impl Catalog {
    #[new]
    fn new(policy: &str) -> PyResult<Self> {
        Self::of(parse("", policy)?)
    }

    #[staticmethod]
    fn from_file(path: PathBuf) -> PyResult<Self> {
        let policy = Policy::from_file(path::absolute(path)?).map_err(Error::from)?;
        Self::of(match policy.store.is_named() {
            true => policy,
            false => policy.store(DEFAULT_STORE),
        })
    }

    fn lists(&self, name: &str) -> bool {
        self.listed.contains(name)
    }

    /// Sets a tool's keys, or its description and schema, or both. A fault changes nothing.
    fn add(
        &self,
        name: String,
        keys: Option<&str>,
        definition: Option<(String, String)>,
    ) -> PyResult<()> {
        let place = format!("tools.{name}");
        let keys: Option<ToolPolicy> = keys.map(|keys| parse(&place, keys)).transpose()?;
        let define = |(description, schema): (String, String)| {
            let mut tool = ToolDefinition::new(&name, description, parse(&place, &schema)?);
            // Pydantic has formats and patterns of its own.
            tool.is_foreign = true;
            Ok::<_, Error>(tool)
        };
        let definition = definition.map(define).transpose()?;

        let mut contents = lock(&self.contents);
        let mut alone = contents.policy.clone();
        alone.tools.retain(|other, _| *other == name);
        alone
            .tools
            .extend(keys.clone().map(|it| (name.clone(), it)));
        check(&alone, &name, definition.as_slice())?;

        let contents = Arc::make_mut(&mut contents);
        contents.revision += 1;
        (contents.policy.tools).extend(keys.map(|it| (name.clone(), it)));
        contents.tools.extend(definition.map(|it| (name, it)));
        Ok(())
    }

    fn traits(&self, name: &str) -> Traits {
        let tool = self.contents().policy.for_tool(name);
        Traits {
            reads: tool.effect == Effect::Read,
            is_gated: tool.highest_risk() != Risk::Auto,
            compares_all: match tool.identity {
                Some(Identity::Fields(_)) => false,
                Some(Identity::All) => true,
                None => tool.scope == Scope::Call || tool.stale_for.is_some(),
            },
            key_argument: tool.key_argument,
        }
    }
}

/// Finds the faults that show in one tool alone.
fn check(policy: &Policy, name: &str, definition: &[ToolDefinition]) -> Result<(), Error> {
    let Err(error) = policy.check_against(definition) else {
        return Ok(());
    };
    let own = error.faults().iter().filter(|fault| {
        let is_relation = RELATIONS.iter().any(|it| fault.key.as_deref() == Some(it));
        fault.tool.as_deref() == Some(name) && !is_relation
    });
    let messages: Vec<_> = own.map(|fault| fault.message.as_str()).collect();
    match messages.is_empty() {
        true => Ok(()),
        false => Err(Error::Policy(messages.join("\n"))),
    }
}

/// An error names its key, since there is no line to name.
fn parse<T: DeserializeOwned>(place: &str, json: &str) -> Result<T, Error> {
    let refuse = |key: String, why: &serde_json::Error| {
        let path = format!("{place}.{key}");
        Error::Policy(format!("{}: {why}", path.trim_matches('.')))
    };
    let value: Value = serde_json::from_str(json).map_err(|why| refuse(String::new(), &why))?;
    serde_path_to_error::deserialize(value).map_err(|it| refuse(it.path().to_string(), it.inner()))
}
