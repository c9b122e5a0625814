//! Which of a server's settings are evidently no secret.
//!
//! A password can look like anything and follow any flag, so only what is recognised here is copied.

use std::{mem, path::Path};

/// Parts of a name whose value is withheld whatever it looks like.
const SECRET_WORDS: &str =
    "auth bearer cookie cred header hook jwt key pass pin pw salt secret token";
/// Last words of a name whose value is an ordinary setting, as in `--db-host` or `LOG_LEVEL`.
const SETTINGS: &str = "dir directory env format host level m mode port region timeout transport";
const SUBCOMMANDS: &str = "mcp serve server start stdio";
const EXTENSIONS: &str = "cjs db dll jar js json mjs php py rb sh sqlite toml ts yaml yml";
/// The segments of a URL's path that every user of a service has. Any other may be what lets one in.
const ROUTES: &str = "api graphql http mcp rpc sse stream v1 v2 v3 v4";
/// What may stand beside a variable that holds a credential.
const SCHEMES: &str = "authorization: authorization:bearer basic bearer token";

/// Programs whose first operand is a package or an image, and what they take before it.
const LAUNCHERS: &str = "bunx deno docker npx pipx pnpm podman uv uvx";
const LAUNCHER_SWITCHES: &str = "dlx exec run tool -i -it -q -t -y --init --quiet --rm --yes";
const LAUNCHER_OPTIONS: &str = "-e -v --directory --env --from --name --network --python --with";

/// Judges the arguments of a command, in their order.
pub(super) struct Arguments {
    /// The flag that the next argument may be the value of.
    flag: Option<String>,
    awaits_package: bool,
}

impl Arguments {
    pub(super) fn of(command: &str) -> Self {
        let program = Path::new(command).file_stem().unwrap_or_default();
        Self {
            flag: None,
            awaits_package: lists(LAUNCHERS, &program.to_string_lossy()),
        }
    }

    pub(super) fn next_is_harmless(&mut self, arg: &str) -> bool {
        let flag = self.flag.take();
        if self.awaits_package && flag.is_none() && lists(LAUNCHER_SWITCHES, arg) {
            return true;
        }
        let assignment = arg
            .split_once('=')
            .filter(|(name, value)| (is_flag(name) || is_variable(name)) && !value.is_empty());
        if arg.starts_with('-') && assignment.is_none() {
            // After a flag that we do not know, a value cannot be told from an operand.
            self.awaits_package &= lists(LAUNCHER_OPTIONS, arg);
            self.flag = Some(arg.to_owned());
        }
        match (flag, assignment) {
            (Some(flag), _) if names_secret(&flag) => is_reference(arg),
            (_, Some((name, value))) => is_harmless(name, value),
            _ if arg.starts_with('-') => is_flag(arg),
            (Some(flag), None) => self.awaits_package && is_plain(arg) || is_harmless(&flag, arg),
            (None, None) => {
                let is_package = mem::take(&mut self.awaits_package) && is_plain(arg);
                is_package || lists(SUBCOMMANDS, arg) || is_harmless("", arg)
            }
        }
    }
}

/// Whether `value` may be copied as that of the flag or variable `name`, which may be empty.
pub(super) fn is_harmless(name: &str, value: &str) -> bool {
    if is_reference(value) {
        return true;
    }
    if names_secret(name) {
        return false;
    }
    let last_word = name.rsplit(['-', '_']).next().unwrap_or_default();
    let value = without_references(value);
    let is_known = lists(SETTINGS, &last_word.to_lowercase())
        || lists("0 1 false true", &value)
        || is_path(&value)
        || is_bare_url(&value);
    // Being there tells an odd path from a key that starts with `/`, or from a command line.
    let path = Path::new(&value);
    let found = path.ancestors().find(|it| it.is_absolute() && it.exists());
    let rest = found.and_then(|it| path.strip_prefix(it).ok()?.to_str());
    rest == Some("") || is_known && is_plain(&value) && is_words(rest.unwrap_or(&value))
}

/// Whether all that `value` says comes from variables, as in `Bearer ${TOKEN}`.
pub(super) fn is_reference(value: &str) -> bool {
    let rest = without_references(value).to_lowercase();
    let mut words = rest.split_whitespace();
    value.is_empty() || value.contains("${") && words.all(|word| lists(SCHEMES, word))
}

/// Leaves out each `${NAME}`. One with a default stays, since that may be the secret.
fn without_references(text: &str) -> String {
    let mut parts = text.split("${");
    let mut rest = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once('}') {
            Some((name, after)) if !name.trim_end_matches(":-").contains(":-") => {
                rest.push_str(after)
            }
            _ => rest.extend(["${", part]),
        }
    }
    rest
}

fn names_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    name == "-p" || SECRET_WORDS.split(' ').any(|word| name.contains(word))
}

/// A longer word after one dash is no flag, since it may have its value attached: `-phunter2`.
fn is_flag(arg: &str) -> bool {
    match arg.strip_prefix("--") {
        Some(name) => name
            .chars()
            .all(|c| c.is_ascii_alphabetic() || "-_".contains(c)),
        None => {
            matches!(arg.as_bytes(), [b'-', letter] if letter.is_ascii_alphabetic())
                || arg == "-jar"
        }
    }
}

fn is_variable(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_uppercase() || c == '_')
}

fn is_path(text: &str) -> bool {
    let path = Path::new(text);
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    text == "."
        || path.has_root()
        || ["./", "../", "~/"]
            .iter()
            .any(|start| text.starts_with(start))
        || lists(EXTENSIONS, &extension)
}

/// Whether `text` is a URL with no more than a host, a port and a common path.
fn is_bare_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(_, rest)| {
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        (host.chars()).all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c))
            && is_words(host)
            && path.split('/').all(|it| it.is_empty() || lists(ROUTES, it))
    })
}

/// Whether `text` has only words and small numbers. A key mixes cases and digits, wherever `/` or
/// `-` cuts it.
fn is_words(text: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric()).all(|run| {
        let is_number = run.len() <= 5 && run.chars().all(|c| c.is_ascii_digit());
        // As in `v2`, `k8s` and `30s`.
        let is_short = run.len() <= 3 && !run.contains(char::is_uppercase);
        let is_word = run.chars().all(char::is_alphabetic)
            && (run.chars().skip(1).all(char::is_lowercase) || run.chars().all(char::is_uppercase));
        is_number || is_short || is_word && run.len() < 20
    })
}

/// Whether `text` is one word, with no query, no login and nothing that looks like a key.
pub(in crate::mcp) fn is_plain(text: &str) -> bool {
    if text.contains("://") && !is_bare_url(text) {
        return false;
    }
    let is_word = (text.chars()).all(|c| c.is_alphanumeric() || "-_.,:/\\~@[]".contains(c));
    // As in `user:password@host`, but not in `package@1.0` or `node_modules/@scope`.
    let has_login = (text.split_once('@'))
        .is_some_and(|(before, _)| before.contains([':', '/']) && !before.ends_with('/'));
    let mut runs = text.split(|c: char| !c.is_ascii_alphanumeric());
    let has_key = runs.any(|run| run.len() >= 20 && run.contains(|c: char| c.is_ascii_digit()));
    is_word && !has_login && !has_key
}

pub(super) fn lists(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}
