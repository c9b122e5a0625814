//! Never twice, never dropped, never unasked: the promises where two features meet.
//!
//! Effects are counted at the downstream, and never taken from what the harness reports.

mod approvals;
mod attachments;
mod calendar;
mod caps;
mod changes;
mod defaults;
mod denials;
mod downstream;
mod events;
pub(crate) mod faulty_store;
mod identity;
mod late_writes;
mod lifetimes;
#[cfg(feature = "notify")]
mod notices;
mod owners;
mod recovery;
mod reopening;
mod repeats;
mod resume;
#[cfg(feature = "web")]
mod review;
mod rules;
mod rules_and_doubts;
mod shared_reopeners;
mod shared_undos;
mod spellings;
mod store_faults;
mod unattended;
mod undo;
mod worker;
mod worker_load;
mod world;
