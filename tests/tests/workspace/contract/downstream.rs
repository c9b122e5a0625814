//! An inner service that insists on tower's contract.

use std::{
    future::pending,
    io,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tower::{BoxError, Service};
use tower_classify::{Code, Failure};

use crate::readiness::Readiness;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Act {
    Succeed,
    BeBusyTwice,
    Reject,
    AwaitApproval,
    FailOddly,
    Hang,
    Panic,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) id: u32,
    pub(super) act: Act,
}

#[derive(Default)]
pub(super) struct Books {
    pub(super) calls: u32,
    pub(super) time_left: Option<Duration>,
}

#[derive(Clone, Default)]
pub(super) struct Downstream {
    pub(super) books: Arc<Mutex<Books>>,
    pub(super) readiness: Readiness,
}

impl Service<Job> for Downstream {
    type Response = u32;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<u32, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.readiness.poll(cx)
    }

    fn call(&mut self, job: Job) -> Self::Future {
        self.readiness.use_up();
        let books = self.books.clone();
        books.lock().calls += 1;
        Box::pin(async move {
            books.lock().time_left = tower_deadline::remaining();
            tokio::time::sleep(Duration::from_millis(10)).await;
            let calls = books.lock().calls;
            let cause = io::Error::other("cause");
            match job.act {
                Act::BeBusyTwice if calls <= 2 => Err(Failure::retryable("busy").into()),
                Act::Succeed | Act::BeBusyTwice => Ok(job.id),
                Act::Reject => Err(Failure::fatal("no such order").with_source(cause).into()),
                Act::AwaitApproval => Err(Failure::new(Code::ApprovalPending, "asked").into()),
                Act::FailOddly => Err(cause.into()),
                Act::Hang => pending().await,
                Act::Panic => panic!("the downstream panics on purpose"),
            }
        })
    }
}
