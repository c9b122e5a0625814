use std::collections::VecDeque;

/// A share of the latest calls.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rate {
    share: f64,
    calls: u16,
}

impl Rate {
    #[track_caller]
    pub(crate) fn new(share: f64, calls: u16) -> Self {
        assert!(
            share > 0.0 && share <= 1.0,
            "a rate must be above 0 and at most 1; got {share}"
        );
        assert!(calls > 0, "a rate must be taken over at least one call");
        Self { share, calls }
    }
}

/// Which of the latest calls were bad.
#[derive(Debug)]
pub(crate) struct Window {
    rate: Rate,
    calls: VecDeque<bool>,
    bad: u16,
}

impl Window {
    pub(crate) fn new(rate: Rate) -> Self {
        Self {
            rate,
            calls: VecDeque::with_capacity(rate.calls.into()),
            bad: 0,
        }
    }

    /// Adds a call, and returns whether the rate is reached. It never is before the window fills.
    pub(crate) fn push(&mut self, bad: bool) -> bool {
        if self.is_full() && self.calls.pop_front() == Some(true) {
            self.bad -= 1;
        }
        self.calls.push_back(bad);
        self.bad += u16::from(bad);
        self.is_full() && f64::from(self.bad) / f64::from(self.rate.calls) >= self.rate.share
    }

    /// Whether one more good call would leave it as it is.
    pub(crate) fn is_all_healthy(&self) -> bool {
        self.is_full() && self.bad == 0
    }

    pub(crate) fn clear(&mut self) {
        self.calls.clear();
        self.bad = 0;
    }

    fn is_full(&self) -> bool {
        self.calls.len() == usize::from(self.rate.calls)
    }
}
