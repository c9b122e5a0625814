//! Sagas, through the public API.

mod agency;
mod listing;
mod owners;
mod resuming;
mod rollbacks;
