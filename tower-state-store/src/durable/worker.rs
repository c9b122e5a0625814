use std::{slice, time::Duration};

use tokio::{
    sync::{mpsc, oneshot},
    task::yield_now,
    time::{Instant, timeout_at},
};

use super::{Database, Fault, Reach, Write};
use crate::{Key, Query, Record, StoreError, Written, warning};

const GROUP_JOBS: usize = 256;
const GROUP_BYTES: usize = 4 << 20;

const SWEEP_RECORDS: usize = 2 * GROUP_JOBS;
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// The pause between sweeps while expired records remain, which lets other processes write.
const SWEEP_PAUSE: Duration = Duration::from_millis(20);

pub(super) type Reply<T> = oneshot::Sender<Result<T, StoreError>>;

pub(super) enum Job {
    Write(Write, Reply<Written>),
    Get(Key, Reply<Option<Record>>),
    List(Query, Reply<Vec<Record>>),
    Expire(i64, Reply<usize>),
}

/// Serves one queue. Whatever arrives during one commit goes into the next, so groups grow with
/// the load and a lone caller waits for nobody.
pub(crate) struct Worker {
    jobs: mpsc::Receiver<Job>,
    sweeps: bool,
}

/// Jobs that were waiting at the same time, by kind.
#[derive(Default)]
struct Group {
    writes: Batch<Write, Written>,
    gets: Batch<Key, Option<Record>>,
    lists: Vec<(Query, Reply<Vec<Record>>)>,
    expiries: Vec<(i64, Reply<usize>)>,
    jobs: usize,
    bytes: usize,
}

type Batch<Q, A> = (Vec<Q>, Vec<Reply<A>>);

/// Set once the database has kept us waiting in vain. The rest of the group then fails at once.
#[derive(Default)]
struct Stall(Option<StoreError>);

impl Worker {
    pub(super) fn new(jobs: mpsc::Receiver<Job>) -> Self {
        let sweeps = false;
        Self { jobs, sweeps }
    }

    pub(super) fn sweeping(mut self) -> Self {
        self.sweeps = true;
        self
    }

    pub(crate) async fn run(mut self, mut database: impl Database) {
        let mut next_sweep = Instant::now() + SWEEP_INTERVAL;
        loop {
            let mut stall = Stall::default();
            match timeout_at(next_sweep, self.jobs.recv()).await {
                Ok(Some(job)) => {
                    let group = self.gather(job).await;
                    group.serve(&mut database, &mut stall).await;
                }
                Ok(None) => return,
                Err(_) => {}
            }
            if stall.0.is_some() {
                self.fail_waiting(&mut database, &mut stall).await;
                next_sweep = Instant::now() + SWEEP_INTERVAL;
            } else if Instant::now() >= next_sweep {
                let pause = self.sweep(&mut database).await;
                next_sweep = Instant::now() + pause;
            }
        }
    }

    /// Callers who were just answered often write again at once. So this lets the tasks that are
    /// ready run, for as long as that brings more jobs.
    async fn gather(&mut self, first: Job) -> Group {
        let mut group = Group::default();
        group.add(first);
        let mut gathered = 0;
        while gathered < group.jobs {
            gathered = group.jobs;
            yield_now().await;
            while group.jobs < GROUP_JOBS
                && group.bytes < GROUP_BYTES
                && let Ok(job) = self.jobs.try_recv()
            {
                group.add(job);
            }
        }
        group
    }

    async fn fail_waiting(&mut self, database: &mut impl Database, stall: &mut Stall) {
        let mut waiting = Group::default();
        for _ in 0..self.jobs.len() {
            if let Ok(job) = self.jobs.try_recv() {
                waiting.add(job);
            }
        }
        waiting.serve(database, stall).await;
    }

    /// Returns how long to wait before the next sweep.
    async fn sweep(&self, database: &mut impl Database) -> Duration {
        if self.sweeps {
            match database.expire(SWEEP_RECORDS as i64).await {
                Ok(SWEEP_RECORDS) => return SWEEP_PAUSE,
                Ok(_) => {}
                Err(Fault { error, .. }) => warning::warn(&error),
            }
        }
        SWEEP_INTERVAL
    }
}

impl Group {
    fn add(&mut self, job: Job) {
        self.jobs += 1;
        match job {
            Job::Write(write, reply) => {
                self.bytes += write.body.len();
                self.writes.extend([(write, reply)]);
            }
            Job::Get(key, reply) => self.gets.extend([(key, reply)]),
            Job::List(query, reply) => self.lists.push((query, reply)),
            Job::Expire(limit, reply) => self.expiries.push((limit, reply)),
        }
    }

    async fn serve<D: Database>(self, database: &mut D, stall: &mut Stall) {
        serve_batch::<D, Write>(database, stall, self.writes).await;
        serve_batch::<D, Key>(database, stall, self.gets).await;
        for (query, reply) in self.lists {
            answer(reply, stall.guard(database.list(&query)).await);
        }
        for (limit, reply) in self.expiries {
            answer(reply, stall.guard(database.expire(limit)).await);
        }
    }
}

/// A request that a database takes many of at once.
trait Batched: Sized {
    type Answer;

    async fn send(all: &[Self], database: &mut impl Database) -> Result<Vec<Self::Answer>, Fault>;
}

impl Batched for Write {
    type Answer = Written;

    async fn send(all: &[Self], database: &mut impl Database) -> Result<Vec<Written>, Fault> {
        database.commit(all).await
    }
}

impl Batched for Key {
    type Answer = Option<Record>;

    async fn send(all: &[Self], database: &mut impl Database) -> Result<Vec<Self::Answer>, Fault> {
        database.get(all).await
    }
}

async fn serve_batch<D: Database, Q: Batched>(
    database: &mut D,
    stall: &mut Stall,
    (requests, replies): Batch<Q, Q::Answer>,
) {
    if requests.is_empty() {
        return;
    }
    match stall.guard(Q::send(&requests, database)).await {
        Ok(answers) => {
            for (reply, value) in replies.into_iter().zip(answers) {
                answer(reply, Ok(value));
            }
        }
        Err(fault) if fault.reach == Reach::Record && requests.len() > 1 => {
            for (request, reply) in requests.iter().zip(replies) {
                let alone = Q::send(slice::from_ref(request), database);
                let result = stall.guard(alone).await;
                answer(reply, result.map(|mut answers| answers.remove(0)));
            }
        }
        Err(fault) => {
            for reply in replies {
                answer(reply, Err(fault.error.clone().into()));
            }
        }
    }
}

fn answer<T>(reply: Reply<T>, result: Result<T, Fault>) {
    // The caller may have gone, as it has when a lock is held for longer than it waits.
    let result = result.map_err(|fault| fault.error);
    let _ = reply.send(result.inspect_err(warning::warn));
}

impl Stall {
    async fn guard<T>(&mut self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        if let Some(error) = &self.0 {
            return Err(error.clone().into());
        }
        work.await.inspect_err(|fault| {
            if fault.reach == Reach::Queue {
                self.0 = Some(fault.error.clone());
            }
        })
    }
}
