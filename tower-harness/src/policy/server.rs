use serde::Deserialize;

/// A `[servers.NAME]` table: an MCP server behind a gateway.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerPolicy {
    /// The program that serves MCP on its standard input and output.
    pub command: Option<String>,
    /// That program's arguments.
    pub args: Vec<String>,
    /// Where the server speaks streamable HTTP.
    pub url: Option<String>,
}
