#![doc = include_str!("../README.md")]

mod action;
mod answer;
mod approvals;
mod barred;
mod call_status;
mod cover;
mod edit;
mod error;
mod events;
mod future;
mod gate;
#[cfg(feature = "http")]
pub mod http;
mod layer;
mod lookup;
mod metric;
mod page;
mod permit;
mod precedent;
mod printable;
mod proposal;
mod records;
mod refusal;
mod request;
mod retention;
mod risk;
mod service;
mod ticket;
mod trail;
mod transition;
mod wait;
mod waiters;
#[cfg(feature = "web")]
pub mod web;

pub use action::Action;
pub use answer::Answer;
pub use approvals::Approvals;
pub use call_status::CallStatus;
pub use edit::{Edit, OnEdit, Unmarked};
pub use error::ApprovalError;
#[doc(hidden)]
pub use error::EditFault;
pub use future::ResponseFuture;
pub use layer::ApprovalLayer;
pub use page::{Page, PageToken};
pub use printable::printable;
pub use request::{Decision, Notice, Request, RequestId, Status, Verdict};
pub use risk::Risk;
pub use service::Approval;
