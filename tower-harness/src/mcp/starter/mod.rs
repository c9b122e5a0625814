//! A first policy, from what the servers say of their tools.

mod harmless;
mod secrets;
mod servers_file;
mod tools;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::{self, Write},
    path::Path,
    sync::Arc,
};

use rmcp::model::Tool;
use toml::Value;

pub use self::servers_file::parse_servers;
use super::{SetupError, listing};
use crate::policy::ServerPolicy;

const HEAD: &str = r#"# A starter policy. Read every table before you rely on it.
#
# The servers' own hints chose which tools are reads, and a server can be wrong. The gateway goes
# by this file alone. A tool that is not listed is never retried, and every call to it needs review.
# An attempt gets ten seconds: give a slower tool a line such as timeout = "2m".

[run]
deadline = "5m"   # for a client that names its runs
max_steps = 50
window = "10m"    # for one that does not: how long a finished write suppresses its duplicates

[store]
url = "sqlite:harness.db"   # gateways that share the work need one postgres:// database

[approval]
wait = "30s"   # then APPROVAL_PENDING, before the client's own timeout
"#;

/// A commented policy that errs toward review. `Display` gives its TOML.
#[derive(Debug)]
pub struct StarterPolicy {
    servers: BTreeMap<String, (ServerPolicy, Arc<[Tool]>)>,
    variables: BTreeSet<String>,
}

impl StarterPolicy {
    /// Asks each server for its tools. Relative paths start at `folder`.
    ///
    /// Servers whose tools clash get a prefix. A value is copied only if it is evidently no
    /// secret: for any other, the policy names an environment variable.
    pub async fn discover(
        servers: BTreeMap<String, ServerPolicy>,
        folder: &Path,
    ) -> Result<Self, SetupError> {
        let offers = listing::offers(&servers, folder).await?;
        let offering = |((name, server), tools)| (name, (server, tools));
        let mut starter = Self {
            servers: servers.into_iter().zip(offers).map(offering).collect(),
            variables: BTreeSet::new(),
        };
        let (mut taken, mut secrets) = (BTreeSet::new(), secrets::Secrets::default());
        for (name, (server, tools)) in &mut starter.servers {
            let named = |prefix: &str, tool: &Tool| format!("{prefix}{}", tool.name);
            while tools
                .iter()
                .any(|tool| taken.contains(&named(&server.prefix, tool)))
            {
                server.prefix = format!("{}_{}", secrets::identifier(name), server.prefix);
            }
            taken.extend(tools.iter().map(|tool| named(&server.prefix, tool)));
            secrets.withhold(name, server);
        }
        starter.variables = secrets.into_variables();
        Ok(starter)
    }

    /// The environment variables that stand for secrets, and must be set for the gateway.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(String::as_str)
    }

    /// The number of tools that the servers offer.
    pub fn tool_count(&self) -> usize {
        self.servers.values().map(|(_, tools)| tools.len()).sum()
    }
}

impl fmt::Display for StarterPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HEAD)?;
        for (name, (server, _)) in &self.servers {
            writeln!(f, "\n[servers.{}]", key(name))?;
            write_server(f, server)?;
        }
        for (server, offered) in self.servers.values() {
            let mut written = BTreeSet::new();
            for tool in offered.iter().filter(|tool| written.insert(&tool.name)) {
                f.write_char('\n')?;
                tools::write(f, &key(&format!("{}{}", server.prefix, tool.name)), tool)?;
            }
        }
        Ok(())
    }
}

fn write_server(f: &mut fmt::Formatter<'_>, server: &ServerPolicy) -> fmt::Result {
    let table = |map: &BTreeMap<String, String>| (!map.is_empty()).then(|| map.clone().into());
    let text = |text: &str| (!text.is_empty()).then(|| text.into());
    let cwd = server.cwd.as_ref().map(|cwd| cwd.to_string_lossy());
    let entries: [(_, Option<Value>); 8] = [
        ("command", server.command.as_deref().and_then(text)),
        (
            "args",
            (!server.args.is_empty()).then(|| server.args.clone().into()),
        ),
        ("env", table(&server.env)),
        ("cwd", cwd.as_deref().and_then(text)),
        ("url", server.url.as_deref().and_then(text)),
        ("headers", table(&server.headers)),
        ("prefix", text(&server.prefix)),
        ("protocol", server.protocol.as_deref().and_then(text)),
    ];
    for (key, value) in entries {
        value.map_or(Ok(()), |value| writeln!(f, "{key} = {value}"))?;
    }
    Ok(())
}

/// A TOML key, quoted if it must be.
fn key(name: &str) -> String {
    let entry = toml::Table::from_iter([(name.to_owned(), Value::from(0))]).to_string();
    entry.trim_end_matches(" = 0\n").to_owned()
}
