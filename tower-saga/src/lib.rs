#![doc = include_str!("../README.md")]

mod checkpoint;
mod compensator;
mod earlier;
mod grace;
mod id;
#[doc(hidden)]
pub mod job;
mod journal;
mod layer;
mod lease;
mod pairing;
mod renewal;
mod report;
mod rollback;
mod run;
mod saga;
mod sagas;
mod service;
mod store;
mod stored_outcome;
mod tries;
mod undo;
mod workflow;

pub use compensator::Compensator;
pub use id::RunId;
pub use layer::StepLayer;
pub use report::{Outcome, Report, Step, StepStatus};
pub use run::{OnFailure, RunRecord, RunStatus};
pub use saga::Saga;
pub use sagas::{Page, Sagas};
pub use service::StepService;
pub use tower_idempotent::PageToken;
pub use undo::{Undo, Undoing};
pub use workflow::Workflow;
