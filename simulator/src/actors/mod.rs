//! Those who use the harness, and what befalls them between calls.

pub(crate) mod background;
mod calling;
pub(crate) mod model;
pub(crate) mod operator;
pub(crate) mod reviewer;
pub(crate) mod saga;
mod script;
mod worker;

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

pub(crate) use self::calling::Ask;
use crate::{
    dice::Dice,
    setup::Feature,
    world::{Process, World},
};

/// Outlasts a lease, the longest settling time and an open circuit.
pub(crate) const SETTLING: Duration = Duration::from_mins(6);

pub(crate) struct Actor {
    pub(crate) world: Arc<World>,
    pub(crate) dice: Dice,
}

impl Actor {
    pub(crate) fn fork(&mut self) -> Self {
        Self {
            world: self.world.clone(),
            dice: self.dice.fork(),
        }
    }

    /// True this often if the feature is on, until the faults stop.
    fn does(&mut self, feature: Feature, percent: u32) -> bool {
        self.world.setup.has(feature) && !self.world.state().is_calm && self.dice.percent(percent)
    }

    async fn process(&mut self) -> Process {
        let replica = usize::from(self.does(Feature::Replicas, 50));
        let process = self.world.process(replica).await;
        if self.does(Feature::Crashes, 6) {
            // The store and the network bring crashes too, but never while a call only waits.
            let (world, life) = (self.world.clone(), process.life.clone());
            let delay = self.dice.seconds(&[0, 2, 15]);
            tokio::spawn(async move {
                sleep(delay).await;
                if !world.state().is_calm {
                    life.end(&world);
                }
            });
        }
        process
    }

    /// At which of its first `awaits` the next future is dropped, if at any.
    fn leaves(&mut self, awaits: usize) -> Option<usize> {
        self.does(Feature::Leaving, 25)
            .then(|| self.dice.below(awaits))
    }

    fn deadline(&mut self) -> Option<Duration> {
        let millis = self.dice.pick(&[1, 4, 1000, 1000, 15_000]);
        self.does(Feature::Deadlines, 40)
            .then(|| Duration::from_millis(millis))
    }

    /// The time between two calls.
    async fn pause(&mut self) {
        if self.does(Feature::Changes, 25) {
            self.world.upgrade();
        }
        if self.does(Feature::CalendarSteps, 25) {
            let by = self.dice.seconds(&[2, 90, 3600]);
            self.world.step_calendar(by, self.dice.percent(40));
        }
        let time = match self.does(Feature::LongWaits, 30) {
            true => self.dice.seconds(&[1200, 7200, 90_000, 90_000, 700_000]),
            false => self.dice.seconds(&[0, 0, 0, 1, 1, 5, 45, 400]),
        };
        sleep(time).await;
    }
}
