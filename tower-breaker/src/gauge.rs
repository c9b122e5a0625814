use parking_lot::Mutex;
use tower_classify::ToolName;

use crate::State;

/// Reports the worst state among the circuits of one layer.
#[derive(Debug, Default)]
pub(crate) struct StateGauge(Mutex<CircuitCounts>);

#[derive(Debug, Default)]
struct CircuitCounts {
    half_open: usize,
    open: usize,
}

impl StateGauge {
    pub(crate) fn moved(&self, from: State, to: State, name: &ToolName) {
        if from == to {
            return;
        }
        let mut counts = self.0.lock();
        counts.half_open += usize::from(to == State::HalfOpen);
        counts.half_open -= usize::from(from == State::HalfOpen);
        counts.open += usize::from(to == State::Open);
        counts.open -= usize::from(from == State::Open);
        let worst = match *counts {
            CircuitCounts { open: 1.., .. } => 2,
            CircuitCounts { half_open: 1.., .. } => 1,
            _ => 0,
        };
        metrics::gauge!("tool_breaker_state", "tool" => name.label()).set(worst);
    }
}
