//! Writes down each call as it passes.

use std::{
    fmt,
    future::poll_fn,
    io,
    path::Path,
    pin::pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use rmcp::model::ServerResult;
use serde_json::value::{RawValue, to_raw_value};
use tokio::time::{Instant, timeout};

use super::{
    super::{Gateway, catalog::Catalog},
    Verdict,
    file::Appender,
    line::{Answer, Call, Line, Offer},
    reply::{Reply, millis},
};
use crate::{Code, Failure, ToolCall, call::CallResult};

/// How long a shutdown waits for the disk.
const FLUSH_TIME: Duration = Duration::from_secs(3);
/// A replay needs progress only to start a timeout again, so one line stands for a burst of it.
const PROGRESS_EVERY: Duration = Duration::from_millis(250);

/// Appends a gateway's calls to a file, for [`Replay`](super::Replay). Clones share the file.
#[derive(Clone)]
pub struct Recorder(Arc<Shared>);

struct Shared {
    file: Appender,
    gateway: String,
    observes: bool,
    calls: AtomicU64,
    /// The one whose tools the file has.
    catalog: Mutex<Weak<Catalog>>,
}

impl Recorder {
    /// Opens or makes the file. If it `observes`, its gateway passes every call straight through,
    /// and should have the policy that [`observing`](super::observing) gives.
    pub fn open(path: &Path, observes: bool) -> io::Result<Self> {
        let gateway = format!("{:016x}", getrandom::u64().map_err(io::Error::other)?);
        Ok(Self(Arc::new(Shared {
            file: Appender::open(path, &gateway)?,
            gateway,
            observes,
            calls: AtomicU64::new(0),
            catalog: Mutex::default(),
        })))
    }

    /// Records the calls of `gateway` and its clones. Call it before that serves a client.
    pub fn attach_to(&self, gateway: &Gateway) {
        let _ = gateway.hub.recorder.set(self.clone());
    }

    /// Writes what is left, after the gateway's shutdown.
    pub async fn close(&self) {
        if self.0.calls.load(Relaxed) > 0 {
            self.append(|line| line.stopped = true);
        }
        let _ = timeout(FLUSH_TIME, self.0.file.flush()).await;
    }

    pub(in super::super) fn observes(&self) -> bool {
        self.0.observes
    }

    pub(in super::super) fn begin(
        &self,
        catalog: &Arc<Catalog>,
        call: &mut ToolCall,
        deadline: Option<Instant>,
    ) -> Arc<RecordedCall> {
        self.offer(catalog);
        let id = self.0.calls.fetch_add(1, Relaxed);
        let arguments = call.arguments_text().map(RawValue::from_string);
        let arrival = Call {
            id,
            tool: call.name.clone(),
            arguments: arguments.and_then(Result::ok).unwrap_or_default(),
            caller: call.context.caller.clone(),
            run: call.run.clone(),
            turn: call.context.turn,
            timeout_ms: deadline.map(|at| millis(at - Instant::now())),
            observed: self.observes(),
        };
        self.append(|line| line.call = Some(arrival));
        Arc::new(RecordedCall {
            recorder: self.clone(),
            id,
            was_gated: call.context.was_gated.insert(Arc::default()).clone(),
            has_left: call.context.is_withdrawn.clone(),
            was_sent: AtomicBool::new(false),
            has_ended: AtomicBool::new(false),
            reply: Mutex::default(),
        })
    }

    fn offer(&self, catalog: &Arc<Catalog>) {
        let mut offered = self.0.catalog.lock();
        if offered.as_ptr() != Arc::as_ptr(catalog) {
            *offered = Arc::downgrade(catalog);
            let tools = to_raw_value(&catalog.as_offered()).unwrap_or_default();
            let mut line = Line::now(&self.0.gateway);
            line.offer = Some(Offer { tools });
            self.0.file.offer(line);
        }
    }

    fn append(&self, fill: impl FnOnce(&mut Line)) {
        let mut line = Line::now(&self.0.gateway);
        fill(&mut line);
        self.0.file.append(&line);
    }
}

/// A call that is in the file. However it ends, its answer follows.
pub(in super::super) struct RecordedCall {
    recorder: Recorder,
    id: u64,
    was_gated: Arc<AtomicBool>,
    has_left: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
    was_sent: AtomicBool,
    has_ended: AtomicBool,
    /// What the latest attempt got, if it has ended.
    reply: Mutex<Option<Reply>>,
}

impl RecordedCall {
    /// Follows one attempt at the call's own tool.
    pub(in super::super) async fn attempt(
        &self,
        exchange: impl Future<Output = Result<ServerResult, Failure>>,
    ) -> Result<ServerResult, Failure> {
        if !self.was_sent.swap(true, Relaxed) && !self.recorder.observes() {
            self.recorder.append(|line| line.sent = Some(self.id));
        }
        *self.reply.lock() = None;
        let (mut exchange, mut next_progress) = (pin!(exchange), Instant::now());
        let answer = poll_fn(|cx| {
            let reports = tower_deadline::progress_reports();
            let poll = exchange.as_mut().poll(cx);
            if tower_deadline::progress_reports() != reports && next_progress <= Instant::now() {
                next_progress = Instant::now() + PROGRESS_EVERY;
                self.recorder.append(|line| line.progress = Some(self.id));
            }
            poll
        })
        .await;
        *self.reply.lock() = Some(Reply::of_server(&answer));
        answer
    }

    pub(in super::super) fn end(&self, outcome: &CallResult) {
        let (was_sent, last) = (self.was_sent.load(Relaxed), self.reply.lock().take());
        let verdict = Verdict::of(outcome, was_sent);
        let reply = match outcome {
            Ok(output) => Reply::of_output(output),
            Err(failure) if was_sent => last.unwrap_or_else(|| Reply::Failure(failure.into())),
            Err(failure) => Reply::Refusal(failure.into()),
        };
        let mut answer = self.answer(verdict, reply);
        match outcome {
            Ok(output) => answer.edited = output.edited_arguments().cloned(),
            Err(failure) if verdict == Verdict::Ran => {
                answer.code = Some(failure.code().as_str().to_owned());
            }
            Err(_) => {}
        }
        self.write(answer);
    }

    /// Ends a call that went straight through, and that its server has answered or failed.
    pub(super) fn end_observed(&self) {
        if let Some(reply) = self.reply.lock().take() {
            self.write(self.answer(Verdict::Ran, reply));
        }
    }

    fn answer(&self, verdict: Verdict, reply: Reply) -> Answer {
        Answer {
            id: self.id,
            verdict: verdict.as_str().to_owned(),
            code: None,
            approved: verdict == Verdict::Ran && self.was_gated.load(Relaxed),
            edited: None,
            unread: self.has_left.as_ref().is_some_and(|has_left| has_left()),
            reply,
        }
    }

    fn write(&self, answer: Answer) {
        self.has_ended.store(true, Relaxed);
        self.recorder.append(|line| line.answer = Some(answer));
    }
}

impl Drop for RecordedCall {
    fn drop(&mut self) {
        if !*self.has_ended.get_mut() {
            let dropped = Failure::new(Code::Cancelled, "the client cancelled the call");
            self.end(&Err(dropped.stopped_by_caller().without_retries()));
        }
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder")
            .field("observes", &self.0.observes)
            .finish_non_exhaustive()
    }
}
