//! One recorded call on its way through the harness of a replay.

use std::{
    fmt,
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::SystemTime,
};

use rmcp::model::ServerResult;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tower_classify::Fingerprint;

use super::{super::remote_tool::RemoteTool, Verdict, line::Answer, reply::Reply};
use crate::{Code, Failure, call::CallResult, mcp::tool_result};

/// Above this, the ledger may not keep a result, and a repeat must find that out.
const MAX_DIGESTED_BYTES: usize = 512 << 10;

/// What a policy would have done to one recorded call.
#[derive(Debug)]
#[non_exhaustive]
pub struct ReplayedCall {
    /// The line on which it arrives, from 1.
    pub line: u64,
    /// When it arrived.
    pub at: SystemTime,
    /// The name of its tool.
    pub tool: String,
    /// Whose call it was.
    pub caller: Option<String>,
    /// The run that it named.
    pub run: Option<String>,
    /// What the policy does with it.
    pub verdict: Verdict,
    /// Whether it runs only because the replay grants its approval.
    pub approved: bool,
    /// What the model would have got, if that is a failure.
    pub failure: Option<Failure>,
    /// The verdict in the recording, if the call's end is there.
    pub recorded: Option<String>,
    /// What really became of it.
    pub answered: Answered,
}

/// What became of a call when it was recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answered {
    /// Its server gave a result that is no error.
    Success,
    /// Its server gave an error, or asked for input.
    Error,
    /// It was sent, and no answer is recorded.
    Nothing,
    /// The gateway did not send it.
    NotSent,
}

/// The attachment of a replayed call. It gives the recorded answer when the replay comes to its line.
pub(in super::super) struct Script {
    /// `None` for the harness's own tools, and for one that does not exist.
    tool: Option<Arc<RemoteTool>>,
    answer: watch::Sender<Option<Arc<Answer>>>,
    progressed: Notify,
    reached: AtomicBool,
    pub(super) was_gated: Arc<AtomicBool>,
}

impl Script {
    pub(super) fn new(tool: Option<Arc<RemoteTool>>) -> Self {
        Self {
            tool,
            answer: watch::Sender::new(None),
            progressed: Notify::new(),
            reached: AtomicBool::new(false),
            was_gated: Arc::default(),
        }
    }

    pub(super) fn progress(&self) {
        self.progressed.notify_one();
    }

    pub(super) fn answer(&self, answer: Answer) {
        self.answer.send_replace(Some(Arc::new(answer)));
    }

    pub(super) fn is_unread(&self) -> bool {
        self.answer.borrow().as_ref().is_some_and(|it| it.unread)
    }

    /// Stands in for one attempt at `tool`.
    pub(in super::super) async fn play(&self, tool: &Arc<RemoteTool>) -> Result<Value, Failure> {
        if !self.tool.as_ref().is_some_and(|it| Arc::ptr_eq(it, tool)) {
            let message = "no answer of a status check or a fallback is recorded";
            return Err(Failure::retryable(message).never_sent().without_retries());
        }
        self.reached.store(true, Relaxed);
        let mut answers = self.answer.subscribe();
        let answer = loop {
            if let Some(answer) = answers.borrow_and_update().clone() {
                break answer;
            }
            tokio::select! {
                Ok(()) = answers.changed() => {}
                () = self.progressed.notified() => tower_deadline::progress(),
                else => pending().await,
            }
        };
        let value = tool.read(answer.reply.to_answer())?;
        // The layers only compare results and keep them, so a day's need not be held in memory.
        match &answer.reply {
            Reply::Result(text) if text.get().len() > MAX_DIGESTED_BYTES => Ok(value),
            _ => Ok(Fingerprint::of(&value)?.to_string().into()),
        }
    }

    /// Fills in how `call` ended, in the replay and in the recording.
    pub(super) fn conclude(&self, call: &mut ReplayedCall, outcome: CallResult) {
        call.verdict = Verdict::of(&outcome, self.reached.load(Relaxed));
        call.approved = call.verdict == Verdict::Ran && self.was_gated.load(Relaxed);
        call.failure = outcome.err();
        let Some(answer) = self.answer.borrow().clone() else {
            return;
        };
        call.recorded = Some(answer.verdict.clone());
        call.answered = match &answer.reply {
            Reply::Refusal(_) => Answered::NotSent,
            Reply::Result(_) if matches!(&*answer.verdict, "replayed" | "degraded") => {
                Answered::NotSent
            }
            Reply::Failure(_) => Answered::Nothing,
            reply if reply.to_answer().is_ok_and(is_success) => Answered::Success,
            _ => Answered::Error,
        };
        // What a person did then stands, if the policy asks one too.
        let of_a_person = [
            Code::ApprovalPending,
            Code::ApprovalUnavailable,
            Code::Denied,
        ];
        let code = Code::from_name(&answer.verdict).filter(|it| of_a_person.contains(it));
        if let Some(code) = code.filter(|_| call.approved) {
            (call.verdict, call.approved) = (Verdict::Refused(code), false);
        }
    }
}

fn is_success(result: ServerResult) -> bool {
    tool_result::success(result).is_ok()
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script").finish_non_exhaustive()
    }
}
