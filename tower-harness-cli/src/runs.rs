use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use tower_harness::{
    Harness, RunStatus,
    ledger::LedgerError,
    saga::{Report, RunRecord, Sagas, Step},
};

use crate::{
    ledger, pages,
    policy_file::PolicyFile,
    terminal::{Format, line, timestamp},
};

/// Shows the runs that have yet to finish or roll back, and wakes them
#[derive(Args)]
pub(crate) struct Runs {
    #[command(flatten)]
    policy: PolicyFile,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Lists the unfinished sagas, oldest first
    List {
        /// Only those whose last go crashed
        #[arg(long)]
        crashing: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Shows any run's ledger records, and a saga's steps
    Show {
        /// An id from `list`, or the one that the run was begun with
        id: String,
        /// Whose run it is, where callers are told apart
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Has a worker take up a run of a named workflow now, as after its failure was mended
    Wake {
        /// An id from `list`, or the one that the run was begun with
        id: String,
        /// Whose run it is, where callers are told apart
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
    },
}

impl Runs {
    pub(crate) async fn run(self) -> Result<()> {
        let harness = self.policy.open().await?;
        let sagas = harness.sagas();
        match self.verb {
            Verb::List { crashing, format } => list(sagas, crashing, format).await,
            Verb::Wake { id, caller } => wake(sagas, &id, caller.as_deref()).await,
            Verb::Show { id, caller, format } => {
                let report = find(sagas, &id, caller.as_deref()).await?;
                show(&harness, report, &id, caller.as_deref(), format).await
            }
        }
    }
}

async fn list(sagas: &Sagas, only_crashing: bool, format: Format) -> Result<()> {
    let mut list = format.list(&[
        "id",
        "run",
        "caller",
        "status",
        "updated_at",
        "workflow",
        "crashes",
        "retry_at",
        "problem",
    ]);
    let is_wanted = |run: &&RunRecord| run.crashes > 0 || !only_crashing;
    pages::for_each(async |after, size| {
        let page = sagas.unfinished(after, size).await?;
        list.extend(page.runs.iter().filter(is_wanted).map(describe))?;
        Ok(page.next)
    })
    .await?;
    list.finish(match only_crashing {
        true => "No saga is crashing.",
        false => "No saga is unfinished.",
    })
}

async fn wake(sagas: &Sagas, id: &str, caller: Option<&str>) -> Result<()> {
    let report = find(sagas, id, caller).await?;
    let Report { run, .. } = report.with_context(|| format!("there is no saga {id:?}"))?;
    let (name, status) = (&run.run, run.status);
    ensure!(
        !matches!(status, RunStatus::Finished | RunStatus::RolledBack),
        "run {name:?} has ended: it is {status}"
    );
    ensure!(
        sagas.wake(&run).await?,
        "run {name:?} has no workflow's name, so only its own program can run it again"
    );
    line(format_args!(
        "Run {name:?} is due. The next worker that looks will take it up."
    ))
}

async fn find(
    sagas: &Sagas,
    id: &str,
    caller: Option<&str>,
) -> Result<Option<Report>, LedgerError> {
    match (sagas.report_by_id(id).await, caller) {
        (Ok(None) | Err(LedgerError::InvalidId), Some(caller)) => sagas.report((caller, id)).await,
        (Ok(None) | Err(LedgerError::InvalidId), None) => sagas.report(id).await,
        (found, _) => found,
    }
}

async fn show(
    harness: &Harness,
    saga: Option<Report>,
    id: &str,
    caller: Option<&str>,
    format: Format,
) -> Result<()> {
    let (mut run, id, caller) = match &saga {
        Some(Report { run, .. }) => (describe(run), &*run.run, run.caller.as_deref()),
        None => (json!({ "id": id, "run": id, "caller": caller }), id, caller),
    };
    let mut records = Vec::new();
    ledger::for_each_page(harness, Some(id), |page| {
        records.extend(page);
        Ok(())
    })
    .await?;
    records.retain(|record| record.caller() == caller || saga.is_none() && caller.is_none());
    ensure!(
        saga.is_some() || !records.is_empty(),
        "nothing is recorded of run {id:?}, or it has expired"
    );
    records.sort_by_key(|record| record.began_at());
    let records: Vec<_> = records.iter().map(ledger::describe).collect();
    let steps: Vec<_> = saga
        .iter()
        .flat_map(|saga| &saga.steps)
        .map(describe_step)
        .collect();

    if format.json {
        (run["steps"], run["records"]) = (steps.into(), records.into());
        return format.show(&run);
    }
    format.show(&run)?;
    let step_columns = &["step", "status", "record", "undo_record", "problem"][..];
    for (columns, rows) in [(step_columns, steps), (ledger::COLUMNS, records)] {
        if !rows.is_empty() {
            line("")?;
            let mut list = format.list(columns);
            list.extend(rows)?;
            list.finish("")?;
        }
    }
    Ok(())
}

fn describe(run: &RunRecord) -> Value {
    json!({
        "id": run.id,
        "run": run.run,
        "caller": run.caller,
        "status": run.status,
        "on_failure": run.on_failure,
        "began_at": timestamp(run.began_at),
        "updated_at": timestamp(run.updated_at),
        "workflow": run.workflow,
        "crashes": run.workflow.as_ref().map(|_| run.crashes),
        "retry_at": run.retry_at.map(timestamp),
        "problem": run.problem,
    })
}

fn describe_step(step: &Step) -> Value {
    json!({
        "step": step.name,
        "status": step.status,
        "record": step.record,
        "undo_record": step.undo_record,
        "problem": step.problem,
        "began_at": timestamp(step.began_at),
    })
}
