mod checklist;

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use clap::Args;
use tower_harness::{BuildError, Policy, ToolDefinition, policy::Fault};

use self::checklist::{Grade, Subject};
use crate::{json_file, replay::stand_in, terminal};

/// Prints the pre-ship checklist for each tool, and fails on an unsafe policy
#[derive(Args)]
pub(crate) struct Check {
    /// The policy file
    #[arg(long, default_value = "harness.toml")]
    policy: PathBuf,
    /// A JSON list of the tools, in the OpenAI, Anthropic, Gemini or MCP shape, such as `tools` prints
    #[arg(long)]
    tools: Option<PathBuf>,
}

impl Check {
    pub(crate) async fn run(self) -> Result<()> {
        let policy = Policy::from_file(&self.policy)?;
        let tools = self
            .tools
            .as_deref()
            .map(json_file::read_tools)
            .transpose()?;
        let verdict = match &tools {
            // Building finds all that a real start would, such as a schema that does not compile.
            Some(tools) => stand_in::harness(policy.clone(), tools).await.map(drop),
            None => policy.check().map_err(BuildError::from),
        };
        let faults = match &verdict {
            Err(BuildError::Policy(error)) => error.faults(),
            _ => &[],
        };

        let printed = print_checklists(&policy, tools.as_deref(), faults);
        // The verdict comes first, so that a closed pipe cannot pass an unsafe policy.
        verdict?;
        let (tools, warnings) = printed?;
        terminal::line(format!(
            "The policy is safe. Tools: {tools}. Warnings: {warnings}."
        ))
    }
}

/// Returns how many tools and warnings there were.
fn print_checklists(
    policy: &Policy,
    tools: Option<&[ToolDefinition]>,
    faults: &[Fault],
) -> Result<(usize, usize)> {
    let offered = tools.into_iter().flatten().map(|tool| &tool.name);
    let names: BTreeSet<_> = policy.tools.keys().chain(offered).collect();
    let mut warnings = 0;
    for name in &names {
        terminal::line(name)?;
        for item in Subject::new(name, policy, tools).checklist(faults) {
            warnings += usize::from(item.grade == Grade::Warn);
            terminal::line(format!("  {item}"))?;
        }
        terminal::line("")?;
    }
    Ok((names.len(), warnings))
}
