//! What a client's settings forbid, outside a server's own entry.
//!
//! Such a rule goes by the server's name, so it would stop applying once the gateway stood in the
//! server's place. It moves into the policy, or the server is left out.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use wildmatch::WildMatch;

use super::{client::name_of, config::members, hooks, server::Server};

/// Lists of the only servers that may run, and of those that may not.
const ALLOWED: [&str; 3] = ["/mcp/allowed", "/allowMCPServers", "/allowedMcpServers"];
const DENIED: [&str; 5] = [
    "/mcp/excluded",
    "/excludeMCPServers",
    "/deniedMcpServers",
    "/disabledMcpServers",
    "/disabledMcpjsonServers",
];
/// Gemini CLI's lists of tools, in which a name needs no server before it.
const EXCLUDED_TOOLS: [&str; 2] = ["/tools/exclude", "/excludeTools"];
const DENIED_TOOLS: &str = "/permissions/deny";
const ASKED_TOOLS: &str = "/permissions/ask";
const SANDBOX: &str = "/tools/sandbox";
/// Settings that may name a server, and do not restrict it.
const PERMISSIVE: [&str; 8] = [
    "/permissions/allow",
    "/tools/allowed",
    "/allowedTools",
    "/enabledMcpjsonServers",
    "/inputs",
    "/mcp/inputs",
    "/$schema",
    "/preferences",
];

/// One file of settings.
pub(super) struct Settings {
    file: PathBuf,
    document: Value,
}

impl Settings {
    pub(super) fn new(file: PathBuf, document: Value) -> Self {
        Self { file, document }
    }

    pub(super) fn restrict(&self, name: &str, server: &mut Server) -> Result<()> {
        self.apply(name, server)
            .with_context(|| self.file.display().to_string())
    }

    /// For the file of an unknown client, where a list of some servers may forbid all the others.
    pub(super) fn understood<'a>(
        &self,
        mut servers: impl Iterator<Item = &'a String>,
    ) -> Result<()> {
        match servers.find_map(|name| unknown_mention(&self.document, "", name)) {
            Some(key) => bail!(
                "{}: `init` does not know `{key}`, which may restrict the servers; use a copy without it",
                self.file.display()
            ),
            None => Ok(()),
        }
    }

    pub(super) fn into_allow_list(self) -> Option<PathBuf> {
        let has_one = ALLOWED
            .iter()
            .any(|it| self.document.pointer(it).is_some_and(Value::is_array));
        has_one.then_some(self.file)
    }

    fn apply(&self, name: &str, server: &mut Server) -> Result<()> {
        if name_of(&self.file) == "mcp-server-enablement.json" {
            let state = &self.document[name.trim().to_lowercase()];
            ensure!(state["enabled"] != false, "it is switched off");
            return Ok(());
        }
        for (pointer, is_allow_list) in
            (ALLOWED.map(|it| (it, true)).into_iter()).chain(DENIED.map(|it| (it, false)))
        {
            let (key, Some(list)) = (dotted(pointer), self.list(pointer)?) else {
                continue;
            };
            let names: Option<Vec<_>> = list
                .iter()
                .map(|it| it.as_str().or(it["serverName"].as_str()))
                .collect();
            let names = names.with_context(|| format!("`{key}` goes by more than names"))?;
            let is_listed = names
                .iter()
                .any(|it| *it == name || !is_allow_list && it.eq_ignore_ascii_case(name));
            ensure!(is_listed == is_allow_list, "`{key}` does not allow it");
        }
        let sandbox = self
            .document
            .pointer(SANDBOX)
            .or(self.document.get("sandbox").filter(|it| !it.is_object()));
        ensure!(
            sandbox.is_none_or(|it| it.is_null() || *it == false || it["enabled"] == false),
            "it runs in the client's sandbox, and the gateway has none"
        );

        if let Some(key) = unknown_mention(&self.document, "", name) {
            bail!("`{key}` names it, and `init` cannot carry that setting over");
        }
        // Cursor's matchers have `MCP:` where the others have the server.
        let prefixes = [&prefixes(name)[..], &["MCP:".into()]].concat();
        if let Some(event) = hooks::guarding(&self.document, &prefixes) {
            bail!("a hook in `hooks.{event}` may guard it, and would see only the gateway's name");
        }

        let (mut denied, mut asked) = (Vec::new(), Vec::new());
        for (pointer, tools) in [(DENIED_TOOLS, &mut denied), (ASKED_TOOLS, &mut asked)] {
            for rule in self.texts(pointer)? {
                tools.extend(tools_of(name, &rule));
            }
        }
        for pointer in EXCLUDED_TOOLS {
            for rule in self.texts(pointer)? {
                denied.extend(tools_of_bare(name, &rule));
            }
        }
        for rule in self.document["rule"].as_array().into_iter().flatten() {
            match rule["decision"].as_str() {
                Some("allow") => {}
                Some("ask_user") => asked.extend(tools_of_engine(name, rule)),
                _ => denied.extend(tools_of_engine(name, rule)),
            }
        }
        // A rule has `_` for each character of a name that the client does not take.
        let unsanitized = |pattern: &String| pattern.replace('_', "?");
        server.asks.extend(asked.iter().map(unsanitized));
        let excluded = &mut server.policy.exclude_tools;
        excluded.extend(denied.iter().map(unsanitized));
        ensure!(
            !excluded.iter().any(|it| it == "*"),
            "all of its tools are denied"
        );
        excluded.sort();
        excluded.dedup();
        Ok(())
    }

    fn list(&self, pointer: &str) -> Result<Option<&Vec<Value>>> {
        let found = self.document.pointer(pointer).filter(|it| !it.is_null());
        let list = found.map(|it| {
            it.as_array()
                .with_context(|| format!("`{}` is not a list", dotted(pointer)))
        });
        list.transpose()
    }

    fn texts(&self, pointer: &str) -> Result<Vec<String>> {
        let items = self.list(pointer)?.into_iter().flatten();
        let texts: Option<_> = items.map(|it| it.as_str().map(Into::into)).collect();
        texts.with_context(|| format!("`{}` has an item that is not text", dotted(pointer)))
    }
}

/// The patterns for the tools of `server` that a rule covers, in any client's way of writing one.
fn tools_of(server: &str, rule: &str) -> Vec<String> {
    let rule = match rule
        .strip_prefix("Mcp(")
        .and_then(|it| it.strip_suffix(')'))
    {
        Some(cursors) => format!("mcp__{}", cursors.replacen(':', "__", 1)),
        // A rule about some arguments is taken for one about the whole tool.
        None => rule.split('(').next().unwrap_or_default().into(),
    };
    let is_whole = |it: &str| WildMatch::new(&rule).matches(&format!("mcp__{it}"));
    if spellings(server).iter().any(|it| is_whole(it)) {
        return vec!["*".into()];
    }
    let mut patterns = Vec::new();
    for prefix in prefixes(server) {
        // Wherever the rule's head can match the prefix, its tail is about the tool. A `*` that
        // ends the head may go on into the tool's name.
        for (end, last) in rule.char_indices().map(|(at, c)| (at + c.len_utf8(), c)) {
            if WildMatch::new(&rule[..end]).matches(&prefix) {
                patterns.push(rule[end - usize::from(last == '*')..].to_owned());
            }
        }
    }
    patterns.retain(|it| !it.is_empty());
    patterns
}

/// The same for a rule in which a tool's name needs no server before it.
fn tools_of_bare(server: &str, rule: &str) -> Vec<String> {
    let mut patterns = tools_of(server, rule);
    if patterns.is_empty() && !rule.contains('(') {
        patterns.push(rule.into());
    }
    patterns
}

/// The same for a rule of Gemini CLI's policy engine. Its other conditions are taken to hold.
fn tools_of_engine(server: &str, rule: &Value) -> Vec<String> {
    let is_for_server = rule["mcpName"].as_str().is_none_or(|pattern| {
        let pattern = WildMatch::new(pattern);
        spellings(server).iter().any(|it| pattern.matches(it))
    });
    let is_for_shell = ["commandPrefix", "commandRegex"]
        .iter()
        .any(|&key| rule.get(key).is_some());
    let tools = match &rule["toolName"] {
        _ if !is_for_server || is_for_shell => Vec::new(),
        Value::Array(tools) => tools.iter().filter_map(Value::as_str).collect(),
        tool => vec![tool.as_str().unwrap_or("*")],
    };
    tools
        .into_iter()
        .flat_map(|tool| tools_of_bare(server, tool))
        .collect()
}

/// What the clients put before the name of a tool of `server`.
fn prefixes(server: &str) -> Vec<String> {
    let forms = |it| {
        [
            format!("mcp__{it}__"),
            format!("mcp_{it}_"),
            format!("{it}__"),
        ]
    };
    spellings(server).into_iter().flat_map(forms).collect()
}

/// Gemini CLI keeps the dots in a name, and the others do not.
fn spellings(server: &str) -> [String; 3] {
    let parts: Vec<_> = server.split('.').map(sanitized).collect();
    [server.into(), parts.join("_"), parts.join(".")]
}

/// A server's name as it is in the name of a tool.
fn sanitized(server: &str) -> String {
    server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// The first setting under `pointer` that names `server` and is not understood, such as a hook.
fn unknown_mention(value: &Value, pointer: &str, server: &str) -> Option<String> {
    let lists = [
        &ALLOWED[..],
        &DENIED,
        &EXCLUDED_TOOLS,
        &PERMISSIVE,
        &[DENIED_TOOLS, ASKED_TOOLS],
    ];
    // Gemini CLI saves "always allow" as a rule of its policy engine.
    if lists.iter().any(|list| list.contains(&pointer)) || value["decision"] == "allow" {
        return None;
    }
    let names = |text: &str| {
        text == server
            || text.starts_with(&format!("{server}__"))
            || text.contains("mcp_") && text.contains(&sanitized(server))
    };
    match value {
        Value::String(text) => names(text).then(|| dotted(pointer)),
        Value::Array(items) => items
            .iter()
            .find_map(|item| unknown_mention(item, pointer, server)),
        _ => members(value).find_map(|(key, value)| {
            let inner = format!("{pointer}/{key}");
            // At the top, a key is the name of a setting.
            let is_named = !pointer.is_empty()
                && key == server
                && !lists.iter().any(|it| it.contains(&&*inner));
            is_named
                .then(|| dotted(&inner))
                .or_else(|| unknown_mention(value, &inner, server))
        }),
    }
}

fn dotted(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}
