mod client;
mod config;
mod entry;
mod hooks;
mod oauth;
mod rules;
mod scopes;
mod server;
mod variables;

use std::{
    collections::BTreeMap,
    env,
    fs::File,
    io::{self, Write},
    path::{self, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args};
use tower_harness::{
    mcp::{Login, StarterPolicy},
    policy::ServerPolicy,
};
use wildmatch::WildMatch;

use self::{
    client::Client,
    config::Config,
    server::Server,
    variables::{Variables, escape},
};
use crate::terminal;

/// Lists the tools of MCP servers, writes a starter policy for them, and prints the client's entry
#[derive(Args)]
#[command(group(ArgGroup::new("servers").required(true).args(["file", "url", "command"])))]
pub(crate) struct Init {
    /// An MCP client's configuration file
    file: Option<PathBuf>,
    /// A server that speaks streamable HTTP
    #[arg(long)]
    url: Option<String>,
    /// The command that starts a server
    #[arg(last = true)]
    command: Vec<String>,
    /// The name of the server that `--url` or the command gives
    #[arg(long, default_value = "main", conflicts_with = "file")]
    name: String,
    /// The client that the file and the entry are for. By default, the file's place and keys tell
    #[arg(long)]
    client: Option<Client>,
    /// Where to write the policy, or `-` for standard output and no entry
    #[arg(long, short, visible_alias = "policy", default_value = "harness.toml")]
    output: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

impl Init {
    pub(crate) async fn run(self, executable: &Path) -> Result<()> {
        let (output, to_stdout) = (self.output.display(), self.output == Path::new("-"));
        if !to_stdout && !self.force && self.output.exists() {
            bail!("{output} exists; pass --force to replace it, or --output to write another");
        }
        let (here, policy) = (env::current_dir()?, path::absolute(&self.output)?);
        let mut config = match &self.file {
            Some(file) => Config::read(file, self.client, &here)?,
            None => self.one_server(&here),
        };
        for (name, cause) in &config.left_out {
            terminal::note(format_args!("Left out {name:?}: {cause}."));
        }
        ensure!(
            !config.servers.is_empty(),
            "no server is left, so no policy was written"
        );

        let mut starter = StarterPolicy::discover(policies(&config, &policy, &here), &here).await?;
        for (name, error) in starter.left_out() {
            terminal::note(format_args!("Left out {name:?}: {error}."));
            config.servers.remove(name);
            config.left_out.insert(name.clone(), error.to_string());
        }
        starter.confirm(|server, tool| {
            let asks = config
                .servers
                .get(server)
                .into_iter()
                .flat_map(|it| &it.asks);
            asks.into_iter()
                .any(|pattern| WildMatch::new(pattern).matches(tool))
        });
        let timeout = config
            .servers
            .values()
            .filter_map(|it| it.timeout)
            .max()
            .unwrap_or_default();
        starter.allow_time(timeout);
        // Each of the clients that we know gives a call a minute or more.
        if config.client != Client::Other {
            starter.wait_for_approval(Duration::from_secs(30));
        }

        if to_stdout {
            io::stdout().write_all(starter.to_string().as_bytes())?;
            for variable in starter.variables() {
                terminal::note(format_args!(
                    "Set {variable} for the gateway: its value may be a secret, and was not copied."
                ));
            }
            return Ok(());
        }
        let entry = entry::render(&config, &starter, executable, &policy, timeout)?;
        let mut options = File::options();
        options
            .write(true)
            .create(true)
            .truncate(true)
            .create_new(!self.force);
        let written = options
            .open(&self.output)
            .and_then(|mut file| file.write_all(starter.to_string().as_bytes()));
        written.with_context(|| format!("cannot write {output}"))?;
        self.explain(&config, &starter);
        terminal::lines(entry.lines())
    }

    fn one_server(&self, here: &Path) -> Config {
        let client = self.client.unwrap_or(Client::Other);
        let mut variables = Variables::new(client, None, here);
        let policy = match &self.url {
            Some(url) => ServerPolicy::url(variables.translate(url)),
            None => {
                // The shell has had its turn, so what is left is meant literally.
                let mut words = self.command.iter().map(|word| variables.literal(word));
                let mut policy = ServerPolicy::command(words.next().unwrap_or_default(), words);
                policy.cwd = Some(escape(&here.to_string_lossy()).into());
                policy
            }
        };
        let mut config = Config::empty(client, variables);
        config.servers.insert(
            self.name.clone(),
            Server {
                policy,
                ..Server::default()
            },
        );
        config
    }

    fn explain(&self, config: &Config, starter: &StarterPolicy) {
        let (output, tools) = (self.output.display(), starter.tool_count());
        terminal::note(format_args!(
            "Wrote {output} (tools: {tools}). Read it before you rely on it."
        ));
        for name in starter.signed_out() {
            let login = Login::command(name);
            terminal::note(format_args!(
                "{name:?} asks for a sign-in: run `{login}` with `--policy {output}`. Each call to it then \
                 needs review, until you list its tools or run this `init` again with --force."
            ));
        }
        if matches!(
            config.client,
            Client::ClaudeDesktop | Client::Cursor | Client::Vscode
        ) {
            terminal::note(
                "What you switched off in the client's window is not in its file: switch it off in the policy too.",
            );
        }
        for file in &config.allow_lists {
            let (name, file) = (entry::name(config), file.display());
            terminal::note(format_args!(
                "Add {name:?} to the allowed servers in {file}."
            ));
        }
        if starter.variables().next().is_some() {
            terminal::note(
                "The entry's `env` has the values that may be secrets, which the policy does not.",
            );
        }
        match &self.file {
            Some(file) => {
                let names: Vec<_> = config
                    .servers
                    .keys()
                    .map(|name| format!("{name:?}"))
                    .collect();
                let (file, names) = (file.display(), names.join(", "));
                terminal::note(format_args!(
                    "In {file}, put this entry in place of {names}, and keep the rest:"
                ));
            }
            None => terminal::note("Give your client this entry:"),
        }
    }
}

/// A gateway starts its servers in the policy's folder, so a policy that is there need not name it,
/// and can move with its project.
fn policies(config: &Config, file: &Path, here: &Path) -> BTreeMap<String, ServerPolicy> {
    let policy = |(name, server): (&String, &Server)| {
        let mut policy = server.policy.clone();
        for path in [&mut policy.cwd, &mut policy.env_file]
            .into_iter()
            .flatten()
        {
            if let Some(inner) = path
                .strip_prefix(here)
                .ok()
                .filter(|_| file.parent() == Some(here))
            {
                *path = inner.to_owned();
            }
        }
        (name.clone(), policy)
    };
    config.servers.iter().map(policy).collect()
}
