//! How a server is reached.

use std::{
    collections::{BTreeMap, HashMap},
    env, io,
    path::{self, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use http::{HeaderName, HeaderValue};
use reqwest::{Url, retry};
use rmcp::transport::{
    StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
};
use tokio::process::Command;
use tracing::Span;

use super::pipe::ClientEnd;
use crate::{
    Failure, http_client,
    mcp::{
        SetupError, environment,
        oauth::{Account, Authorized, Tokens},
        starter::is_plain,
        transport::{ChildProcess, HttpClient},
    },
    policy::ServerPolicy,
};

pub(in crate::mcp) enum Endpoint {
    Child(ChildCommand),
    Remote(HttpEndpoint),
    /// Starts a session of a server in this process.
    Local(Box<dyn Fn() -> ClientEnd + Send + Sync>),
}

pub(in crate::mcp) struct ChildCommand {
    /// How an error names it.
    shown: String,
    program: PathBuf,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: PathBuf,
}

pub(in crate::mcp) struct HttpEndpoint {
    client: reqwest::Client,
    tokens: Option<Arc<Tokens>>,
    config: StreamableHttpClientTransportConfig,
}

/// A key of a server's table, and what is wrong with it.
type Misconfigured = (&'static str, String);

impl Endpoint {
    pub(super) fn new(
        name: &str,
        server: &ServerPolicy,
        folder: &Path,
    ) -> Result<Self, SetupError> {
        let tokens = Account::of(name, server, folder)?.map(Tokens::new);
        match (&server.command, &server.url) {
            (Some(command), None) => ChildCommand::new(command, server, folder).map(Self::Child),
            (None, Some(url)) => HttpEndpoint::new(url, server, tokens).map(Self::Remote),
            _ => Err(("command", "give either `command` or `url`".into())),
        }
        .map_err(|(key, cause)| SetupError::setting(format_args!("servers.{name}.{key}"), cause))
    }

    fn tokens(&self) -> Option<&Arc<Tokens>> {
        match self {
            Self::Remote(remote) => remote.tokens.as_ref(),
            _ => None,
        }
    }

    pub(super) async fn finish_refresh(&self) {
        if let Some(tokens) = self.tokens() {
            tokens.finish().await;
        }
    }

    /// Waits for a token, where one is needed and due. A call does so before it counts as sent.
    pub(super) async fn authorize(&self) -> Result<(), Failure> {
        let Some(tokens) = self.tokens() else {
            return Ok(());
        };
        let ready = tower_deadline::within(tokens.ready()).await;
        let late = |_| {
            Err(Failure::retryable(
                "the gateway is still waiting for a token",
            ))
        };
        ready.unwrap_or_else(late).map_err(Failure::never_sent)
    }
}

fn expand(key: &'static str, text: &str) -> Result<String, Misconfigured> {
    environment::expand(text).map_err(|cause| (key, cause))
}

/// A setting as an error may quote it. A command that cannot run is often a whole line, and a variable
/// may have a default, so anything but a plain name or path may hold a secret.
fn shown(written: &Path, otherwise: &str) -> String {
    let plain = written.to_str().filter(|it| is_plain(it) && !it.is_empty());
    plain.unwrap_or(otherwise).to_owned()
}

impl ChildCommand {
    fn new(command: &str, server: &ServerPolicy, folder: &Path) -> Result<Self, Misconfigured> {
        let locate = |key, path: &Path| match path.to_str() {
            Some(text) => expand(key, text).map(|path| folder.join(path)),
            None => Ok(folder.join(path)),
        };
        let written_cwd = server.cwd.as_deref().unwrap_or(Path::new(""));
        let cwd = locate("cwd", written_cwd)?;
        let cwd = path::absolute(cwd).map_err(|error| ("cwd", error.to_string()))?;
        if !cwd.is_dir() {
            return Err((
                "cwd",
                format!("{} is not a folder", shown(written_cwd, "it")),
            ));
        }
        let shown_command = shown(Path::new(command), "its `command`");
        let command = PathBuf::from(expand("command", command)?);
        // Platforms disagree on which folder a relative program starts at.
        let is_path = command.components().count() > 1;
        let args = server.args.iter().map(|arg| expand("args", arg));
        let mut env = match &server.env_file {
            Some(file) => environment::from_file(&locate("env_file", file)?)
                .map_err(|cause| ("env_file", format!("{}, {cause}", shown(file, "its file"))))?,
            None => BTreeMap::new(),
        };
        for (name, value) in &server.env {
            env.insert(name.clone(), expand("env", value)?);
        }
        Ok(Self {
            shown: shown_command,
            program: if is_path { cwd.join(command) } else { command },
            args: args.collect::<Result<_, _>>()?,
            env,
            cwd,
        })
    }

    /// Looks the program up as a shell does, on the child's own `PATH`. Windows by itself tries
    /// only `.exe`, and `npx` is `npx.cmd` there. What is not found is left for the system to refuse.
    fn executable(&self) -> PathBuf {
        let is_path =
            |name: &str| name == "PATH" || cfg!(windows) && name.eq_ignore_ascii_case("PATH");
        let own = self.env.iter().find(|(name, _)| is_path(name));
        let path = own
            .map(|(_, path)| path.into())
            .or_else(|| env::var_os("PATH"));
        let find = |program: PathBuf| which::which_in(program, path.as_ref(), &self.cwd).ok();
        // `which` takes its extensions from `PATHEXT`, which some clients do not pass on.
        let extensions: &[_] = if cfg!(windows) {
            &["", "exe", "cmd", "bat"]
        } else {
            &[""]
        };
        let mut candidates = extensions
            .iter()
            .map(|it| self.program.with_added_extension(it));
        candidates
            .find_map(find)
            .unwrap_or_else(|| self.program.clone())
    }

    pub(super) fn spawn(&self, span: Span) -> io::Result<ChildProcess> {
        let mut command = Command::new(self.executable());
        command
            .args(&self.args)
            .env_clear()
            .envs(environment::inherited())
            .envs(&self.env)
            .current_dir(&self.cwd)
            .kill_on_drop(true);
        ChildProcess::spawn(command, span).map_err(|error| {
            let is_line = self.program.to_string_lossy().contains(' ');
            let hint = match is_line && error.kind() == io::ErrorKind::NotFound {
                true => "; it must be the program alone, with the rest in `args` and `env`",
                false => "",
            };
            io::Error::new(
                error.kind(),
                format!("cannot run {}: {error}{hint}", self.shown),
            )
        })
    }
}

impl HttpEndpoint {
    fn new(
        url: &str,
        server: &ServerPolicy,
        tokens: Option<Arc<Tokens>>,
    ) -> Result<Self, Misconfigured> {
        let url = Url::parse(&expand("url", url)?)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(("url", "must be an http:// or https:// URL".into()))?;
        let mut headers = HashMap::new();
        for (name, value) in &server.headers {
            // What is not a name may be a whole header, with its secret.
            let name = HeaderName::try_from(name)
                .map_err(|_| ("headers", "a key is not the name of a header".into()))?;
            let invalid = || ("headers", format!("the value of {name:?} is not valid"));
            let value = expand("headers", value)?;
            let mut value = HeaderValue::try_from(value.trim()).map_err(|_| invalid())?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }

        // Only the harness may send a call again: no redirect, retry or silent new session.
        let client = http_client::builder(&url)
            .retry(retry::never())
            .connect_timeout(Duration::from_secs(5))
            // Node and uvicorn close an idle connection after five seconds. A write that met that
            // close would be in doubt.
            .pool_idle_timeout(Duration::from_secs(2));
        Ok(Self {
            client: client.build().map_err(|error| ("url", error.to_string()))?,
            tokens,
            config: StreamableHttpClientTransportConfig::with_uri(url.as_str())
                .custom_headers(headers)
                .reinit_on_expired_session(false)
                // Each caller has a limit. One for all would let some of them shut the others out.
                .max_concurrent_requests(usize::MAX),
        })
    }

    pub(super) fn open(&self, span: Span) -> StreamableHttpClientTransport<Authorized<HttpClient>> {
        let inner = self.client.clone();
        let client = Authorized {
            inner: HttpClient { inner, span },
            tokens: self.tokens.clone(),
        };
        StreamableHttpClientTransport::with_client(client, self.config.clone())
    }
}
