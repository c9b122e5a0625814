//! Sends a recording's calls through a policy, each at its own time on a paused clock.

use std::{
    collections::HashMap,
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::{
    sync::oneshot,
    task::{JoinSet, yield_now},
    time::{Instant, sleep_until},
};

use super::{
    Answered, ReplayedCall, Script, Verdict,
    gateways::Gateways,
    line::{Call, Line},
};
use crate::{BuildError, Policy, ToolCall, call::CallResult};

/// Lines of different threads and processes may be this far out of order. More is a step back of
/// the calendar, which takes no time.
const DISORDER: Duration = Duration::from_secs(5);
/// The clock's arithmetic needs some limit.
const LONGEST: Duration = Duration::from_hours(24 * 365 * 100);

/// Tries a policy on a recording, a line at a time. It needs a runtime whose clock is paused.
///
/// It keeps the calls in flight, and what a gateway would keep but for the results. No store is
/// opened, no server is started, and every approval is granted at once.
pub struct Replay {
    gateways: Gateways,
    began: Instant,
    elapsed: Duration,
    latest: Option<SystemTime>,
    lines: u64,
    /// By gateway and id, the calls whose answers are yet to be read.
    open: HashMap<(String, u64), OpenCall>,
    running: JoinSet<Option<ReplayedCall>>,
    gaps: Gaps,
}

struct OpenCall {
    script: Arc<Script>,
    /// An enforcing gateway may have kept the call waiting, which must not pass for the tool's time.
    /// So it starts when it was sent or refused.
    start: Option<oneshot::Sender<()>>,
    /// The call is reported once this is dropped, so that the report has its real end.
    _unanswered: oneshot::Sender<()>,
}

impl OpenCall {
    fn start(&mut self) {
        if let Some(start) = self.start.take() {
            let _ = start.send(());
        }
    }
}

/// What a recording lacks.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Gaps {
    /// How many lines are cut off or are not JSON.
    pub damaged: u64,
    /// The number of the first of those.
    pub first_damaged: Option<u64>,
    /// How many lines a gateway could not write.
    pub lost: u64,
    /// How many calls have no answer.
    pub unanswered: u64,
}

/// Why a replay cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// The policy is not valid.
    #[error(transparent)]
    Build(#[from] BuildError),
    /// This line cannot be replayed.
    #[error("{1}")]
    Line(u64, String),
}

impl Replay {
    /// Starts a replay.
    pub fn new(policy: Policy) -> Result<Self, ReplayError> {
        Ok(Self {
            gateways: Gateways::new(policy)?,
            began: Instant::now(),
            elapsed: Duration::ZERO,
            latest: None,
            lines: 0,
            open: HashMap::new(),
            running: JoinSet::new(),
            gaps: Gaps::default(),
        })
    }

    /// Takes the next line, and gives the calls that have ended by its time.
    pub async fn read(&mut self, text: &[u8]) -> Result<Vec<ReplayedCall>, ReplayError> {
        self.lines += 1;
        match serde_json::from_slice(text) {
            Ok(line) => self.play(line).await?,
            Err(_) if text.trim_ascii().is_empty() => {}
            // The parser's message may quote arguments.
            Err(error) if error.is_data() => {
                let cause = format!("not a line of a recording, at column {}", error.column());
                return Err(ReplayError::Line(self.lines, cause));
            }
            Err(_) => {
                self.gaps.damaged += 1;
                self.gaps.first_damaged.get_or_insert(self.lines);
            }
        }
        let ended = std::iter::from_fn(|| self.running.try_join_next());
        Ok(ended.filter_map(|it| it.ok()?).collect())
    }

    /// Lets the calls that never got an answer run out of time, and gives the rest.
    pub async fn finish(mut self) -> (Vec<ReplayedCall>, Gaps) {
        self.gaps.unanswered = self.open.len() as u64;
        self.open.clear();
        let ended = self.running.join_all().await;
        (ended.into_iter().flatten().collect(), self.gaps)
    }

    async fn play(&mut self, line: Line) -> Result<(), ReplayError> {
        self.wait_until(line.at).await;
        let (gateway, number) = (line.gateway, self.lines);
        if let Some(offer) = line.offer {
            self.gateways.offer(&gateway, &offer.tools, number).await?;
        }
        if let Some(call) = line.call {
            self.begin(&gateway, call, line.at).await?;
        }
        let name = |id| (gateway.clone(), id);
        if let Some(open) = line.sent.and_then(|id| self.open.get_mut(&name(id))) {
            open.start();
        }
        if let Some(open) = line.progress.and_then(|id| self.open.get(&name(id))) {
            open.script.progress();
        }
        if let Some(answer) = line.answer
            && let Some(mut open) = self.open.remove(&name(answer.id))
        {
            open.script.answer(answer);
            open.start();
        }
        self.gaps.lost = self.gaps.lost.saturating_add(line.lost.unwrap_or(0));
        if line.stopped {
            self.gateways.stop(&gateway);
        }
        // Whatever the line has set off comes before the next one, even in the same millisecond.
        yield_now().await;
        yield_now().await;
        Ok(())
    }

    async fn wait_until(&mut self, at: SystemTime) {
        match at.duration_since(*self.latest.get_or_insert(at)) {
            Ok(passed) => self.elapsed = self.elapsed.saturating_add(passed).min(LONGEST),
            Err(back) if back.duration() <= DISORDER => return,
            Err(_) => {}
        }
        self.latest = Some(at);
        sleep_until(self.began + self.elapsed).await;
    }

    async fn begin(
        &mut self,
        gateway: &str,
        call: Call,
        at: SystemTime,
    ) -> Result<(), ReplayError> {
        let catalog = self
            .gateways
            .catalog(gateway, &call.tool, self.lines)
            .await?;
        let script = Arc::new(Script::new(catalog.remote(&call.tool).cloned()));
        let mut asked = ToolCall::from_text(&call.tool, call.arguments.get());
        asked.run = call.run.clone();
        let (context, reading) = (&mut asked.context, script.clone());
        (context.turn, context.may_begin_turn) = (call.turn, true);
        context.caller = call.caller.clone();
        context.attachment = Some(script.clone());
        context.was_gated = Some(script.was_gated.clone());
        context.is_withdrawn = Some(Arc::new(move || reading.is_unread()));

        let timeout = call.timeout_ms.map(Duration::from_millis);
        let deadline = timeout.and_then(|time| Instant::now().checked_add(time));
        let send = move || -> BoxFuture<'static, CallResult> {
            let outcome = catalog.harness.answer(asked).map(|it| it.outcome);
            match deadline {
                Some(deadline) => tower_deadline::scope(deadline, outcome).boxed(),
                None => outcome.boxed(),
            }
        };
        let ((start, started), (unanswered, answered)) = (oneshot::channel(), oneshot::channel());
        let mut open = OpenCall {
            script: script.clone(),
            start: Some(start),
            _unanswered: unanswered,
        };
        if call.observed {
            open.start();
        }
        self.open.insert((gateway.to_owned(), call.id), open);
        let mut report = ReplayedCall {
            line: self.lines,
            at,
            tool: call.tool,
            caller: call.caller,
            run: call.run,
            verdict: Verdict::Ran,
            approved: false,
            failure: None,
            recorded: None,
            answered: Answered::Nothing,
        };
        self.running.spawn(async move {
            started.await.ok()?;
            let outcome = send().await;
            let _ = answered.await;
            script.conclude(&mut report, outcome);
            Some(report)
        });
        Ok(())
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay")
            .field("lines", &self.lines)
            .finish_non_exhaustive()
    }
}
