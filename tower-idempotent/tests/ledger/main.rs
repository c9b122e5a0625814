//! The ledger, through its public API.

mod damage;
mod duplicates;
mod edits;
mod faulty_store;
mod gate;
#[cfg(feature = "http")]
mod http_server;
mod intents;
mod model;
mod observing;
mod operators;
mod owners;
mod payments;
mod recovery;
mod reopening;
mod sagas;
