use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use tower_harness::{
    approval::{Request, RequestId},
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
            Verb::Show { id, format } => format.show(&describe(&approvals.get(id).await?)),
            Verb::Approve {
                id,
                arguments,
                operator,
            } => {
                let by = operator.name();
                match arguments {
                    Some(arguments) => approvals.edit(id, &by, arguments).await?,
                    None => approvals.approve(id, &by).await?,
                }
                line(format_args!("Approved by {by}."))
            }
            Verb::Deny {
                id,
                reason,
                operator,
            } => {
                let by = operator.name();
                approvals.deny(id, &by, reason).await?;
                line(format_args!("Denied by {by}."))
            }
        }
    }
}

async fn list(
    approvals: &tower_harness::approval::Approvals,
    history: bool,
    format: Format,
) -> Result<()> {
    let mut list = format.list(match history {
        false => &["id", "tool", "risk", "requested_at", "summary", "notice"],
        true => &[
            "id",
            "tool",
            "verdict",
            "decided_by",
            "decided_at",
            "summary",
        ],
    });
    pages::for_each(async |after, size| {
        let page = match history {
            false => approvals.queue(after, size).await?,
            true => approvals.history(after, size).await?,
        };
        list.extend(page.requests.iter().map(describe))?;
        Ok(page.next)
    })
    .await?;
    list.finish(match history {
        false => "Nothing is waiting.",
        true => "Nothing has been decided.",
    })
}

fn describe(request: &Request) -> Value {
    let decision = request.decision.as_ref();
    let reason = decision.and_then(|decision| match &decision.verdict {
        tower_harness::approval::Verdict::Denied { reason } => Some(reason),
        _ => None,
    });
    json!({
        "id": request.id,
        "tool": request.tool,
        "risk": request.risk,
        "status": request.status,
        "run": request.run,
        "caller": request.caller,
        "summary": request.summary,
        "notice": request.notice.as_ref().map(ToString::to_string),
        "arguments": request.arguments,
        "editable": request.editable,
        "requested_at": timestamp(request.requested_at),
        "expires_at": timestamp(request.expires_at),
        "verdict": decision.map(|decision| decision.verdict.as_str()),
        "decided_by": decision.map(|decision| &decision.by),
        "decided_at": decision.map(|decision| timestamp(decision.at)),
        "edited_arguments": request.edit(),
        "reason": reason,
    })
}

fn object(text: &str) -> Result<Value> {
    let object = serde_json::from_str(text)?;
    numbers::check_text(text)?;
    Ok(Value::Object(object))
}
