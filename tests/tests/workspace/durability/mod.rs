//! The ledger and approvals on the real databases, across processes and crashes.

mod approval;
mod campaign;
pub(crate) mod databases;
mod fleet_sample;
mod harness_sample;
mod kills;
mod ledger;
mod migration;
mod saga;
mod saga_sample;
mod sample;
mod shop;
mod stories;
mod workers;

use std::{process::Stdio, time::Duration};

use tokio::process::Command;

fn worker(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_store-worker"));
    command
        .args(arguments)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}

/// Runs a program to its end, and returns what it printed.
async fn output(command: &mut Command) -> String {
    let output = command.output().await.unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim().into()
}

async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let limit = tokio::time::timeout(Duration::from_secs(180), wait);
    limit
        .await
        .unwrap_or_else(|_| panic!("gave up waiting until {what}"));
}

/// Makes a test for each database out of an `async fn(Database)`.
macro_rules! on_both_databases {
    ($($test:ident),+) => {$(
        mod $test {
            use crate::durability::databases::Database;

            #[tokio::test]
            async fn sqlite() {
                super::$test(Database::sqlite()).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn postgres() {
                super::$test(Database::postgres().await).await;
            }
        }
    )+};
}

use on_both_databases;
