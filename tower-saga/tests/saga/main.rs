//! Sagas, through the public API.

mod agency;
mod damage;
mod listing;
mod owners;
mod resuming;
mod rollbacks;
mod tries;
