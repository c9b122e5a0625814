//! Signing in to a remote server, and staying signed in.

mod login;
mod provider;
mod renewal;
mod requests;

use std::{
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use serde_json::json;
use url::{Position, Url};

use self::provider::{Provider, SECRET};
use super::rig::*;
use crate::folder::Output;

const TOOLS: &str = "
tools.find = { effect = 'read', risk = 'auto', polled = true }
tools.pay = { effect = 'write', risk = 'auto', identity = ['order'] }
";

/// A user whose home has a policy for the provider.
struct User {
    site: Site,
    provider: Provider,
}

impl User {
    /// `more` goes on in the server's table.
    fn new(more: &str) -> Self {
        let (site, provider) = (Site::new(""), Provider::start());
        let policy = format!("{TOOLS}[servers.crm]\nurl = '{}'\n{more}", provider.url);
        site.write("harness.toml", &policy);
        Self { site, provider }
    }

    fn signed_in() -> Self {
        let user = Self::new("");
        user.sign_in("crm").success();
        user
    }

    fn command(&self, words: &[&str]) -> Command {
        let (mut command, home) = (program(), self.site.0.path());
        command
            .args(words)
            .current_dir(home)
            .env("RUST_LOG", "trace");
        command.env("HOME", home).env("USERPROFILE", home);
        command
    }

    fn gateway(&self) -> Gateway {
        Gateway::start(&mut self.command(&["gateway"]))
    }

    /// Starts `login`, and gives the address that the provider sends the browser back to.
    fn begin_login(&self, server: &str) -> (Child, Url) {
        let mut login = self.command(&["login", server, "--no-browser"]);
        login.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut login = login.stderr(Stdio::piped()).spawn().unwrap();
        let mut address = String::new();
        let mut printed = BufReader::new(login.stdout.as_mut().unwrap());
        printed.read_line(&mut address).unwrap();
        let Ok(address) = address.parse() else {
            panic!("{}", ended(login).stderr);
        };
        let page = visit(&address);
        let back = page.lines().find_map(|it| it.strip_prefix("location: "));
        (login, back.unwrap().parse().unwrap())
    }

    fn sign_in(&self, server: &str) -> Output {
        let (login, back) = self.begin_login(server);
        visit(&back);
        ended(login)
    }

    fn token_file(&self) -> PathBuf {
        let files = fs::read_dir(self.site.0.path().join(".tower-harness/tokens"));
        let mut paths = files.unwrap().map(|it| it.unwrap().path());
        paths.find(|it| it.extension().unwrap() == "json").unwrap()
    }
}

fn visit(url: &Url) -> String {
    let start = format!("GET {}", &url[Position::BeforePath..]);
    http(url.authority(), &start, "", "")
}

fn ended(login: Child) -> Output {
    let output = login.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let (stdout, stderr) = (text(output.stdout), text(output.stderr));
    assert!(!stdout.contains(SECRET) && !stderr.contains(SECRET));
    Output {
        passed: output.status.success(),
        stdout,
        stderr,
    }
}

/// No answer, and no line of the log, may have a secret.
fn ask(gateway: &mut Gateway, tool: &str, order: usize) -> String {
    gateway.send(&call(tool, json!({ "order": order }), 60_000));
    let (answer, log) = (gateway.message().to_string(), gateway.log());
    assert!(
        !answer.contains(SECRET) && !log.contains(SECRET),
        "{answer}\n{log}"
    );
    answer
}

#[track_caller]
fn assert_works(gateway: &mut Gateway, tool: &str, order: usize) {
    let answer = ask(gateway, tool, order);
    assert!(answer.contains("it worked"), "{answer}\n{}", gateway.log());
}

#[track_caller]
fn assert_names_the_command(answer: &str) {
    let parts = ["UNAUTHORIZED", "`tower-harness login crm`"];
    assert!(parts.iter().all(|it| answer.contains(it)), "{answer}");
}
