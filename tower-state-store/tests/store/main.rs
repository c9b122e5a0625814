//! The stores, through their public API. The PostgreSQL tests are ignored by default:
//! `.ci/checks/postgres` starts a server and runs them.

mod memory;
mod model;
mod postgres;
mod records;
mod sqlite;
mod url;
