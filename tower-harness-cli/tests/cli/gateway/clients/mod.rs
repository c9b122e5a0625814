//! `init` on the files of real clients, and the gateway started from the entry that it prints.

mod formats;
mod limits;
mod patterns;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use tower_harness::Policy;

use super::{rig::*, shop};
use crate::folder::Output;

/// A user's home folder, with a project in it.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(TempDir::new().unwrap());
        fs::create_dir(home.path("project")).unwrap();
        home
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(file)
    }

    /// `<SHOP>` stands for the keys that start the shop, and `<PROJECT>` for the project.
    fn with(self, file: &str, text: &str) -> Self {
        let command = shop::command();
        let (program, args) = (json!(command[0]), json!(command[1..]));
        let shop = match file.ends_with(".toml") {
            true => format!("command = {program}\nargs = {args}"),
            false => format!(r#""command": {program}, "args": {args}"#),
        };
        let text = text
            .replace("<SHOP>", &shop)
            .replace(r#""<PROJECT>""#, &json!(self.path("project")).to_string());
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), text).unwrap();
        self
    }

    /// With no more of an environment than the TypeScript client passes on.
    fn command(&self, program: &Path, folder: &str) -> Command {
        let mut command = Command::new(program);
        let home = self.path("");
        command.current_dir(self.path(folder)).env_clear();
        command.env("HOME", &home).env("USERPROFILE", home);
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command
    }

    /// Runs in the project.
    fn init(&self, file: &str, variables: &[(&str, &str)]) -> Output {
        let mut command = self.command(program().get_program().as_ref(), "project");
        command.args(["init", "--force"]).arg(self.path(file));
        Output::of(command.envs(variables.iter().copied()))
    }

    fn policy_text(&self) -> String {
        fs::read_to_string(self.path("project/harness.toml")).unwrap()
    }

    fn policy(&self) -> Policy {
        self.policy_text().parse().unwrap()
    }

    fn servers(&self) -> Vec<String> {
        self.policy().servers.into_keys().collect()
    }

    /// Starts `entry` in `folder`, as a client that fills in these variables would.
    fn start(&self, entry: &Value, folder: &str, variables: &[(&str, &str)]) -> Gateway {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut command = self.command(text(&entry["command"]).as_ref(), folder);
        command.args(entry["args"].as_array().unwrap().iter().map(text));
        for (name, value) in entry["env"].as_object().into_iter().flatten() {
            let fill =
                |text: String, &(written, value): &(&str, &str)| text.replace(written, value);
            command.env(name, variables.iter().fold(text(value), fill));
        }
        for name in entry["env_vars"].as_array().into_iter().flatten().map(text) {
            command.envs(variables.iter().copied().filter(|(it, _)| *it == name));
        }
        Gateway::start(&mut command)
    }

    /// What the shop says that its environment is. Its tools all need review at first.
    fn environment(&self, entry: &Value, folder: &str, variables: &[(&str, &str)]) -> String {
        let policy = self.policy_text();
        let policy = policy.replace(r#"risk = "review""#, r#"risk = "auto""#);
        fs::write(self.path("project/harness.toml"), policy).unwrap();
        let mut gateway = self.start(entry, folder, variables);
        gateway.send(&call("environment", json!({}), 60_000));
        let text = &gateway.message()["result"]["content"][0]["text"];
        text.as_str().unwrap().to_owned()
    }
}

/// The gateway's entry under `key` in what `init` printed.
#[track_caller]
fn entry(printed: &str, key: &str) -> Value {
    let document: Value =
        serde_json::from_str(printed).unwrap_or_else(|_| toml::from_str(printed).unwrap());
    document[key]["tower-harness"].clone()
}

#[track_caller]
fn assert_has(environment: &str, variables: &[(&str, &str)]) {
    for variable in variables {
        assert!(
            environment.contains(&format!("{variable:?}")),
            "{variable:?} is not in {environment}"
        );
    }
}

#[track_caller]
fn assert_left_out(output: &Output, server: &str, cause: &str) {
    let start = format!("Left out {server:?}");
    let mut lines = output.stderr.lines();
    assert!(
        lines.any(|line| line.starts_with(&start) && line.contains(cause)),
        "{server} and {cause:?} are not in {}",
        output.stderr
    );
}
