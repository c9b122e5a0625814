//! Which of a server's tools the gateway takes.

use rmcp::model::Tool;
use wildmatch::WildMatch;

use crate::policy::ServerPolicy;

/// Applies to every list, so it also holds for a tool that the server adds later.
pub(super) struct ToolFilter {
    include: Option<Vec<WildMatch>>,
    exclude: Vec<WildMatch>,
}

impl ToolFilter {
    pub(super) fn new(server: &ServerPolicy) -> Self {
        let compile = |patterns: &[String]| patterns.iter().map(|it| WildMatch::new(it)).collect();
        Self {
            include: server.include_tools.as_deref().map(compile),
            exclude: compile(&server.exclude_tools),
        }
    }

    pub(super) fn apply(&self, mut tools: Vec<Tool>) -> Vec<Tool> {
        tools.retain(|tool| {
            let matches = |patterns: &[WildMatch]| patterns.iter().any(|it| it.matches(&tool.name));
            self.include.as_deref().is_none_or(matches) && !matches(&self.exclude)
        });
        tools
    }
}
