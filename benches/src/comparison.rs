use std::{env, fmt, fs::OpenOptions, io::Write, time::Duration};

const ROUNDS: usize = 15;
const ROUND_TIME: Duration = Duration::from_millis(20);

/// One piece of work, done by us and by others.
///
/// A contender is a closure that does the work `n` times and returns how long that took, so its
/// set-up is not timed.
#[must_use]
pub struct Comparison<'a> {
    work: String,
    round_time: Duration,
    contenders: Vec<Contender<'a>>,
}

struct Contender<'a> {
    name: String,
    target: Option<f64>,
    time: Box<dyn FnMut(u64) -> Duration + 'a>,
}

impl<'a> Comparison<'a> {
    /// Starts with our own way of doing `work`.
    pub fn new(work: impl Into<String>, ours: impl FnMut(u64) -> Duration + 'a) -> Self {
        Self {
            work: work.into(),
            round_time: ROUND_TIME,
            contenders: Vec::new(),
        }
        .against("ours", None, ours)
    }

    /// Adds a peer or baseline, with the ratio of its time to ours that we aim for.
    pub fn against(
        mut self,
        name: impl Into<String>,
        target: impl Into<Option<f64>>,
        time: impl FnMut(u64) -> Duration + 'a,
    ) -> Self {
        let (name, target, time) = (name.into(), target.into(), Box::new(time));
        self.contenders.push(Contender { name, target, time });
        self
    }

    /// Sets the length of one round, for work that needs longer than 20 ms to reach its pace.
    pub fn round_time(mut self, time: Duration) -> Self {
        self.round_time = time;
        self
    }

    /// Measures and prints, unless the command line's filter leaves this work out.
    ///
    /// If `BENCH_OUTPUT` names a file, a tab-separated row for each contender is appended to it:
    /// work, contender, nanoseconds, ratio to ours, target.
    pub fn run(mut self) {
        if !Self::is_selected(&self.work) {
            return;
        }
        let medians = self.measure();
        println!("{}", self.work);
        for (Contender { name, target, .. }, nanos) in self.contenders.iter().zip(&medians) {
            let ratio = nanos / medians[0];
            let verdict = target.map_or_else(String::new, |target| {
                format!(
                    "  target {target:.2}x {}",
                    if ratio < target { "MISSED" } else { "met" }
                )
            });
            println!("  {name:<32}{nanos:>14.1} ns{ratio:>9.2}x{verdict}");
            if let Some(path) = env::var_os("BENCH_OUTPUT") {
                let target = target.map(|target| target.to_string()).unwrap_or_default();
                OpenOptions::new()
                    .create(true)
                    .append(true)
                    .open(path)
                    .and_then(|mut file| {
                        writeln!(
                            file,
                            "{}\t{name}\t{nanos:.1}\t{ratio:.3}\t{target}",
                            self.work
                        )
                    })
                    .expect("BENCH_OUTPUT should name a writable file");
            }
        }
    }

    /// Whether `cargo bench -- FILTER` selects `work`. Lets a benchmark skip a costly set-up.
    pub fn is_selected(work: &str) -> bool {
        let filter = env::args()
            .skip(1)
            .find(|argument| !argument.starts_with('-'));
        filter.is_none_or(|filter| work.contains(&filter))
    }

    /// The median nanoseconds per repeat of each contender.
    fn measure(&mut self) -> Vec<f64> {
        let mut rounds: Vec<(u64, Vec<f64>)> = Vec::new();
        for contender in &mut self.contenders {
            // Finding the number of repeats that fills a round also warms the contender up.
            let mut repeats = 1;
            while repeats < 1 << 32 && (contender.time)(repeats) < self.round_time {
                repeats *= 2;
            }
            rounds.push((repeats, Vec::new()));
        }
        for _ in 0..ROUNDS {
            for (contender, (repeats, samples)) in self.contenders.iter_mut().zip(&mut rounds) {
                samples.push((contender.time)(*repeats).as_nanos() as f64 / *repeats as f64);
            }
        }
        let median = |(_, mut samples): (u64, Vec<f64>)| {
            samples.sort_by(f64::total_cmp);
            samples[ROUNDS / 2]
        };
        rounds.into_iter().map(median).collect()
    }
}

impl fmt::Debug for Comparison<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comparison")
            .field("work", &self.work)
            .finish_non_exhaustive()
    }
}
