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
