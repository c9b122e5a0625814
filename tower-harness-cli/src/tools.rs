use anyhow::Result;
use clap::Args;
use serde_json::json;
use tower_harness::mcp;

use crate::{policy_file::PolicyFile, terminal};

/// Starts the policy's servers, and prints their tools as JSON for `check` and `replay`
#[derive(Args)]
pub(crate) struct Tools {
    #[command(flatten)]
    policy: PolicyFile,
}

impl Tools {
    pub(crate) async fn run(self) -> Result<()> {
        let tools = json!(mcp::list_tools(&self.policy.load()?).await?);
        terminal::lines(format!("{tools:#}").lines())
    }
}
