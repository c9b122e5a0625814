#![doc = include_str!("../README.md")]

mod arguments;
mod coerce;
mod describe;
mod foreign;
mod future;
mod invalid;
mod limits;
#[doc(hidden)]
pub mod numbers;
mod output;
mod parse;
mod patterns;
mod references;
mod repair;
mod report;
mod result;
mod schema;
mod select;
mod unions;

pub use arguments::{ArgumentsLayer, CheckArguments};
#[doc(hidden)]
pub use coerce::type_name;
pub use future::{ArgumentsFuture, ResultFuture};
pub use invalid::{Fault, Invalid};
pub use limits::Limits;
pub use output::{Checked, Output, OutputError};
#[doc(hidden)]
pub use references::referent;
pub use repair::{CheckOutput, OutputLayer};
pub use result::{CheckResult, ResultLayer};
pub use schema::{Schema, SchemaError};
pub use select::{Optional, Select, Serialized};
