use std::{
    env, io,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use axum::{
    Router,
    http::{StatusCode, Uri},
};
use clap::Args;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tower_harness::mcp::{self, PendingLogin};
use url::Url;

use crate::{policy_file::PolicyFile, terminal};

const PERSON_TIME: Duration = Duration::from_mins(10);
/// The time that the last page gets to reach the browser.
const FLUSH_TIME: Duration = Duration::from_secs(1);

/// Signs in to a remote server by OAuth, for the gateway to use
#[derive(Args)]
pub(crate) struct Login {
    /// The server's name in the policy
    server: String,
    #[command(flatten)]
    policy: PolicyFile,
    /// Only print the address at which to sign in
    #[arg(long)]
    no_browser: bool,
}

/// An address that the browser was sent to, and where to say whether it ended the sign-in.
type Callback = (Url, oneshot::Sender<bool>);

impl Login {
    pub(crate) async fn run(self) -> Result<()> {
        let (policy, server) = (self.policy.load()?, &self.server);
        policy.check()?;
        let login = mcp::Login::new(&policy, server)?;
        if !login.needs_person() {
            login.try_client().await?;
            return terminal::line(format_args!(
                "The client's credentials for {server:?} work. The gateway signs in by itself."
            ));
        }
        let mut redirect = login.redirect_uri()?;
        let listener = TcpListener::bind(&*redirect.socket_addrs(|| None)?).await;
        let listener = listener.with_context(|| format!("cannot listen at {redirect}"))?;
        let _ = redirect.set_port(Some(listener.local_addr()?.port()));
        let pending = login.begin(&redirect).await?;

        let (sender, mut callbacks) = mpsc::channel(8);
        let done = CancellationToken::new();
        let serving = axum::serve(listener, router(redirect, sender.clone()));
        let serving = serving.with_graceful_shutdown(done.clone().cancelled_owned());
        let serving = tokio::spawn(serving.into_future());
        thread::spawn(move || read_pasted(&sender));
        terminal::note(format_args!("To sign in to {server:?}, open:"));
        terminal::line(pending.url())?;
        terminal::note(
            "If your browser is on another machine, paste here the address at which it ends.",
        );
        if !self.no_browser {
            open_browser(pending.url());
        }

        let answer = timeout(PERSON_TIME, answer(&pending, &mut callbacks)).await;
        let (callback, page) = (answer.ok().flatten())
            .ok_or_else(|| anyhow!("nobody signed in within ten minutes"))?;
        let finished = pending.finish(&callback).await;
        let _ = page.send(finished.is_ok());
        done.cancel();
        let _ = timeout(FLUSH_TIME, serving).await;
        terminal::line(format_args!(
            "Signed in to {server:?}. The tokens are in {}, where a running gateway finds them.",
            finished?.display()
        ))
    }
}

async fn answer(
    pending: &PendingLogin<'_>,
    callbacks: &mut mpsc::Receiver<Callback>,
) -> Option<Callback> {
    loop {
        let callback = callbacks.recv().await?;
        if pending.is_answered_by(&callback.0) {
            return Some(callback);
        }
    }
}

/// Its pages are plain text, and repeat nothing of the request.
fn router(redirect: Url, callbacks: mpsc::Sender<Callback>) -> Router {
    Router::new().fallback(async move |uri: Uri| {
        let mut callback = redirect.clone();
        callback.set_query(uri.query());
        let (page, outcome) = oneshot::channel();
        let _ = callbacks.send((callback, page)).await;
        match outcome.await {
            Ok(true) => (
                StatusCode::OK,
                "You are signed in, and can close this page.",
            ),
            Ok(false) => (
                StatusCode::BAD_REQUEST,
                "The sign-in failed. The terminal says why.",
            ),
            Err(_) => (
                StatusCode::NOT_FOUND,
                "This is not the sign-in that is under way.",
            ),
        }
    })
}

fn read_pasted(callbacks: &mpsc::Sender<Callback>) {
    let lines = io::stdin().lines().map_while(Result::ok);
    for line in lines.filter(|line| !line.trim().is_empty()) {
        let (page, outcome) = oneshot::channel();
        let _ = Url::parse(line.trim()).map(|url| callbacks.blocking_send((url, page)).ok());
        if outcome.blocking_recv().is_err() {
            terminal::note("That is not the address at which this sign-in ends.");
        }
    }
}

/// No shell sees the address. If no browser opens, the person still has it in the terminal.
fn open_browser(url: &Url) {
    let (program, arguments): (_, &[_]) = match env::var_os("BROWSER").filter(|it| !it.is_empty()) {
        Some(program) => (program, &[]),
        None if cfg!(windows) => ("rundll32".into(), &["url.dll,FileProtocolHandler"]),
        None if cfg!(target_os = "macos") => ("open".into(), &[]),
        None => ("xdg-open".into(), &[]),
    };
    let mut browser = Command::new(program);
    browser.args(arguments).arg(url.as_str());
    browser
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    thread::spawn(move || browser.status());
}
