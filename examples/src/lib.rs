//! Fakes that the examples share.
