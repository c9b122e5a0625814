use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde_json::Value;
use tower_harness::{
    approval::{self, Request, RequestId, Verdict},
    numbers,
};

use crate::{
    operator::Operator,
    pages,
    policy_file::PolicyFile,
    terminal::{Format, line, timestamp},
};

/// Lists and decides the calls that wait for a person
#[derive(Args)]
pub(crate) struct Approvals {
    #[command(flatten)]
    policy: PolicyFile,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Lists the pending requests, oldest first
    List {
        /// List the decisions instead, newest first
        #[arg(long)]
        history: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Shows a request with all of its arguments
    Show {
        id: RequestId,
        #[command(flatten)]
        format: Format,
    },
    /// Lets the call run once
    Approve {
        id: RequestId,
        /// Run it with these arguments in place of all of its own
        #[arg(long, value_name = "JSON", value_parser = object)]
        arguments: Option<Value>,
        #[command(flatten)]
        operator: Operator,
    },
    /// Refuses the call and its rewordings
    Deny {
        id: RequestId,
        /// Why, for the model
        #[arg(long, default_value = "", hide_default_value = true)]
        reason: String,
        #[command(flatten)]
        operator: Operator,
    },
}

impl Approvals {
    pub(crate) async fn run(self) -> Result<()> {
        let approvals = self.policy.open().await?.approvals();
        match self.verb {
            Verb::List { history, format } => list(&approvals, history, format).await,
            Verb::Show { id, format } => {
                format.show(&describe(&approvals, &approvals.get(id).await?).await?)
            }
            Verb::Approve {
                id,
                arguments,
                operator,
            } => {
                let (by, earlier) = (operator.name(), approvals.get(id).await?);
                match arguments {
                    Some(arguments) => approvals.edit(id, &by, arguments).await?,
                    None => approvals.approve(id, &by).await?,
                }
                report(&approvals, id, earlier).await
            }
            Verb::Deny {
                id,
                reason,
                operator,
            } => {
                let (by, earlier) = (operator.name(), approvals.get(id).await?);
                approvals.deny(id, &by, reason).await?;
                report(&approvals, id, earlier).await
            }
        }
    }
}

async fn list(approvals: &approval::Approvals, history: bool, format: Format) -> Result<()> {
    let mut list = format.list(match history {
        false => &["id", "tool", "risk", "requested_at", "summary", "notice"],
        true => &[
            "id",
            "tool",
            "verdict",
            "decided_by",
            "decided_at",
            "call",
            "summary",
        ],
    });
    pages::for_each(async |after, size| {
        let page = match history {
            false => approvals.queue(after, size).await?,
            true => approvals.history(after, size).await?,
        };
        let mut rows = Vec::new();
        for request in &page.requests {
            rows.push(describe(approvals, request).await?);
        }
        list.extend(rows)?;
        Ok(page.next)
    })
    .await?;
    list.finish(match history {
        false => "Nothing is waiting.",
        true => "Nothing has been decided.",
    })
}

async fn describe(approvals: &approval::Approvals, request: &Request) -> Result<Value> {
    let call = approvals.call_status(request).await?;
    Ok(approval::web::describe(request, call.as_ref()))
}

/// Says what stands. Agreeing with an earlier decision is no error, and records nothing.
async fn report(approvals: &approval::Approvals, id: RequestId, earlier: Request) -> Result<()> {
    let now = approvals.get(id).await?.decision;
    let decision = now.context("the request was asked anew: list it again")?;
    let (verdict, by) = (decision.verdict.as_str(), &decision.by);
    match (earlier.decision, &decision.verdict) {
        (Some(_), _) => line(format_args!(
            "It was already {verdict} by {by} at {}, so nothing was recorded.",
            timestamp(decision.at)
        )),
        (None, Verdict::Denied { .. }) => line(format_args!("Denied by {by}.")),
        (None, _) => line(format_args!("Approved by {by}.")),
    }
}

fn object(text: &str) -> Result<Value> {
    let object = serde_json::from_str(text)?;
    numbers::check_text(text)?;
    Ok(Value::Object(object))
}
