//! Asking servers for their tools, with no gateway.

use std::{collections::BTreeMap, path::Path, sync::Arc};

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
    let offers = offers(&policy.servers, policy.folder()).await?;
    let mut tools = Vec::new();
    for (server, offered) in policy.servers.values().zip(offers) {
        tools.extend(offered.iter().cloned().map(|mut tool| {
            tool.name = format!("{}{}", server.prefix, tool.name).into();
            tool
        }));
    }
    Ok(tools)
}

/// The tools of each server, in the servers' order. Relative paths start at `folder`.
pub(super) async fn offers(
    servers: &BTreeMap<String, ServerPolicy>,
    folder: &Path,
) -> Result<Vec<Arc<[Tool]>>, SetupError> {
    let inspect = async |(name, server): (&String, &ServerPolicy)| {
        let upstream = Upstream::new(name, server, folder, &Announcements::default())?;
        upstream.inspect().await.map_err(|failure| {
            let name = name.clone();
            SetupError::Server { name, failure }
        })
    };
    try_join_all(servers.iter().map(inspect)).await
}
