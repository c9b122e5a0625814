//! Asking servers for their tools, with no gateway.

use std::{path::Path, sync::Arc};

use futures_util::future::try_join_all;
use rmcp::model::Tool;

use super::{
    SetupError,
    upstream::{Announcements, Upstream},
};
use crate::{Policy, policy::ServerPolicy};

/// Starts the policy's `[servers]`, lists their tools, and stops them.
///
/// Each tool is as its server describes it, under the name that the policy knows it by. The rest of
/// the policy is not checked, and no store is opened.
pub async fn list_tools(policy: &Policy) -> Result<Vec<Tool>, SetupError> {
    if policy.servers.is_empty() {
        let cause = "the policy names none, so there are no tools to list";
        return Err(SetupError::setting("servers", cause));
    }
    let offers = policy
        .servers
        .iter()
        .map(|(name, server)| offer(name, server, policy.folder()));
    let offers = try_join_all(offers).await?;
    let mut tools = Vec::new();
    for (server, offered) in policy.servers.values().zip(offers) {
        tools.extend(offered.iter().cloned().map(|mut tool| {
            tool.name = format!("{}{}", server.prefix, tool.name).into();
            tool
        }));
    }
    Ok(tools)
}

/// The tools of one server. Relative paths start at `folder`.
pub(super) async fn offer(
    name: &str,
    server: &ServerPolicy,
    folder: &Path,
) -> Result<Arc<[Tool]>, SetupError> {
    let upstream = Upstream::new(name, server, folder, &Announcements::default())?;
    upstream.inspect().await.map_err(|failure| {
        let name = name.to_owned();
        SetupError::Server { name, failure }
    })
}
