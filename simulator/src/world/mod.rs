//! Everything around the harness: time, the store, the network, the downstream and the processes.

mod clock;
mod database;
mod downstream;
mod network;
mod process;
mod store;
mod turns;

use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use self::{clock::Clock, database::Database, process::Fleet, turns::Turns};
pub(crate) use self::{
    network::Link,
    process::{Life, Process},
};
use crate::{
    dice::Dice,
    history::{At, History},
    setup::{Feature, Setup},
};

pub(crate) struct World {
    pub(crate) setup: Setup,
    state: Mutex<State>,
    fleet: tokio::sync::Mutex<Fleet>,
    store_changed: Notify,
    turns: Arc<Turns>,
}

pub(crate) struct State {
    pub(crate) history: History,
    pub(crate) clock: Clock,
    /// Once this is set, there are no more faults, and reviewers approve at once.
    pub(crate) is_calm: bool,
    /// `None` unless somebody is going to read it.
    pub(crate) story: Option<Vec<String>>,
    dice: Dice,
    database: Database,
    lives: Vec<Arc<Life>>,
    version: usize,
    operations: u32,
    /// How many more operations of the store are slow.
    slow_operations: u32,
    writes: u32,
    notes: u64,
}

impl World {
    pub(crate) fn new(setup: Setup, dice: Dice, keeps_story: bool) -> Arc<Self> {
        let state = State {
            history: History::default(),
            clock: Clock::start(),
            is_calm: false,
            story: keeps_story.then(Vec::new),
            dice,
            database: Database::default(),
            lives: Vec::new(),
            version: 0,
            operations: 0,
            slow_operations: 0,
            writes: 0,
            notes: 0,
        };
        Arc::new(Self {
            setup,
            state: Mutex::new(state),
            fleet: tokio::sync::Mutex::default(),
            store_changed: Notify::new(),
            turns: Turns::start(),
        })
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(crate) fn now(&self) -> At {
        self.state().clock.tick()
    }

    pub(crate) fn tell(&self, line: impl FnOnce() -> String) -> At {
        self.state().tell(line)
    }

    /// Free text that nobody has used yet, if the tools take any.
    pub(crate) fn new_note(&self) -> Option<u64> {
        let mut state = self.state();
        state.notes += 1;
        self.setup.has(Feature::Rewording).then_some(state.notes)
    }

    pub(crate) fn step_calendar(&self, by: Duration, forward: bool) {
        let mut state = self.state();
        // What has expired must not come back to life.
        let now = state.clock.calendar();
        state.database.expire(usize::MAX, now);
        state.clock.step(by, forward);
        let way = if forward { "forward" } else { "back" };
        state.tell(|| format!("the calendar steps {way} by {by:?}"));
    }

    /// Waits until the count of the store's writes is past `seen`, and gives it. People wait on
    /// this, since polling through days of quiet would be slow.
    pub(crate) async fn writes_after(&self, seen: u32) -> u32 {
        loop {
            let changed = self.store_changed.notified();
            let writes = self.state().writes;
            if writes > seen {
                return writes;
            }
            changed.await;
        }
    }
}

impl State {
    /// Adds a line to the story, and gives its moment.
    pub(crate) fn tell(&mut self, line: impl FnOnce() -> String) -> At {
        let now = self.clock.tick();
        if let Some(story) = &mut self.story {
            story.push(format!("{:>11.3}  {}", now.time.as_secs_f64(), line()));
        }
        now
    }
}
