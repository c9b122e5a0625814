//! True time, which is tokio's, and a calendar that can be stepped.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::history::At;

const FIRST_DAY: Duration = Duration::from_secs(1_900_000_000);

pub(crate) struct Clock {
    started: Instant,
    latest: At,
    /// The start of each stretch in which the calendar ran evenly.
    stretches: Vec<At>,
}

impl Clock {
    pub(super) fn start() -> Self {
        Self {
            started: Instant::now(),
            latest: At::default(),
            stretches: vec![At::default()],
        }
    }

    pub(crate) fn tick(&mut self) -> At {
        self.latest.tick += 1;
        self.latest.time = self.started.elapsed();
        self.latest
    }

    pub(crate) fn step(&mut self, by: Duration, forward: bool) {
        match forward {
            true => self.latest.ahead += by,
            false => self.latest.behind += by,
        }
        let now = self.tick();
        self.stretches.push(now);
    }

    pub(crate) fn calendar(&self) -> SystemTime {
        date(self.latest, self.started.elapsed())
    }

    /// Each true time at which the calendar showed `shown`, give or take a millisecond.
    pub(crate) fn times_of(&self, shown: SystemTime) -> Vec<Duration> {
        let slack = Duration::from_millis(1);
        let ends = self.stretches.iter().skip(1).map(|next| next.time);
        let stretches = self.stretches.iter().zip(ends.chain([Duration::MAX]));
        let within = |(start, end): (&At, Duration)| {
            let since = (shown + slack).duration_since(date(*start, start.time));
            let time = (start.time + since.ok()?).saturating_sub(slack);
            (time.saturating_sub(slack) <= end).then_some(time)
        };
        stretches.filter_map(within).collect()
    }
}

fn date(steps: At, time: Duration) -> SystemTime {
    SystemTime::UNIX_EPOCH + FIRST_DAY + time + steps.ahead - steps.behind
}
