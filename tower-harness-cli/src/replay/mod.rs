mod arguments_text;
mod findings;
mod of_gateway;
mod recording;
mod shape;
pub(crate) mod stand_in;
mod summary;
mod transcript;

use std::{
    fs::File,
    io::{BufReader, Cursor, Read},
    path::PathBuf,
};

use anyhow::{Context, Result};
use clap::{Args, builder::NonEmptyStringValueParser};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Serialize;
use serde_json::Value;
use tokio::runtime;
use tower_harness::{Harness, Policy, mcp::recording::LINE_START};

use self::{
    recording::{Recording, Step},
    stand_in::Outcome,
    summary::Summary,
};
use crate::{json_file::ToolsFile, terminal};

/// Tries a policy on a gateway's recording or on conversations, with nothing run for real
#[derive(Args)]
pub(crate) struct Replay {
    /// The policy file. Its store and servers are not used
    #[arg(long, default_value = "harness.toml")]
    policy: PathBuf,
    /// A JSON list of the tools, in the OpenAI, Anthropic, Gemini or MCP shape, such as `tools` prints
    ///
    /// Conversations need it. A gateway's recording has its own.
    #[arg(long)]
    tools: Option<PathBuf>,
    /// A result that starts with this is an error that changed nothing
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    error_prefix: Option<String>,
    /// Print one JSON line a call, in place of the summary
    #[arg(long)]
    json: bool,
    /// What `gateway --record` wrote, or one conversation a line: {"id": …, "messages": […]}
    runs: PathBuf,
}

#[derive(Serialize)]
struct Line<'a> {
    run: &'a Value,
    /// Its place in the run, from 0. A model's own ids recur.
    call: usize,
    tool: &'a str,
    verdict: &'a str,
}

impl Replay {
    /// On a paused clock no wait takes time, and no verdict depends on the machine's speed.
    pub(crate) fn run(self) -> Result<()> {
        let mut runtime = runtime::Builder::new_current_thread();
        runtime
            .enable_time()
            .start_paused(true)
            .build()?
            .block_on(self.replay_all())
    }

    async fn replay_all(self) -> Result<()> {
        let policy = Policy::from_file(&self.policy)?;
        let (name, mut start) = (self.runs.display(), Vec::new());
        let unreadable = || format!("{name}: cannot read the runs");
        // It may be a pipe, so it is read once.
        let mut file = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(File::open(&self.runs).with_context(unreadable)?);
        let mut first = file.by_ref().take(LINE_START.len() as u64);
        first.read_to_end(&mut start).with_context(unreadable)?;
        let (is_of_gateway, is_empty) = (start == LINE_START, start.is_empty());
        let text = BufReader::new(Cursor::new(start).chain(file));
        if is_of_gateway {
            if self.tools.is_some() || self.error_prefix.is_some() {
                terminal::note(
                    "--tools and --error-prefix are not used: a gateway's recording has its tools, \
                     and the policy's `errors` classify its errors",
                );
            }
            return of_gateway::replay(policy, &self.runs, text, self.json).await;
        }
        let tools = self.tools.as_ref().with_context(|| match is_empty {
            true => format!("{name}: there are no calls in it"),
            false => format!("{name} is no gateway's recording, so name its tools with --tools"),
        })?;
        let harness = stand_in::harness(policy, &ToolsFile::read(tools)?).await??;
        let mut summary = Summary::default();
        for recording in transcript::read(&self.runs, text)? {
            let Recording {
                line,
                id,
                solved,
                steps,
            } = recording?;
            let outcomes = self.replay(&harness, line, steps).await?;
            if !self.json {
                summary.add(&id, solved, &outcomes);
                continue;
            }
            let lines = outcomes.iter().enumerate().map(|(call, outcome)| {
                serde_json::to_string(&Line {
                    run: &id,
                    call,
                    tool: &outcome.tool,
                    verdict: outcome.verdict.as_str(),
                })
            });
            terminal::lines(lines.collect::<Result<Vec<_>, _>>()?)?;
        }
        if !self.json {
            summary.print()?;
        }
        Ok(())
    }

    /// The run is named for its line, since two records may have one id.
    async fn replay(
        &self,
        harness: &Harness,
        line: usize,
        steps: Vec<Step>,
    ) -> Result<Vec<Outcome>> {
        let run = harness.run(line.to_string())?;
        let mut outcomes = Vec::new();
        for step in steps {
            match step {
                Step::UserInput => run.user_input(),
                Step::Call(call, result) => {
                    let prefix = self.error_prefix.as_deref();
                    outcomes.push(stand_in::send(&run, *call, result, prefix).await);
                }
            }
        }
        run.finish().await;
        Ok(outcomes)
    }
}
