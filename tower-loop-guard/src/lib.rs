#![doc = include_str!("../README.md")]

mod budget;
mod call;
mod future;
mod guard;
mod hash;
mod history;
mod layer;
mod reply;
mod run;
mod service;
mod state;
mod streak;
mod table;
mod usage;

pub use call::Call;
pub use future::ResponseFuture;
pub use guard::LoopGuard;
pub use layer::LoopGuardLayer;
pub use reply::{ReadReply, Reply, WholeResponse};
pub use run::Run;
pub use service::Guarded;
pub use usage::{Stop, Usage};
