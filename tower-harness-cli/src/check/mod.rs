mod checklist;

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use clap::Args;
use tower_harness::{BuildError, Policy, ToolDefinition, policy::Fault};

use self::checklist::{Grade, Subject};
use crate::{json_file::ToolsFile, replay::stand_in, terminal};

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
        let file = self.tools.as_deref().map(ToolsFile::read).transpose()?;
        let verdict = match &file {
            // Building finds all that a real start would, such as a schema that does not compile.
            Some(file) => stand_in::harness(policy.clone(), file).await?.map(drop),
            None => policy.check().map_err(BuildError::from),
        };
        let faults = match &verdict {
            Err(BuildError::Policy(error)) => error.faults(),
            _ => &[],
        };

        let printed = print_checklists(&policy, file.as_ref().map(|file| &*file.tools), faults);
        // The verdict comes first, so that a closed pipe cannot pass an unsafe policy.
        verdict?;
        let (tools, warnings) = printed?;
        let unenforced = unenforced(&policy);
        terminal::lines(&unenforced)?;
        let warnings = warnings + unenforced.len();
        let reservation = if unenforced.is_empty() {
            ""
        } else {
            ", but a gateway does not enforce all of it"
        };
        terminal::line(format!(
            "The policy is safe{reservation}. Tools: {tools}. Warnings: {warnings}."
        ))
    }
}

/// A line for each key of a gateway's policy that only an agent with the harness in it can honour.
fn unenforced(policy: &Policy) -> Vec<String> {
    if policy.servers.is_empty() {
        return Vec::new();
    }
    let budgets = [
        ("max_cost", policy.run.max_cost.is_some()),
        ("max_tokens", policy.run.max_tokens.is_some()),
    ];
    let budgets = budgets.into_iter().filter(|&(_, is_set)| is_set);
    let budgets = budgets.map(|(key, _)| (format!("run.{key}"), "sees no model calls"));
    let undos = policy.tools.iter().filter(|(_, tool)| tool.undo.is_some());
    let undos = undos.map(|(name, _)| (format!("tools.{name}.undo"), "never rolls a run back"));
    let line = |(key, why)| format!("warn  {key}: nothing enforces it at a gateway, which {why}");
    budgets.chain(undos).map(line).collect()
}

/// Returns how many tools and warnings there were.
fn print_checklists(
    policy: &Policy,
    tools: Option<&[ToolDefinition]>,
    faults: &[Fault],
) -> Result<(usize, usize)> {
    let listed = policy.tools.keys().map(|name| (&**name, None));
    let offered = tools.into_iter().flatten().map(|it| (&*it.name, Some(it)));
    let mut definitions = BTreeMap::from_iter(listed);
    definitions.extend(offered);
    let mut faults_of = BTreeMap::<_, Vec<_>>::new();
    for fault in faults {
        faults_of
            .entry(fault.tool.as_deref())
            .or_default()
            .push(fault);
    }

    let (mut lines, mut warnings) = (Vec::new(), 0);
    for (&name, &definition) in &definitions {
        let subject = Subject::new(name, policy, definition, tools.is_some());
        lines.push(name.to_owned());
        for item in subject.checklist(&faults_of.remove(&Some(name)).unwrap_or_default()) {
            warnings += usize::from(item.grade == Grade::Warn);
            lines.push(format!("  {item}"));
        }
        lines.push(String::new());
    }
    terminal::lines(lines)?;
    Ok((definitions.len(), warnings))
}
