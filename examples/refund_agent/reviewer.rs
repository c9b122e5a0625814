//! Answers the approval requests: by script, or by asking at the terminal.

use std::{convert::Infallible, io, time::Duration};

use tower_approval::{Approvals, Request, printable};

/// Runs until it is dropped, or fails.
pub(crate) async fn review(approvals: &Approvals, interactive: bool) -> anyhow::Result<Infallible> {
    let by = if interactive {
        "you"
    } else {
        "scripted reviewer"
    };
    loop {
        for request in approvals.pending().await? {
            if !interactive || ask(&request).await? {
                approvals.approve(&request, by).await?;
            } else {
                approvals
                    .deny(&request, by, "refused at the terminal")
                    .await?;
            }
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn ask(request: &Request) -> anyhow::Result<bool> {
    eprint!(
        "Approve {} {}? [y/N] ",
        request.tool,
        printable(&request.arguments.to_string())
    );
    let line = tokio::task::spawn_blocking(|| io::stdin().lines().next())
        .await?
        .transpose()?;
    Ok(line.is_some_and(|line| line.trim().to_lowercase().starts_with('y')))
}
