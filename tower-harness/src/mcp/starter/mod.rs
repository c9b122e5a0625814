//! A first policy, from what the servers say of their tools.

mod harmless;
mod secrets;
mod text;
mod tools;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use rmcp::model::Tool;
use tokio::time::Instant;

pub(super) use self::harmless::is_plain;
use self::secrets::Secrets;
pub(super) use self::secrets::identifier;
use super::{
    SetupError, fault, listing,
    oauth::{Account, NeedsSignIn},
};
use crate::{Policy, policy::ServerPolicy};

/// As long as the more patient clients wait, so that the gateway cuts no tool short.
const TIMEOUT: Duration = Duration::from_mins(10);

/// Some clients give a call only five seconds.
const WAIT: Duration = Duration::from_secs(2);

/// The first start of `npx` or `uvx` includes a download.
const SLOW_START: Duration = Duration::from_mins(2);

/// A commented policy that errs toward review. `Display` gives its TOML.
#[derive(Debug)]
pub struct StarterPolicy {
    servers: BTreeMap<String, (ServerPolicy, Arc<[Tool]>)>,
    left_out: BTreeMap<String, SetupError>,
    /// Those that list no tools until a person has signed in.
    signed_out: BTreeSet<String>,
    secrets: Secrets,
    /// Each is a server's name and its own name for a tool.
    confirmed: BTreeSet<(String, String)>,
    timeout: Duration,
    wait: Duration,
}

impl StarterPolicy {
    /// Asks each server for its tools. Relative paths start at `folder`.
    ///
    /// A server that cannot be asked is left out, and it is an error only if all are. Servers whose
    /// tools clash get a prefix. A value is copied only if it is evidently no secret: for any other,
    /// the policy names an environment variable.
    pub async fn discover(
        mut servers: BTreeMap<String, ServerPolicy>,
        folder: &Path,
    ) -> Result<Self, SetupError> {
        let offers = servers
            .iter_mut()
            .map(|(name, server)| offer(name, server, folder));
        let offers = join_all(offers).await;
        let mut starter = Self {
            secrets: Secrets::beside(servers.values()),
            servers: BTreeMap::new(),
            left_out: BTreeMap::new(),
            signed_out: BTreeSet::new(),
            confirmed: BTreeSet::new(),
            timeout: TIMEOUT,
            wait: WAIT,
        };
        let (mut taken, is_alone) = (BTreeSet::new(), servers.len() == 1);
        for ((name, mut server), offer) in servers.into_iter().zip(offers) {
            let tools = match offer {
                Ok(Some(tools)) => tools,
                Ok(None) => {
                    // Its tools may turn out to clash, which would stop the gateway.
                    if !is_alone {
                        server.prefix = format!("{}_", identifier(&name));
                    }
                    starter.signed_out.insert(name.clone());
                    Arc::default()
                }
                Err(error) => {
                    starter.left_out.insert(name, error);
                    continue;
                }
            };
            let named = |prefix: &str, tool: &Tool| format!("{prefix}{}", tool.name);
            while tools
                .iter()
                .any(|tool| taken.contains(&named(&server.prefix, tool)))
            {
                server.prefix = format!("{}_{}", identifier(&name), server.prefix);
            }
            taken.extend(tools.iter().map(|tool| named(&server.prefix, tool)));
            starter.secrets.withhold(&name, &mut server);
            starter.servers.insert(name, (server, tools));
        }
        if starter.servers.is_empty() && !starter.left_out.is_empty() {
            let causes: Vec<_> = starter.left_out.values().map(|it| it.to_string()).collect();
            return Err(SetupError::setting(
                "no server could be asked for its tools",
                causes.join("\n"),
            ));
        }
        Ok(starter)
    }

    /// Makes a read need a yes if `asks` holds for its server's name and its own.
    pub fn confirm(&mut self, asks: impl Fn(&str, &str) -> bool) {
        for (server, (_, tools)) in &self.servers {
            let tools = tools.iter().filter(|tool| asks(server, &tool.name));
            self.confirmed
                .extend(tools.map(|tool| (server.clone(), tool.name.to_string())));
        }
    }

    /// Gives an attempt at least this long.
    pub fn allow_time(&mut self, time: Duration) {
        self.timeout = self.timeout.max(time);
    }

    /// Lets a call wait this long for a person, for a client that is known to be patient.
    pub fn wait_for_approval(&mut self, time: Duration) {
        self.wait = time;
    }

    /// The servers that could not be asked, and why.
    pub fn left_out(&self) -> &BTreeMap<String, SetupError> {
        &self.left_out
    }

    /// The servers that list no tools until a person has signed in.
    pub fn signed_out(&self) -> impl Iterator<Item = &str> {
        self.signed_out.iter().map(String::as_str)
    }

    /// The environment variables that stand for secrets, and must be set for the gateway.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.secrets.variables()
    }

    /// The text that one of those variables replaced.
    pub fn withheld(&self, variable: &str) -> Option<&str> {
        self.secrets.value(variable)
    }

    /// All the environment variables that the policy names.
    pub fn references(&self) -> BTreeSet<String> {
        secrets::references(self.servers.values().map(|(server, _)| server))
    }

    /// The number of tools that the servers offer.
    pub fn tool_count(&self) -> usize {
        self.servers.values().map(|(_, tools)| tools.len()).sum()
    }
}

/// Waits out a slow start, and leaves a server that came near its `start_timeout` the longer one.
/// `None` if the server asks for a sign-in by OAuth.
async fn offer(
    name: &str,
    server: &mut ServerPolicy,
    folder: &Path,
) -> Result<Option<Arc<[Tool]>>, SetupError> {
    if server.oauth.is_some() {
        let mut alone = Policy::new();
        alone.servers.insert(name.to_owned(), server.clone());
        alone.check()?;
    }
    let (given, started) = (server.start_timeout, Instant::now());
    server.start_timeout = given.max(SLOW_START);
    let tools = listing::offer(name, server, folder).await;
    if started.elapsed() < given / 2 {
        server.start_timeout = given;
    }
    if let Err(SetupError::Server { failure, .. }) = &tools
        && fault::source::<NeedsSignIn>(failure).is_some()
        && let Some(account) = Account::of(name, server, folder)?
        && (server.oauth.is_some() || account.is_offered().await)
    {
        return Ok(None);
    }
    tools.map(Some)
}
