//! The processes that hold a harness: starting them, and their crashes.

use std::{
    fmt,
    future::{pending, poll_fn},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::ready,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};
use tower::service_fn;
use tower_harness::{Harness, Invocation, Policy, Tool};

use super::{Link, World, store::Connection};
use crate::history::Owner;

/// Whether one process is alive.
#[derive(Default)]
pub(crate) struct Life {
    number: usize,
    has_ended: AtomicBool,
    ended: Notify,
    /// When its last freeze ends.
    thaws: Mutex<Option<Instant>>,
}

impl Life {
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended.load(Relaxed)
    }

    pub(crate) fn end(&self, world: &World) {
        if !self.has_ended.swap(true, Relaxed) {
            world.tell(|| format!("{self} crashes"));
            self.ended.notify_waiters();
        }
    }

    /// Stops the process for `time`, as SIGSTOP does, unless it is stopped already.
    pub(crate) fn freeze(&self, world: &World, time: Duration) {
        if self.frozen_until().is_none() {
            *self.thaws.lock() = Some(Instant::now() + time);
            let mut state = world.state();
            let now = state.tell(|| format!("{self} freezes for {time:?}"));
            state.history.freezes.push(now.time..now.time + time);
        }
    }

    fn frozen_until(&self) -> Option<Instant> {
        self.thaws.lock().filter(|thaws| *thaws > Instant::now())
    }

    pub(crate) async fn wait_if_frozen(&self) {
        while let Some(thaws) = self.frozen_until() {
            sleep_until(thaws).await;
        }
    }

    /// `None` if the process dies first. While it is frozen, `work` is not polled.
    pub(crate) async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let ended = self.ended.notified();
        if self.has_ended() {
            return None;
        }
        let (mut work, mut thaw) = (pin!(work), None);
        let work = poll_fn(|cx| {
            if let Some(thaws) = self.frozen_until() {
                ready!(thaw.insert(Box::pin(sleep_until(thaws))).as_mut().poll(cx));
            }
            work.as_mut().poll(cx)
        });
        tokio::select! {
            biased;
            () = ended => None,
            output = work => Some(output).filter(|_| !self.has_ended()),
        }
    }

    pub(crate) async fn hang_if_ended(&self) {
        if self.has_ended() {
            pending().await
        }
    }
}

impl fmt::Display for Life {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {}", self.number)
    }
}

#[derive(Clone)]
pub(crate) struct Process {
    pub(crate) harness: Harness,
    pub(crate) life: Arc<Life>,
    pub(crate) version: usize,
}

/// The harnesses that are running.
#[derive(Default)]
pub(super) struct Fleet {
    replicas: [Option<Process>; 2],
    /// The people's harness and its version. Like the program's, it has the policy and no tools.
    office: Option<(usize, Harness)>,
    policy: Option<(usize, Policy)>,
}

impl World {
    /// The replica's process, which is started if it is not alive.
    pub(crate) async fn process(self: &Arc<Self>, replica: usize) -> Process {
        let mut fleet = self.fleet.lock().await;
        loop {
            match &fleet.replicas[replica] {
                Some(process) if !process.life.has_ended() => return process.clone(),
                _ => fleet.replicas[replica] = self.start(&mut fleet).await,
            }
        }
    }

    pub(crate) async fn office(self: &Arc<Self>) -> Harness {
        let mut fleet = self.fleet.lock().await;
        let version = self.state().version;
        if let Some((_, harness)) = fleet.office.as_ref().filter(|(it, _)| *it == version) {
            return harness.clone();
        }
        let builder = Harness::builder(self.policy(&mut fleet, version)).store(Connection {
            world: self.clone(),
            life: None,
        });
        let harness = builder.build().await.expect("the policy is valid");
        fleet.office = Some((version, harness.clone()));
        harness
    }

    /// Stops every process. Those that start from now on have the next policy and schemas.
    pub(crate) fn upgrade(&self) {
        let lives = {
            let mut state = self.state();
            let Some(change) = self.setup.change.filter(|_| state.version == 0) else {
                return;
            };
            state.version = 1;
            state.tell(|| format!("`book` is changed: {change:?}"));
            state.lives.clone()
        };
        lives.iter().for_each(|life| life.end(self));
    }

    /// A harness refers to the world, so without this neither would ever be freed.
    pub(crate) fn shut_down(&self) {
        if let Ok(mut fleet) = self.fleet.try_lock() {
            *fleet = Fleet::default();
        }
    }

    async fn start(self: &Arc<Self>, fleet: &mut Fleet) -> Option<Process> {
        let (life, version, faults) = {
            let mut state = self.state();
            let life = Arc::new(Life {
                number: state.lives.len() + 1,
                ..Life::default()
            });
            state.lives.push(life.clone());
            (life, state.version, state.history.store_faults.len())
        };
        let tools = self.setup.definitions(version).into_iter();
        let tools = tools.map(|(tool, endpoint, definition)| {
            let link = Link {
                world: self.clone(),
                life: life.clone(),
                version,
                tool,
                endpoint,
            };
            let service = service_fn(move |call: Invocation| {
                let id = call.id().and_then(|id| id.parse().ok());
                let owner = Owner::new(call.caller(), call.run());
                link.clone().send(owner, id, call.arguments().clone())
            });
            // Each tool is one request, so that request's class is the call's.
            Tool::from_service(definition, service).trust_classes()
        });
        let builder = Harness::builder(self.policy(fleet, version)).tools(tools);
        let builder = builder.store(Connection {
            world: self.clone(),
            life: Some(life.clone()),
        });
        match life.run(builder.build()).await? {
            Ok(harness) => Some(Process {
                harness,
                life,
                version,
            }),
            Err(error) => {
                let store_failed = self.state().history.store_faults.len() > faults;
                assert!(store_failed, "the harness was not built: {error}");
                life.end(self);
                sleep(Duration::from_secs(1)).await;
                None
            }
        }
    }

    fn policy(&self, fleet: &mut Fleet, version: usize) -> Policy {
        let parsed = fleet.policy.take().filter(|(it, _)| *it == version);
        let parse = || {
            self.setup
                .policy(version)
                .parse()
                .expect("the policy is well formed")
        };
        let parsed = parsed.unwrap_or_else(|| (version, parse()));
        fleet.policy.insert(parsed).1.clone()
    }
}
