//! What the programs that must not compile use. They link this library alone, so that the compiler
//! finds the right build of each crate by itself.

pub use tower::{Service, ServiceBuilder, ServiceExt, service_fn, util::BoxService};
pub use tower_approval::{Action, ApprovalLayer, Approvals, Risk};
pub use tower_breaker::BreakerLayer;
pub use tower_classify::Failure;
pub use tower_deadline::DeadlineLayer;
pub use tower_degrade::{Cache, DegradeLayer};
pub use tower_idempotent::{IdempotentLayer, Intent, Ledger};
pub use tower_loop_guard::{Call, LoopGuard, LoopGuardLayer};
pub use tower_retry_jitter::RetryLayer;
pub use tower_saga::{Sagas, StepLayer};
pub use tower_schema::{ArgumentsLayer, ResultLayer, Schema};
