//! Reads a server's list, page after page.

use std::collections::HashSet;

use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{PaginatedRequestParams, Tool},
};
use serde::Serialize;
use tower_classify::warning::WarningLimit;

use super::{tool_schemas, weight::weight};

/// Bounds a list whose server never runs out of pages.
const MAX_PAGES: usize = 1000;
const MAX_WEIGHT: usize = 64 << 20;
/// Each tool costs far more than its text, once it has its schemas and layers.
const MAX_TOOLS: usize = 10_000;

/// Servers are asked for their lists again and again.
static WARNINGS: WarningLimit = WarningLimit::per_minute(100);

/// Each item once, by its `key`. A list that goes in a circle ends with what it has shown.
pub(super) async fn all_pages<T: Serialize, E, F>(
    mut page: impl FnMut(PaginatedRequestParams) -> F,
    key: fn(&T) -> &str,
) -> Result<Vec<T>, E>
where
    F: Future<Output = Result<(Vec<T>, Option<String>), E>>,
{
    let (mut items, mut keys, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
    let mut cursor: Option<String> = None;
    let mut total_weight = 0;
    loop {
        // Some servers end a list with an empty cursor, and refuse it if it comes back.
        let may_be_over = cursor.as_deref() == Some("");
        let (more, next) = match page(PaginatedRequestParams::default().with_cursor(cursor)).await {
            Err(_) if may_be_over => return Ok(items),
            answer => answer?,
        };
        let (known, was_empty) = (items.len(), more.is_empty());
        total_weight += next.as_ref().map_or(0, String::len);
        for item in more {
            total_weight += weight(&item);
            if total_weight <= MAX_WEIGHT && keys.insert(key(&item).to_owned()) {
                items.push(item);
            }
        }
        if total_weight > MAX_WEIGHT {
            warn_of_cut(items.len(), "takes over 64 MiB");
            return Ok(items);
        }
        let Some(next) = next else {
            return Ok(items);
        };
        let is_repeat = !cursors.insert(next.clone()) || (items.len() == known && !was_empty);
        if is_repeat || cursors.len() == MAX_PAGES {
            if !may_be_over {
                warn_of_cut(items.len(), "repeats itself or has no end");
            }
            return Ok(items);
        }
        cursor = Some(next);
    }
}

fn warn_of_cut(kept: usize, why: &str) {
    if let Some(suppressed) = WARNINGS.admit() {
        tracing::warn!(kept, suppressed, "stopped reading a list that {why}");
    }
}

/// The tools that can be called.
pub(super) async fn all_tools(peer: &Peer<RoleClient>) -> Result<Vec<Tool>, ServiceError> {
    let page = |params| async move {
        let page = peer.list_tools(Some(params)).await?;
        Ok::<_, ServiceError>((page.tools, page.next_cursor))
    };
    let mut tools = all_pages(page, |tool: &Tool| &tool.name).await?;
    if tools.len() > MAX_TOOLS {
        tools.truncate(MAX_TOOLS);
        warn_of_cut(MAX_TOOLS, "has over 10,000 tools");
    }
    tools.retain_mut(|tool| {
        let is_callable = tool_schemas::conform_input(tool) && !tool.name.is_empty();
        if !is_callable && let Some(suppressed) = WARNINGS.admit() {
            let tool = &*tool.name;
            tracing::warn!(
                tool,
                suppressed,
                "left out a tool that has no name, or takes no object"
            );
        }
        is_callable
    });
    Ok(tools)
}
