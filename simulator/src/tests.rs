//! The simulator's own tests: that a seed replays, and that the oracle can fail.
