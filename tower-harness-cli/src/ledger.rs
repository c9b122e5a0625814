use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::{Value, json, value::RawValue};
use tower_harness::{Harness, RecordRef, SettleError, ToolOutput, ledger::ActionRecord, numbers};

use crate::{
    doubts::{Resend, Settle},
    pages,
    policy_file::PolicyFile,
    terminal::{Format, timestamp},
};

pub(crate) const COLUMNS: &[&str] = &["id", "tool", "status", "run", "began_at", "identity"];

/// Lists, settles and resends the actions whose outcome is unknown
#[derive(Args)]
pub(crate) struct Ledger {
    #[command(flatten)]
    policy: PolicyFile,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Lists the records in doubt, oldest first
    List {
        /// List this run's records instead, whatever their status
        #[arg(long, value_name = "ID")]
        run: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Shows a record as it stands now
    Show {
        id: RecordRef,
        #[command(flatten)]
        format: Format,
    },
    /// Records what you found out about actions in doubt
    Settle(Settle),
    /// Starts the policy's servers, and sends writes in doubt once more with their keys
    Resend(Resend),
}

impl Ledger {
    pub(crate) async fn run(self) -> Result<()> {
        let harness = self.policy.open().await?;
        match self.verb {
            Verb::List { run, format } => {
                let mut list = format.list(COLUMNS);
                let add = |records: Vec<_>| list.extend(records.iter().map(describe));
                for_each_page(&harness, run.as_deref(), add).await?;
                list.finish(match run {
                    Some(_) => "That run has no records.",
                    None => "Nothing is in doubt.",
                })
            }
            Verb::Show { id, format } => {
                let record = harness.ledger().get(id.id()).await?;
                format.show(&describe(&record.ok_or(SettleError::NotFound)?))
            }
            Verb::Settle(settle) => settle.run(&harness).await,
            Verb::Resend(resend) => resend.run(&harness, &self.policy).await,
        }
    }
}

/// Visits a run's records or, without a run, all that are in doubt.
pub(crate) async fn for_each_page(
    harness: &Harness,
    run: Option<&str>,
    mut visit: impl FnMut(Vec<ActionRecord>) -> Result<()>,
) -> Result<()> {
    pages::for_each(async |after, size| {
        let page = match run {
            Some(run) => harness.ledger().in_run(run, after, size).await?,
            None => harness.ledger().in_doubt(after, size).await?,
        };
        visit(page.records)?;
        Ok(page.next)
    })
    .await
}

pub(crate) fn describe(record: &ActionRecord) -> Value {
    // A layer that shares the store without a harness keeps its results bare.
    let result = |json: &RawValue| match serde_json::from_str::<ToolOutput>(json.get()) {
        Ok(output) => json!(output.value()),
        Err(_) => embed(json),
    };
    json!({
        "id": RecordRef::from(record).to_string(),
        "record": record.id(),
        "tool": record.tool(),
        "status": record.status(),
        "run": record.run(),
        "caller": record.caller(),
        "began_at": timestamp(record.began_at()),
        "downstream_key": record.downstream_key().to_string(),
        "identity": match record.identity() {
            [only] => embed(only),
            parts => parts.iter().map(|part| embed(part)).collect(),
        },
        "arguments": record.request().map(embed),
        "edited_arguments": record.change().map(embed),
        "result": record.result().map(result),
        "settled_by": record.settled_by(),
        "resent_by": record.resent_by(),
        "cause": record.cause(),
    })
}

/// JSON that is nested too deeply to parse, or whose numbers would be rounded, is shown as its text.
fn embed(json: &RawValue) -> Value {
    any_json(json.get()).unwrap_or_else(|_| json.get().into())
}

pub(crate) fn any_json(text: &str) -> Result<Value> {
    let value = serde_json::from_str(text)?;
    numbers::check_text(text)?;
    Ok(value)
}
