use tokio::sync::{
    mpsc::{self, error::TrySendError},
    oneshot,
};

use super::{
    Write,
    worker::{Job, Reply, Worker},
};
use crate::{Entry, Key, Query, Record, StoreError, StoreFuture, Version, Written};

const CAPACITY: usize = 100_000;

/// The callers' side of a database store. Reads have a queue of their own, so that they never
/// wait for a commit.
#[derive(Clone)]
pub(crate) struct Queues {
    writes: mpsc::Sender<Job>,
    reads: mpsc::Sender<Job>,
}

impl Queues {
    /// The workers end when the last clone is dropped and their queues are empty.
    pub(crate) fn new() -> (Self, [Worker; 2]) {
        let (reads, to_read) = mpsc::channel(CAPACITY);
        let (writes, to_write) = mpsc::channel(CAPACITY);
        let workers = [Worker::new(to_read), Worker::new(to_write).sweeping()];
        (Self { writes, reads }, workers)
    }

    pub(crate) fn write(
        &self,
        key: Key,
        expected: Option<Version>,
        entry: Entry,
    ) -> StoreFuture<'_, Written> {
        let write = Write::new(key, expected, entry);
        ask(&self.writes, |reply| Job::Write(write, reply))
    }

    pub(crate) fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        ask(&self.reads, |reply| Job::Get(key, reply))
    }

    pub(crate) fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        ask(&self.reads, |reply| Job::List(query, reply))
    }

    pub(crate) fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        let limit = limit.try_into().unwrap_or(i64::MAX);
        ask(&self.writes, |reply| Job::Expire(limit, reply))
    }
}

/// Queues the job at once, so that a write is made even if its future is never polled.
fn ask<T: Send + 'static>(
    queue: &mpsc::Sender<Job>,
    job: impl FnOnce(Reply<T>) -> Job,
) -> StoreFuture<'static, T> {
    let (reply, answer) = oneshot::channel();
    let is_full = matches!(queue.try_send(job(reply)), Err(TrySendError::Full(_)));
    StoreFuture::new(async move {
        answer.await.unwrap_or_else(|_| {
            Err(StoreError::backend(if is_full {
                "too many operations are waiting for the database"
            } else {
                "its worker has stopped, as it does when the runtime that opened it shuts down"
            }))
        })
    })
}

/// Implements `Store` for a type with a `queues` field.
macro_rules! forward_to_queues {
    ($store:ty $(, $more:item)*) => {
        const _: () = {
            use $crate::{Entry, Key, Query, Record, Store, StoreFuture, Version, Written};

            impl Store for $store {
                fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
                    self.queues.write(key, None, entry)
                }

                fn swap(&self, key: Key, old: Version, entry: Entry) -> StoreFuture<'_, Written> {
                    self.queues.write(key, Some(old), entry)
                }

                fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
                    self.queues.get(key)
                }

                fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
                    self.queues.list(query)
                }

                fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
                    self.queues.expire(limit)
                }

                $($more)*
            }
        };
    };
}

pub(crate) use forward_to_queues;
