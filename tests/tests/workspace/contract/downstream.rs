//! An inner service that insists on tower's contract.

use std::{
    future::pending,
    io,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tower::{BoxError, Service};
use tower_classify::{Code, Failure};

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
    pub(super) stalled: bool,
    pub(super) broken: bool,
    waiting: Vec<Waker>,
}

#[derive(Default)]
pub(super) struct Downstream {
    pub(super) books: Arc<Mutex<Books>>,
    ready: bool,
}

impl Downstream {
    pub(super) fn resume(&self) {
        let mut books = self.books.lock();
        books.stalled = false;
        books.waiting.drain(..).for_each(Waker::wake);
    }
}

impl Clone for Downstream {
    fn clone(&self) -> Self {
        Self {
            books: self.books.clone(),
            ready: false,
        }
    }
}

impl Service<Job> for Downstream {
    type Response = u32;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<u32, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        let mut books = self.books.lock();
        if books.broken {
            return Poll::Ready(Err(io::Error::other("broken").into()));
        }
        if books.stalled {
            books.waiting.push(cx.waker().clone());
            return Poll::Pending;
        }
        self.ready = true;
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, job: Job) -> Self::Future {
        assert!(
            std::mem::take(&mut self.ready),
            "this instance was not polled ready"
        );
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
