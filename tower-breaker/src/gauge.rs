use parking_lot::Mutex;
use tower_classify::ToolName;

use crate::State;

/// Reports the worst state among the circuits of one layer.
#[derive(Debug, Default)]
pub(crate) struct StateGauge(Mutex<Census>);

#[derive(Debug, Default)]
struct Census {
    half_open: usize,
    open: usize,
}

impl StateGauge {
    pub(crate) fn moved(&self, from: State, to: State, name: &ToolName) {
        if from == to {
            return;
        }
        let mut census = self.0.lock();
        census.half_open += usize::from(to == State::HalfOpen);
        census.half_open -= usize::from(from == State::HalfOpen);
        census.open += usize::from(to == State::Open);
        census.open -= usize::from(from == State::Open);
        let worst = match *census {
            Census { open: 1.., .. } => 2,
            Census { half_open: 1.., .. } => 1,
            _ => 0,
        };
        metrics::gauge!("tool_breaker_state", "tool" => name.label()).set(worst);
    }
}
