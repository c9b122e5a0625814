//! A starter policy as commented TOML.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::{self, Write},
    path::PathBuf,
};

use humantime_serde::re::humantime::format_duration;
use toml::Value;

use super::{StarterPolicy, tools};
use crate::{
    mcp::oauth::Login,
    policy::{OAuthPolicy, ServerPolicy},
};

const HEAD: &str = r#"# A starter policy. Read every table before you rely on it.
#
# The servers' own hints chose which tools are reads, and a server can be wrong. The gateway goes
# by this file alone. A tool that is not listed is never retried, and every call to it needs review.
#
# With scope = "call", doing a write again is a new action, as saving a file or making a commit is,
# and the reviewer is told of the repeat. For a tool that changes nothing, write effect = "read" and
# risk = "auto", and drop scope, identity and free_text.
#
# With polled = true, a call may repeat with the same answer, as a status check or a click does.
# Remove it from a tool's table, and the loop guard refuses such repeats and then stops the run.

[run]
deadline = "12h"    # for each turn of a client that names its runs
max_steps = 5000
window = "10m"      # how long a write whose answer was lost is kept from being sent again

[store]
url = "sqlite:harness.db"   # gateways that share the work need one postgres:// database
"#;

impl fmt::Display for StarterPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HEAD)?;
        let wait = format_duration(self.wait);
        writeln!(
            f,
            "\n[approval]\nwait = \"{wait}\"   # then APPROVAL_PENDING; keep it under the client's own timeout"
        )?;
        let timeout = format_duration(self.timeout);
        writeln!(
            f,
            "\n[defaults]\ntimeout = \"{timeout}\"   # for one attempt; a tool's own table may say otherwise"
        )?;
        for (name, (server, _)) in &self.servers {
            writeln!(f, "\n[servers.{}]", key(name))?;
            if self.signed_out.contains(name) {
                let command = Login::command(name).replace(char::is_control, " ");
                writeln!(
                    f,
                    "# Its tools are not listed, since it asks for a sign-in: {command}"
                )?;
            }
            write_server(f, server)?;
        }
        for (name, (server, offered)) in &self.servers {
            let mut written = BTreeSet::new();
            for tool in offered.iter().filter(|tool| written.insert(&tool.name)) {
                f.write_char('\n')?;
                let key = key(&format!("{}{}", server.prefix, tool.name));
                let confirm = self
                    .confirmed
                    .contains(&(name.clone(), tool.name.to_string()));
                tools::write(f, &key, tool, confirm)?;
            }
        }
        Ok(())
    }
}

fn write_server(f: &mut fmt::Formatter<'_>, server: &ServerPolicy) -> fmt::Result {
    let table = |map: &BTreeMap<String, String>| (!map.is_empty()).then(|| map.clone().into());
    let text = |text: &str| (!text.is_empty()).then(|| text.into());
    let list = |list: &[String]| (!list.is_empty()).then(|| list.to_vec().into());
    let path = |path: &Option<PathBuf>| text(&path.as_ref()?.to_string_lossy());
    let start_timeout =
        Some(server.start_timeout).filter(|&it| it != ServerPolicy::default().start_timeout);
    let entries: [(_, Option<Value>); _] = [
        ("command", server.command.as_deref().and_then(text)),
        ("args", list(&server.args)),
        ("env", table(&server.env)),
        ("env_file", path(&server.env_file)),
        ("cwd", path(&server.cwd)),
        ("url", server.url.as_deref().and_then(text)),
        ("headers", table(&server.headers)),
        ("oauth", server.oauth.as_ref().map(oauth_table)),
        (
            "include_tools",
            server.include_tools.clone().map(Into::into),
        ),
        ("exclude_tools", list(&server.exclude_tools)),
        ("prefix", text(&server.prefix)),
        ("protocol", server.protocol.as_deref().and_then(text)),
        (
            "start_timeout",
            start_timeout.map(|it| format_duration(it).to_string().into()),
        ),
    ];
    for (key, value) in entries {
        value.map_or(Ok(()), |value| writeln!(f, "{key} = {value}"))?;
    }
    Ok(())
}

/// The keys that a client's configuration can give.
fn oauth_table(oauth: &OAuthPolicy) -> Value {
    let scopes = (!oauth.scopes.is_empty()).then(|| oauth.scopes.clone().into());
    let entries = [
        ("client_id", oauth.client_id.clone().map(Value::from)),
        (
            "client_secret",
            oauth.client_secret.clone().map(Value::from),
        ),
        ("scopes", scopes),
        ("redirect_uri", oauth.redirect_uri.clone().map(Value::from)),
    ];
    let given = entries
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value?)));
    Value::Table(given.collect())
}

/// A TOML key, quoted if it must be.
fn key(name: &str) -> String {
    let entry = toml::Table::from_iter([(name.to_owned(), Value::from(0))]).to_string();
    entry.trim_end_matches(" = 0\n").to_owned()
}
