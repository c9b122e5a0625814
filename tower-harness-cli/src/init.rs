use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    io::{self, Write},
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use clap::{ArgGroup, Args};
use tower_harness::{
    mcp::{StarterPolicy, parse_servers},
    policy::ServerPolicy,
};

use crate::terminal;

/// Lists the tools of MCP servers, and writes a starter policy for them
#[derive(Args)]
#[command(group(ArgGroup::new("servers").required(true).args(["file", "url", "command"])))]
pub(crate) struct Init {
    /// An MCP client's configuration: JSON with an `mcpServers` object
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
    /// Where to write the policy, or `-` for standard output
    #[arg(long, short, visible_alias = "policy", default_value = "harness.toml")]
    output: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

impl Init {
    pub(crate) async fn run(self) -> Result<()> {
        let (output, to_stdout) = (self.output.display(), self.output == Path::new("-"));
        if !to_stdout && !self.force && self.output.exists() {
            bail!("{output} exists; pass --force to replace it, or --output to write another");
        }
        let here = env::current_dir()?;
        let mut servers = self.servers()?;
        // A gateway starts its servers in the policy's folder, and these paths were meant for this one.
        if path::absolute(&self.output)?.parent() != Some(&here) {
            for server in servers.values_mut().filter(|it| it.command.is_some()) {
                server.cwd = Some(
                    server
                        .cwd
                        .as_ref()
                        .map_or(here.clone(), |cwd| here.join(cwd)),
                );
            }
        }
        let starter = StarterPolicy::discover(servers, &here).await?;

        let policy = starter.to_string();
        if to_stdout {
            io::stdout().write_all(policy.as_bytes())?;
        } else {
            let mut options = File::options();
            options
                .write(true)
                .create(true)
                .truncate(true)
                .create_new(!self.force);
            let written = options
                .open(&self.output)
                .and_then(|mut file| file.write_all(policy.as_bytes()));
            written.with_context(|| format!("cannot write {output}"))?;
            terminal::note(format_args!(
                "Wrote {output} (tools: {}). Read it, then run: tower-harness gateway --policy {output}",
                starter.tool_count()
            ));
        }
        for variable in starter.variables() {
            terminal::note(format_args!(
                "Set {variable} for the gateway: its value may be a secret, and was not copied."
            ));
        }
        Ok(())
    }

    fn servers(&self) -> Result<BTreeMap<String, ServerPolicy>> {
        if let Some(file) = &self.file {
            let json = fs::read_to_string(file).with_context(|| {
                format!(
                    "cannot read {} (a server's command goes after `--`)",
                    file.display()
                )
            })?;
            return parse_servers(&json).with_context(|| file.display().to_string());
        }
        // The shell has had its turn, so what is left is meant literally.
        let mut words = self.command.iter().map(|word| word.replace("${", "$${"));
        let server = match &self.url {
            Some(url) => ServerPolicy::url(url),
            None => ServerPolicy::command(words.next().unwrap_or_default(), words),
        };
        Ok([(self.name.clone(), server)].into())
    }
}
