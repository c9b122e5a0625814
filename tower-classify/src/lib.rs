#![doc = include_str!("../README.md")]

mod class;
mod code;
mod failure;

pub use class::{Class, Effect, Route};
pub use code::Code;
pub use failure::{BoxError, Failure};
