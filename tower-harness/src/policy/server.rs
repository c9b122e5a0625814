use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

use serde::Deserialize;

use super::{OAuthPolicy, complaints::Table};

const PROTOCOLS: [&str; 3] = ["2025-06-18", "2025-11-25", "2026-07-28"];

/// A `[servers.NAME]` table: an MCP server behind a gateway.
///
/// In `command`, `args`, `env`, `env_file`, `cwd`, `url` and `headers`, `${NAME}` stands for one of the
/// gateway's environment variables, `${NAME:-text}` has a default, and `$${` is a literal `${`.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerPolicy {
    /// The program that serves MCP on its standard input and output.
    pub command: Option<String>,
    /// That program's arguments.
    pub args: Vec<String>,
    /// Its environment. Besides these it inherits only `PATH`, `HOME` and the like.
    pub env: BTreeMap<String, String>,
    /// A file of `NAME=value` lines with more variables. Those in `env` take precedence.
    pub env_file: Option<PathBuf>,
    /// The folder that it runs in. The policy's by default.
    pub cwd: Option<PathBuf>,
    /// Where the server speaks streamable HTTP.
    pub url: Option<String>,
    /// Sent with each request to `url`.
    pub headers: BTreeMap<String, String>,
    /// How to sign in to `url`, where the defaults of `tower-harness login` do not do.
    pub oauth: Option<OAuthPolicy>,
    /// If given, only these of its tools are served. Names are the server's own, with no `prefix`,
    /// and may have the wildcards `*` and `?`.
    pub include_tools: Option<Vec<String>>,
    /// These of its tools are not served, even if `include_tools` has them.
    pub exclude_tools: Vec<String>,
    /// Put before the names of its tools and prompts, in the policy too.
    pub prefix: String,
    /// The protocol version to speak. By default, the newest that the server has.
    pub protocol: Option<String>,
    /// The time that it gets to start and list its tools. 30 seconds by default.
    #[serde(with = "humantime_serde")]
    pub start_timeout: Duration,
}

impl ServerPolicy {
    /// A child process.
    pub fn command(
        program: impl Into<String>,
        args: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        Self {
            command: Some(program.into()),
            args: args.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// A server that is reached over streamable HTTP.
    pub fn url(url: impl Into<String>) -> Self {
        Self {
            url: Some(url.into()),
            ..Self::default()
        }
    }

    pub(crate) fn has_authorization(&self) -> bool {
        let mut names = self.headers.keys();
        names.any(|name| name.eq_ignore_ascii_case("authorization"))
    }

    pub(super) fn check(&self, table: &mut Table<'_>) {
        if let Some(oauth) = &self.oauth {
            oauth.check(table.when(
                self.url.is_none() || self.has_authorization(),
                "oauth",
                "applies only to a server with a `url` and no `Authorization` header",
            ));
        }
        let (local, remote) = (self.command.is_some(), self.url.is_some());
        let is_name = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        let protocol = self.protocol.as_deref();
        table
            .when(local == remote, "", "give either `command` or `url`")
            .when(
                !remote && !self.headers.is_empty(),
                "headers",
                "applies only to a server with a `url`",
            )
            .when(
                !self.prefix.chars().all(is_name),
                "prefix",
                "may have only letters, digits, `_`, `-` and `.`",
            )
            .when(
                protocol.is_some_and(|version| !PROTOCOLS.contains(&version)),
                "protocol",
                format_args!("must be one of {PROTOCOLS:?}"),
            )
            .when(
                self.start_timeout.is_zero(),
                "start_timeout",
                "must be more than zero",
            );
        for (key, is_set) in [
            ("args", !self.args.is_empty()),
            ("env", !self.env.is_empty()),
            ("env_file", self.env_file.is_some()),
            ("cwd", self.cwd.is_some()),
        ] {
            table.when(
                is_set && !local,
                key,
                "applies only to a server with a `command`",
            );
        }
    }
}

impl Default for ServerPolicy {
    fn default() -> Self {
        Self {
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            env_file: None,
            cwd: None,
            url: None,
            headers: BTreeMap::new(),
            oauth: None,
            include_tools: None,
            exclude_tools: Vec::new(),
            prefix: String::new(),
            protocol: None,
            start_timeout: Duration::from_secs(30),
        }
    }
}

impl fmt::Debug for ServerPolicy {
    // Any other key may hold a credential.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerPolicy")
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
    }
}
