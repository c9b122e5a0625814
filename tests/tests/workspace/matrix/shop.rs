//! The fake downstream, which counts effects and insists on tower's contract.

use std::{
    collections::HashMap,
    io,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use tower::{BoxError, Service};
use tower_classify::{Code, Failure};

use super::SECOND;
use crate::readiness::Readiness;

pub(super) const HANG: Duration = SECOND.saturating_mul(20);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Act {
    Succeed,
    /// Succeeds, but a schema or a gate would not let it through.
    Overreach,
    BeBusyOnce,
    BeDown,
    Reject,
    // Each of the rest has its effect first.
    LoseTheAnswer,
    Hang,
    Panic,
    Redirect,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) id: u32,
    pub(super) act: Act,
}

#[derive(Default)]
pub(super) struct Books {
    pub(super) arrivals: u32,
    pub(super) effects: HashMap<u32, u32>,
    pub(super) time_left: Option<Duration>,
}

#[derive(Clone, Default)]
pub(super) struct Shop {
    pub(super) books: Arc<Mutex<Books>>,
    pub(super) readiness: Readiness,
}

impl Shop {
    pub(super) fn effects(&self, id: u32) -> u32 {
        self.books.lock().effects.get(&id).copied().unwrap_or(0)
    }

    pub(super) fn arrivals(&self) -> u32 {
        self.books.lock().arrivals
    }
}

impl Service<Job> for Shop {
    type Response = u32;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<u32, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.readiness.poll(cx)
    }

    fn call(&mut self, job: Job) -> Self::Future {
        self.readiness.use_up();
        let books = self.books.clone();
        books.lock().arrivals += 1;
        Box::pin(async move {
            books.lock().time_left = tower_deadline::remaining();
            let is_first = books.lock().arrivals == 1;
            match job.act {
                Act::BeBusyOnce if is_first => {
                    return Err(Failure::new(Code::RateLimited, "busy").into());
                }
                Act::BeDown => return Err(Failure::ambiguous("down").into()),
                Act::Reject => return Err(Failure::new(Code::NotFound, "no such order").into()),
                _ => *books.lock().effects.entry(job.id).or_default() += 1,
            }
            sleep(SECOND / 100).await;
            match job.act {
                Act::LoseTheAnswer => {
                    return Err(io::Error::from(io::ErrorKind::ConnectionReset).into());
                }
                Act::Hang => sleep(HANG).await,
                // Unlike `panic!`, this prints nothing.
                Act::Panic => std::panic::resume_unwind(Box::new("on purpose")),
                _ => {}
            }
            Ok(job.id)
        })
    }
}
