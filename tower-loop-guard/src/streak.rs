//! Notices one error that keeps coming back while the arguments change.

const HINT_AT: u32 = 3;
const MAX_TOOLS: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct Streaks(Vec<Streak>);

#[derive(Debug)]
struct Streak {
    tool: u64,
    error: u64,
    last_call: Option<u64>,
    length: u32,
}

impl Streaks {
    /// Records a failure, and gives the length of its streak if that deserves a hint.
    pub(crate) fn fail(&mut self, tool: u64, call: Option<u64>, error: u64) -> Option<u32> {
        let earlier = self.take(tool).filter(|streak| streak.error == error);
        let length = earlier.map_or(1, |streak| {
            let differs = call.is_none() || streak.last_call != call;
            streak.length.saturating_add(differs.into())
        });
        if self.0.len() == MAX_TOOLS {
            self.0.remove(0);
        }
        self.0.push(Streak {
            tool,
            error,
            last_call: call,
            length,
        });
        (length >= HINT_AT).then_some(length)
    }

    pub(crate) fn succeed(&mut self, tool: u64) {
        self.take(tool);
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    fn take(&mut self, tool: u64) -> Option<Streak> {
        let index = self.0.iter().position(|streak| streak.tool == tool)?;
        Some(self.0.remove(index))
    }
}
