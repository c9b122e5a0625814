use std::sync::atomic::{AtomicU64, Ordering};

/// Decides which calls meet which fault: by a script, by chance, or by a script and then by chance.
///
/// A decision depends only on the seed and the call's position, on any platform. The faults may be
/// of any type, so a plan can also drive a fake store or a simulated crash.
///
/// ```
/// use tower_fault_inject::Plan;
///
/// let plan = Plan::seeded(7).script([None, Some("crash")]).chance(0.05, "store error");
/// assert_eq!(plan.draw(), None);
/// assert_eq!(plan.draw(), Some(&"crash"));
/// assert_eq!(plan.draw(), plan.at(2));
/// ```
#[derive(Debug)]
pub struct Plan<F> {
    seed: u64,
    script: Vec<Option<F>>,
    /// Each fault, with the sum of the probabilities up to and with its own.
    chances: Vec<(f64, F)>,
    drawn: AtomicU64,
}

impl<F> Plan<F> {
    /// A plan without faults so far.
    pub fn seeded(seed: u64) -> Self {
        Self {
            seed: scramble(seed),
            script: Vec::new(),
            chances: Vec::new(),
            drawn: AtomicU64::new(0),
        }
    }

    /// A plan that has only a [script](Self::script).
    pub fn scripted(script: impl IntoIterator<Item = Option<F>>) -> Self {
        Self::seeded(0).script(script)
    }

    /// Fixes what the first calls meet, one entry each. `None` is a healthy call.
    #[must_use]
    pub fn script(mut self, script: impl IntoIterator<Item = Option<F>>) -> Self {
        self.script.extend(script);
        self
    }

    /// Gives this share of the calls after the script to `fault`. No call meets two faults.
    ///
    /// # Panics
    ///
    /// If `probability` is negative or not a number, or takes the sum past one.
    #[must_use]
    pub fn chance(mut self, probability: f64, fault: F) -> Self {
        let sum = probability + self.chances.last().map_or(0.0, |(sum, _)| *sum);
        // Shares that add up to one may come to a little more as floats.
        assert!(
            probability >= 0.0 && sum <= 1.0 + 1e-9,
            "probabilities must be at least 0 and add up to at most 1, but got {probability} \
             for a sum of {sum}"
        );
        self.chances.push((sum, fault));
        self
    }

    /// The fault of the next call.
    pub fn draw(&self) -> Option<&F> {
        self.at(self.drawn.fetch_add(1, Ordering::Relaxed))
    }

    /// The fault at a position, counted from zero. It draws nothing.
    pub fn at(&self, position: u64) -> Option<&F> {
        let index = usize::try_from(position).unwrap_or(usize::MAX);
        if let Some(scripted) = self.script.get(index) {
            return scripted.as_ref();
        }
        let bits = scramble(self.seed.wrapping_add(position.wrapping_mul(GOLDEN_GAMMA)));
        let roll = (bits >> 11) as f64 / (1u64 << 53) as f64;
        let (_, fault) = self.chances.iter().find(|(sum, _)| roll < *sum)?;
        Some(fault)
    }
}

const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// One step of SplitMix64. It is spelled out because a seed must mean the same in every release.
fn scramble(state: u64) -> u64 {
    let z = state.wrapping_add(GOLDEN_GAMMA);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}
