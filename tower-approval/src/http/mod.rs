//! The gate for axum and tonic servers. Start at [`ApprovalLayer::http`](crate::ApprovalLayer::http).

mod arguments;
mod layer;
mod service;

pub use layer::HttpApprovalLayer;
pub use service::HttpApproval;
