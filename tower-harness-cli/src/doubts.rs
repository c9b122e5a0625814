//! Ending doubts, one or many at a time.

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args};
use serde_json::Value;
use tower_harness::{Harness, RecordRef, SettleError, Settlement, ledger::ActionRecord, mcp};

use crate::{
    ledger::{any_json, for_each_page},
    operator::Operator,
    policy_file::PolicyFile,
    terminal::{line, note},
};

/// Which doubts a command is about.
#[derive(Args)]
struct Selection {
    /// As `list` or `show` printed them. A record that has changed since is left as it is
    #[arg(required_unless_present = "tool", conflicts_with = "tool")]
    ids: Vec<RecordRef>,
    /// Take every doubt of this tool instead
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Of that tool's doubts, take only this run's
    #[arg(long, value_name = "ID", requires = "tool", conflicts_with = "ids")]
    run: Option<String>,
}

impl Selection {
    async fn records(self, harness: &Harness) -> Result<Vec<RecordRef>> {
        let Some(tool) = &self.tool else {
            return Ok(self.ids);
        };
        let mut records = Vec::new();
        let is_taken = |it: &&ActionRecord| {
            it.tool() == tool && self.run.as_deref().is_none_or(|run| it.run() == Some(run))
        };
        let take = |page: Vec<ActionRecord>| {
            records.extend(page.iter().filter(is_taken).map(RecordRef::from));
            Ok(())
        };
        for_each_page(harness, None, take).await?;
        ensure!(!records.is_empty(), "no such call of {tool:?} is in doubt");
        Ok(records)
    }
}

#[derive(Args)]
#[command(group(ArgGroup::new("finding").required(true)))]
pub(crate) struct Settle {
    #[command(flatten)]
    selection: Selection,
    /// It happened, so a repeat does not run
    #[arg(long, group = "finding")]
    happened: bool,
    /// It did not happen and never will, so a repeat runs
    #[arg(long, group = "finding")]
    did_not_happen: bool,
    /// What the tool would have returned, for a repeat to get
    #[arg(long, value_name = "JSON", value_parser = any_json, conflicts_with_all = ["did_not_happen", "tool"])]
    result: Option<Value>,
    #[command(flatten)]
    operator: Operator,
}

impl Settle {
    pub(crate) async fn run(self, harness: &Harness) -> Result<()> {
        let records = self.selection.records(harness).await?;
        ensure!(
            self.result.is_none() || records.len() == 1,
            "a result is that of one action: give one id with --result"
        );
        let (settlement, finding) = match self.happened {
            true => (
                Settlement::Happened(self.result),
                "it happened, and a repeat will not run",
            ),
            false => (
                Settlement::DidNotHappen,
                "it did not happen, and a repeat will run",
            ),
        };
        let by = self.operator.name();
        let outcomes = harness.settle_many(&records, settlement, &by).await;
        report(
            &records,
            outcomes,
            "Settled",
            &format!("by {by}: {finding}"),
        )
    }
}

#[derive(Args)]
pub(crate) struct Resend {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    operator: Operator,
}

impl Resend {
    pub(crate) async fn run(self, harness: &Harness, policy: &PolicyFile) -> Result<()> {
        let records = self.selection.records(harness).await?;
        let (by, gateway) = (
            self.operator.name(),
            mcp::Gateway::start(policy.load()?).await?,
        );
        let mut outcomes = Vec::new();
        for record in &records {
            outcomes.push(gateway.harness().resend(record, &by).await.map(drop));
        }
        gateway.shutdown().await;
        let finding = format!("by {by}: it has happened once, and a repeat gets its result");
        report(&records, outcomes, "Resent", &finding)
    }
}

/// Says how it went, and fails unless every doubt has ended.
fn report(
    records: &[RecordRef],
    mut outcomes: Vec<Result<(), SettleError>>,
    verb: &str,
    finding: &str,
) -> Result<()> {
    if outcomes.len() == 1 {
        outcomes.remove(0)?;
        return line(format_args!("{verb} {finding}."));
    }
    let mut left = 0;
    for (record, outcome) in records.iter().zip(outcomes) {
        if let Err(error) = outcome {
            // A downstream's message must not pass for another record's line.
            note(format!("{record}: {error}").replace('\n', " "));
            left += 1;
        }
    }
    let all = records.len();
    if left < all {
        line(format_args!("{verb} {} of {all} {finding}.", all - left))?;
    }
    if left > 0 {
        bail!("{left} of {all} are as they were");
    }
    Ok(())
}
