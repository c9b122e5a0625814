//! A file of all that a gateway was asked, and what another policy would have made of it.
//!
//! A call's arrival and its answer have a line each, written when they happen. So the file is in the
//! order of time, a crash leaves a call without its answer, and a replay never has to look ahead.

mod file;
mod gateways;
mod line;
mod observe;
mod recorder;
mod replay;
mod reply;
mod script;
mod verdict;

pub use self::{
    line::LINE_START,
    observe::observing,
    recorder::Recorder,
    replay::{Gaps, Replay, ReplayError},
    script::{Answered, ReplayedCall},
    verdict::Verdict,
};
pub(super) use self::{recorder::RecordedCall, script::Script};
