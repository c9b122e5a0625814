//! Schemas and their layers, through the public API.

mod coercion;
mod compiling;
mod faults;
mod layers;
mod limits;
mod parsing;
mod repair;
