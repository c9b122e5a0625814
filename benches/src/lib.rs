//! Times contenders side by side, and reports each as a ratio to ours.
//!
//! The contenders take turns in short rounds, so a busy moment on the machine slows them alike.
//! Each figure is the median round.

mod comparison;
pub mod work;

pub use comparison::Comparison;
