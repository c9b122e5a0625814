//! Calls to a model, within a run's budgets.
//!
//! ```
//! use serde_json::json;
//! use tower::service_fn;
//! use tower_harness::{Failure, Harness, Policy, format::Reply, model::{Model, Schema}};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let large = service_fn(|_: String| async { Err::<Reply, _>(Failure::retryable("overloaded")) });
//! # let small = service_fn(|_: String| async { Ok::<_, Failure>(Reply::new("[2, 3]")) });
//! let model = Model::new("large", large)
//!     .fallback(Model::new("small", small))
//!     .output(Schema::of::<Vec<u32>>()?, |prompt, reply, complaint| {
//!         format!("{prompt}\n{}\n{complaint}", reply.text)
//!     });
//!
//! let harness = Harness::builder(Policy::new()).build().await?;
//! let run = harness.run("primes")?;
//! let turn = model.call(&run, "List two primes.".to_owned()).await?;
//! assert_eq!(turn.output, Some(json!([2, 3])));
//! assert_eq!(turn.model, "small");
//! # Ok(())
//! # }
//! ```
//!
//! [`Model::stream`] gives the same turn piece by piece, through the same layers. Outermost first,
//! they are the run's deadline, the fallbacks, and then for each model the output schema, the
//! breaker, retry, the token and cost budgets, and the attempt's timeout.

mod body;
mod events;
mod feed;
pub(crate) mod meter;
mod options;
mod stack;
mod turn;
mod turn_stream;

pub use tower_schema::Schema;

pub use self::{options::Model, turn::Turn, turn_stream::TurnStream};
#[doc(no_inline)]
pub use crate::format::Delta;
