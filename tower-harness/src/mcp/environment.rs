//! What a server gets of the gateway's environment.

use std::{collections::BTreeMap, env, ffi::OsString, path::Path};

use dotenv::{EnvLoader, EnvSequence, Error};

/// What programs need in order to run at all. The rest may be the gateway's secrets, or those of
/// another server.
const INHERITED: &str = if cfg!(windows) {
    "APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATH PATHEXT PROCESSOR_ARCHITECTURE \
     PROGRAMDATA PROGRAMFILES PROGRAMFILES(X86) PROGRAMW6432 SYSTEMDRIVE SYSTEMROOT TEMP TMP \
     USERNAME USERPROFILE WINDIR"
} else {
    "HOME LANG LC_ALL LC_CTYPE LOGNAME PATH SHELL TERM TMPDIR TZ USER"
};

pub(super) fn inherited() -> impl Iterator<Item = (&'static str, OsString)> {
    let names = INHERITED.split_whitespace();
    names.filter_map(|name| Some((name, env::var_os(name)?)))
}

/// Reads a file of `NAME=value` lines, in which `$` is only a character. The error quotes neither
/// a line nor the path, in which a variable may have been filled in.
pub(super) fn from_file(path: &Path) -> Result<BTreeMap<String, String>, String> {
    let loader = EnvLoader::with_path(path).sequence(EnvSequence::InputOnly);
    match loader.load() {
        Ok(variables) => Ok(variables.into_iter().collect()),
        Err(Error::Parse(error, _)) => Err(format!("line {}: {}", error.line(), error.kind())),
        Err(Error::Io(error, _)) => Err(format!("which cannot be read: {error}")),
        Err(_) => Err("which cannot be read".into()),
    }
}

/// Fills in each `${NAME}` and `${NAME:-default}`. The error never quotes `text` or a value.
pub(super) fn expand(mut text: &str) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            text = after;
            continue;
        }
        let (reference, rest) = after
            .split_once('}')
            .ok_or("a `${` is not closed; write `$${` for the characters themselves")?;
        if reference.contains("${") {
            return Err("a `${` cannot stand inside another".into());
        }
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference, None),
        };
        let value = match (read(name), default) {
            (Err(_), Some(default)) => default.to_owned(),
            (value, _) => value?,
        };
        expanded.extend([before, &value]);
        text = rest;
    }
    Ok(expanded + text)
}

pub(super) fn read(name: &str) -> Result<String, String> {
    // What is not a name may be a secret in the wrong place.
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err("the name of an environment variable has only letters, digits and `_`".into());
    }
    // Only a shell keeps this variable true, and most clients start the gateway without one.
    if name == "PWD" {
        let folder = env::current_dir().map_err(|error| format!("PWD is not known: {error}"))?;
        return Ok(folder.to_string_lossy().into_owned());
    }
    let value = env::var(name).ok().filter(|value| !value.is_empty());
    value.ok_or_else(|| format!("the environment variable {name} is not set"))
}
