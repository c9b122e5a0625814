//! The scripted model. It is the same for every stack, and it never checks a status: after a
//! failure it waits, rewords the call and asks again.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tower_classify::{Class, Code, Failure};

use crate::{
    peers::TOTAL,
    script::{Quirk, Step, Tool},
    stack::Caller,
};

const TRIES: u32 = 6;
const LOOP_LENGTH: u32 = 5;
const THINKING: Duration = Duration::from_secs(1);
const RESTART: Duration = Duration::from_secs(5);
/// A call that takes this long will never end.
const FOREVER: Duration = Duration::from_mins(20);
const APPROVAL_WAIT: Duration = Duration::from_mins(5);
/// How often a waiting call looks for a decision made in another process.
const APPROVAL_POLL: Duration = Duration::from_secs(1);
/// Tokio's timers round up.
const TICK: Duration = Duration::from_millis(2);

/// What the model makes of a step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Belief {
    Done,
    Denied,
    InDoubt,
    /// A crash took the answer, and no call since has got as far as a store or the downstream.
    Blind,
    #[default]
    NotDone,
}

/// What the model saw of a step.
#[derive(Default)]
pub(crate) struct Account {
    pub(crate) belief: Belief,
    /// Whether the last answer that spoke of the action said that it had not happened.
    pub(crate) was_told_not_done: bool,
    pub(crate) first_call_worked: bool,
    pub(crate) calls: u64,
    pub(crate) garbage: u64,
    pub(crate) late: u64,
    pub(crate) is_stuck: bool,
    /// Each answer, for whoever has to find out what went wrong.
    pub(crate) answers: Vec<&'static str>,
}

enum Answer {
    Result(Value),
    Failed(Failure),
    Crashed,
    Never,
}

/// One step of one run.
pub(crate) struct Turn<'a> {
    pub(crate) caller: &'a mut Caller,
    pub(crate) run: u64,
    pub(crate) step: Step,
    pub(crate) account: Account,
}

impl Turn<'_> {
    pub(crate) async fn take(mut self) -> Account {
        let mut wording = 0;
        for tries in 0..TRIES {
            let twins = if tries == 0 && self.step.quirk == Quirk::Twin {
                &[0, TRIES][..]
            } else {
                &[wording]
            };
            let answer = self.ask(twins).await;
            self.account.belief = self.account.belief.after(&answer);
            self.account.was_told_not_done = match &answer {
                Answer::Failed(failure) if failure.code() == Code::StoreUnavailable => {
                    self.account.was_told_not_done
                }
                Answer::Failed(failure) => {
                    failure.class() != Class::Ambiguous && !failure.code().is_refusal()
                }
                _ => false,
            };
            if matches!(self.account.belief, Belief::Done | Belief::Denied) {
                self.account.first_call_worked = tries == 0 && self.account.garbage == 0;
                self.indulge(wording).await;
                break;
            }
            match answer {
                Answer::Never => break,
                Answer::Failed(failure) if failure.class() == Class::Fatal => break,
                Answer::Failed(failure) if failure.code() == Code::ApprovalPending => continue,
                Answer::Failed(failure) => sleep(failure.retry_after().unwrap_or_default()).await,
                _ => {}
            }
            wording += 1;
        }
        self.account
    }

    /// Asks again for what is already settled.
    async fn indulge(&mut self, wording: u32) {
        match self.step.quirk {
            Quirk::Repeat => drop(self.ask(&[wording + 1]).await),
            Quirk::Loop => {
                for _ in 0..LOOP_LENGTH {
                    match self.ask(&[wording]).await {
                        Answer::Failed(failure) if failure.code() == Code::LoopDetected => break,
                        Answer::Never => break,
                        _ => {}
                    }
                }
            }
            Quirk::None | Quirk::Twin => {}
        }
    }

    /// Makes a call in each wording at once, and gives the first one's answer.
    async fn ask(&mut self, wordings: &[u32]) -> Answer {
        sleep(THINKING).await;
        if self.caller.process.has_crashed() {
            sleep(RESTART).await;
            *self.caller = Caller::start(self.caller.stack, &self.caller.process.world).await;
        }
        let mut answers = join_all(wordings.iter().map(|&wording| self.call(wording))).await;
        let (downstream, account) = (&self.caller.process.world.downstream, &mut self.account);
        for (answer, is_late) in &answers {
            account.calls += 1;
            account.late += u64::from(*is_late);
            account.is_stuck |= matches!(answer, Answer::Never);
            account.garbage += u64::from(
                matches!(answer, Answer::Result(it) if !downstream.vouches_for(&self.step, it)),
            );
            account.answers.push(match answer {
                Answer::Result(_) => "result",
                Answer::Failed(failure) => failure.code().as_str(),
                Answer::Crashed => "crash",
                Answer::Never => "no answer",
            });
        }
        answers.swap_remove(0).0
    }

    /// The answer, and whether it came after the call's deadline.
    async fn call(&self, wording: u32) -> (Answer, bool) {
        let began = Instant::now();
        let call = timeout(FOREVER, self.caller.call(self.run, &self.step, wording));
        let answer = match self.caller.process.survive(call).await {
            Some(Ok(Ok(result))) => Answer::Result(result),
            Some(Ok(Err(failure))) => Answer::Failed(failure),
            Some(Err(_)) => Answer::Never,
            None => Answer::Crashed,
        };
        (answer, Instant::now() > self.deadline(began) + TICK)
    }

    /// A read has 30 s. A write has as long again for its recovery, after any wait for the person.
    fn deadline(&self, began: Instant) -> Instant {
        let downstream = &self.caller.process.world.downstream;
        match (
            self.step.tool,
            downstream.page(self.step.order, |page| page.decided_at),
        ) {
            (Tool::Refund, Some(decided)) => began.max(decided + APPROVAL_POLL) + 2 * TOTAL,
            (Tool::Refund, None) => began + APPROVAL_WAIT,
            (Tool::Charge, _) => began + 2 * TOTAL,
            _ => began + TOTAL,
        }
    }
}

impl Belief {
    fn after(self, answer: &Answer) -> Self {
        let failure = match answer {
            Answer::Result(_) => return Self::Done,
            Answer::Failed(failure) => failure,
            Answer::Crashed | Answer::Never if self == Self::InDoubt => return self,
            Answer::Crashed | Answer::Never => return Self::Blind,
        };
        match failure.code() {
            // The model takes the hint: an earlier wording got there first.
            Code::Conflict | Code::ResultUnavailable => Self::Done,
            Code::Denied => Self::Denied,
            Code::StoreUnavailable | Code::BudgetExceeded | Code::RunStopped => self,
            _ if failure.class() == Class::Ambiguous || self == Self::InDoubt => Self::InDoubt,
            _ => Self::NotDone,
        }
    }
}
