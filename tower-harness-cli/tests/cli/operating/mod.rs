mod approvals;
mod desk;
mod ledger;
mod review;
mod runs;
mod stores;
