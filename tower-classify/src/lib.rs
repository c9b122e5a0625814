#![doc = include_str!("../README.md")]

#[doc(hidden)]
pub mod capacity;
#[doc(hidden)]
pub mod carried;
mod class;
mod classify;
mod code;
mod convert;
mod failure;
#[cfg(feature = "fingerprint")]
mod fingerprint;
#[doc(hidden)]
pub mod gauge;
#[cfg(feature = "grpc")]
pub mod grpc;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "json")]
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod misuse;
mod observe;
mod origin;
#[cfg(any(feature = "http", feature = "json"))]
mod provider;
mod recognise;
#[doc(hidden)]
pub mod text;
mod tool_name;
#[cfg(any(feature = "http", feature = "json"))]
mod wait;
#[doc(hidden)]
pub mod warning;

pub use class::{Class, Effect, Route};
pub use classify::{Classify, ClassifyFuture, ClassifyLayer};
pub use code::Code;
pub use failure::{BoxError, Failure};
#[cfg(feature = "fingerprint")]
pub use fingerprint::{Fingerprint, FingerprintError, Fingerprinter, Unordered};
pub use observe::{Call, Observe, ObserveFuture, ObserveLayer};
#[cfg(feature = "json")]
pub use provider::ErrorEvent;
pub use tool_name::ToolName;

#[cfg(feature = "http")]
pub use self::http::RespondLayer;
