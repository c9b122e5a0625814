mod approvals;
mod desk;
mod ledger;
mod review;
mod stores;
