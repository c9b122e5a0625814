//! Schemas and their layers, through the public API.

mod coercion;
mod compiling;
mod faults;
mod foreign;
mod layers;
mod limits;
mod numbers;
mod parsing;
mod patterns;
mod repair;
