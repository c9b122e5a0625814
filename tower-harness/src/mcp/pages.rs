//! Reads a server's list, page after page.

use std::collections::HashSet;

use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{PaginatedRequestParams, Tool},
};

use super::tool_schemas;

/// Bounds a list whose server never runs out of pages.
const MAX_PAGES: usize = 1000;

/// Each item once, by its `key`. A list that goes in a circle ends with what it has shown.
pub(super) async fn all_pages<T, E, F>(
    mut page: impl FnMut(PaginatedRequestParams) -> F,
    key: fn(&T) -> &str,
) -> Result<Vec<T>, E>
where
    F: Future<Output = Result<(Vec<T>, Option<String>), E>>,
{
    let (mut items, mut keys, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
    let mut cursor: Option<String> = None;
    loop {
        // Some servers end a list with an empty cursor, and refuse it if it comes back.
        let may_be_over = cursor.as_deref() == Some("");
        let (more, next) = match page(PaginatedRequestParams::default().with_cursor(cursor)).await {
            Err(_) if may_be_over => return Ok(items),
            answer => answer?,
        };
        let (known, was_empty) = (items.len(), more.is_empty());
        items.extend(
            more.into_iter()
                .filter(|item| keys.insert(key(item).to_owned())),
        );
        let Some(next) = next else {
            return Ok(items);
        };
        let is_repeat = !cursors.insert(next.clone()) || (items.len() == known && !was_empty);
        if is_repeat || cursors.len() == MAX_PAGES {
            if !may_be_over {
                let kept = items.len();
                tracing::warn!(
                    kept,
                    "stopped reading a list that repeats itself or has no end"
                );
            }
            return Ok(items);
        }
        cursor = Some(next);
    }
}

/// The tools that can be called.
pub(super) async fn all_tools(peer: &Peer<RoleClient>) -> Result<Vec<Tool>, ServiceError> {
    let page = |params| async move {
        let page = peer.list_tools(Some(params)).await?;
        Ok::<_, ServiceError>((page.tools, page.next_cursor))
    };
    let mut tools = all_pages(page, |tool: &Tool| &tool.name).await?;
    tools.retain_mut(|tool| {
        let is_callable = tool_schemas::conform_input(tool) && !tool.name.is_empty();
        if !is_callable {
            let tool = &*tool.name;
            tracing::warn!(tool, "left out a tool that has no name, or takes no object");
        }
        is_callable
    });
    Ok(tools)
}
