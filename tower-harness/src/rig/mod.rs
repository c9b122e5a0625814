//! Agents of the [rig](rig_agent) framework, with their tools and budgets from a harness.
//!
//! [`Model::agent`] starts an agent for one [`Run`](crate::Run). [`tool`] and [`dynamic_tool`] put
//! tools that were written for rig under the harness.
//!
//! ```
//! use rig_core::{DynModel, operation::Completion};
//! use tower_harness::{Harness, rig::Model};
//!
//! async fn answer(harness: &Harness, model: DynModel<Completion>) -> anyhow::Result<String> {
//!     let run = harness.run("ticket-41")?;
//!     let agent = Model::new(model).agent(&run)?.preamble("You work at a help desk.").build();
//!     Ok(agent.prompt("Please refund order 7.").await?.output())
//! }
//! ```

mod charges;
mod content;
mod errors;
mod hook;
mod model;
mod offer;
mod timed;
mod tools;

pub use self::{
    model::Model,
    tools::{dynamic_tool, tool},
};
