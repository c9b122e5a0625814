//! The ledger, through its public API.

mod duplicates;
mod edits;
mod faulty_store;
mod gate;
mod intents;
mod model;
mod observing;
mod operators;
mod owners;
mod payments;
mod recovery;
mod reopening;
mod sagas;
