//! A layer in a place where it cannot work says so, and says why.

mod compile_errors;
mod presets;
