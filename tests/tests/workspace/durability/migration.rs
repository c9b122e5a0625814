//! Processes race to migrate a store of format 1, and some are killed as they do.

use std::time::Duration;

use tokio::time::sleep;

use super::{databases::Database, on_both_databases, sample::load, worker};

const SAMPLE: &str = include_str!("format-1.sql");

on_both_databases!(racing_and_dying_processes_migrate_a_store_and_keep_its_records);

async fn is_of_format(database: &Database, format: u16) -> bool {
    let rows = "SELECT 1 FROM tower_state_format";
    let matching = format!("{rows} WHERE format = {format}");
    (
        database.count_rows(rows).await,
        database.count_rows(&matching).await,
    ) == (1, 1)
}

async fn racing_and_dying_processes_migrate_a_store_and_keep_its_records(database: Database) {
    load(&database, SAMPLE).await;
    database
        .execute("CREATE TABLE earlier AS SELECT * FROM tower_state")
        .await;
    let url = database.url();
    let start = || [(); 3].map(|()| worker(&["open", &url]).spawn().unwrap());

    // At first, a lock holds them all in the middle of it. Later, they are killed ever later.
    for round in 0..12 {
        database
            .execute("UPDATE tower_state_format SET format = 1")
            .await;
        let lock = if round == 0 {
            Some(database.lock_format().await)
        } else {
            None
        };
        let (victims, survivors) = (start(), start());
        sleep(Duration::from_millis(if round == 0 {
            500
        } else {
            round * round
        }))
        .await;
        for mut victim in victims {
            assert!(lock.is_none() || victim.try_wait().unwrap().is_none());
            victim.kill().await.unwrap();
        }
        if let Some(lock) = lock {
            assert!(is_of_format(&database, 1).await);
            lock.release().await;
        }
        for mut survivor in survivors {
            assert!(survivor.wait().await.unwrap().success(), "round {round}");
        }
        assert!(is_of_format(&database, 2).await, "round {round}");
    }
    let unchanged = "SELECT * FROM earlier INTERSECT SELECT * FROM tower_state";
    let records = SAMPLE.matches("INSERT INTO tower_state ").count();
    assert_eq!(database.count_rows(unchanged).await, records);
}
