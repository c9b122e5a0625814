use std::{collections::HashMap, time::Duration};

use futures_util::future::join_all;
use tower_state_store::{Entry, PostgresStore, Store, Version, Written};

use super::Schema;
use crate::records::{entry, eventually, key, put, put_all};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn concurrent_writes_share_a_commit() {
    let schema = Schema::new().await;
    put_all(&schema.open().await, (0..100).map(|_| entry(""))).await;
    let commits = "SELECT count(DISTINCT xmin::text) FROM tower_state";
    assert_eq!(schema.count(commits).await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_record_that_the_database_refuses_fails_alone_and_is_not_quoted() {
    let schema = Schema::new().await;
    let store = schema.open().await;
    schema
        .sql("ALTER TABLE tower_state ADD CHECK (body <> 'secret')")
        .await;
    let mut answers = put_all(&store, ["a", "b", "secret"].map(entry)).await;
    let error = answers.remove(2).unwrap_err();
    assert!(
        !format!("{error} {error:?}").contains("secret"),
        "{error:?}"
    );
    assert!(
        answers
            .iter()
            .all(|answer| matches!(answer, Ok(Written::Stored { .. })))
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_write_that_a_trigger_swallows_is_not_reported_as_stored() {
    let schema = Schema::new().await;
    let store = schema.open().await;
    let swallow =
        "CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER swallow BEFORE INSERT OR UPDATE ON tower_state
            FOR EACH ROW WHEN (new.body = 'lost') EXECUTE FUNCTION swallow()";
    schema.sql(swallow).await;
    let first = entry("first");
    let inserts = put_all(
        &store,
        [vec![first.clone(); 20], vec![entry("lost")]].concat(),
    )
    .await;
    let body = |id| if id == 19 { "lost" } else { "second" };
    let swaps = (0..20).map(|id| store.swap(key(id), first.version, entry(body(id))));
    for mut answers in [inserts, join_all(swaps).await] {
        let error = answers.pop().unwrap().unwrap_err();
        assert!(error.to_string().contains("a trigger"), "{error}");
        let is_stored = |answer| matches!(answer, Ok(Written::Stored { .. }));
        assert!(answers.into_iter().all(is_stored));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_row_that_an_operator_holds_fails_only_its_own_caller() {
    let schema = Schema::new().await;
    let (store, first) = (schema.open().await, entry("first"));
    let _ = store.insert(key(1), first.clone()).await.unwrap();
    schema
        .sql("BEGIN; SELECT FROM tower_state FOR UPDATE")
        .await;
    let blocked = store.swap(key(1), first.version, entry("second"));
    put(&store, 3, "").await.unwrap();
    assert!(
        blocked
            .await
            .unwrap_err()
            .to_string()
            .contains("lock timeout")
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn groups_that_hold_the_same_keys_in_opposite_orders_do_not_deadlock() {
    let schema = Schema::new().await;
    let (a, b) = (schema.open().await, schema.open().await);
    // Slow rows make the groups overlap. The sequence counts attempts, even those rolled back.
    let slow = "CREATE SEQUENCE attempts;
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM nextval(''{schema}.attempts''), pg_sleep(0.1); RETURN new; END';
        CREATE TRIGGER slow BEFORE INSERT ON tower_state FOR EACH ROW EXECUTE FUNCTION slow()";
    schema.sql(slow).await;
    let writes = [(&a, 2), (&a, 4), (&b, 4), (&b, 2)];
    for write in writes.map(|(store, id)| store.insert(key(id), entry(""))) {
        let _ = write.await.unwrap();
    }
    assert_eq!(schema.count("SELECT last_value FROM attempts").await, 4);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn commits_are_synchronous_even_where_the_default_is_not() {
    let schema = Schema::new().await;
    let url = format!("{}&options=-csynchronous_commit%3Doff", schema.url());
    let store = PostgresStore::connect(&url).await.unwrap();
    let at_commit = "CREATE FUNCTION check_it() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN ASSERT current_setting(''synchronous_commit'') = ''on''; RETURN new; END';
        CREATE CONSTRAINT TRIGGER check_it AFTER INSERT ON tower_state INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION check_it()";
    schema.sql(at_commit).await;
    put(&store, 100, "alone").await.unwrap();
    let group = put_all(&store, (0..20).map(|_| entry(""))).await;
    assert!(group.iter().all(Result::is_ok), "{group:?}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn expired_rows_go_by_themselves() {
    let schema = Schema::new().await;
    let store = schema.open().await;
    let brief = (0..1500).map(|_| entry("").expires_in(Duration::from_millis(1)));
    put_all(&store, brief.chain([entry("for ever")])).await;
    let rows = "SELECT count(*) FROM tower_state";
    eventually("one row is left", async || schema.count(rows).await == 1).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_large_group_waits_out_a_brief_lock() {
    let schema = Schema::new().await;
    let (store, first) = (schema.open().await, entry("first"));
    put_all(&store, vec![first.clone(); 20]).await;
    schema
        .sql("BEGIN; SELECT FROM tower_state FOR UPDATE")
        .await;
    let swaps: Vec<_> = (0..20)
        .map(|id| store.swap(key(id), first.version, entry("second")))
        .collect();
    schema.sql("SELECT pg_sleep(0.5); COMMIT").await;
    for answer in join_all(swaps).await {
        assert!(matches!(answer, Ok(Written::Stored { .. })), "{answer:?}");
    }
    // Still in groups, and not each by itself.
    let commits = "SELECT count(DISTINCT xmin::text) FROM tower_state";
    assert_eq!(schema.count(commits).await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn groups_agree_with_a_plain_map_whether_or_not_a_refusal_surprises_them() {
    let schema = Schema::new().await;
    let store = schema.open().await;
    let mut random = fastrand::Rng::with_seed(1);
    let mut model: HashMap<u128, Entry> = HashMap::new();
    for round in 0..100 {
        // The calm between these rounds is long enough for the store to stop looking first.
        let has_refusals = round % 40 < 5;
        let mut writes = Vec::new();
        for id in random.choose_multiple(0..40, 20) {
            let held = model.get(&id).cloned();
            let current = held.as_ref().map(|held| held.version);
            let expected = match has_refusals {
                true => [None, current, Some(Version(0))][random.usize(0..3)],
                false => current,
            };
            // The second kind leaves an expired row behind.
            let deletion = match random.u8(0..8) {
                0 | 1 => Some(Duration::ZERO),
                2 if round % 40 == 3 => Some(Duration::from_micros(1)),
                _ => None,
            };
            let new = entry(&format!("{round} {id}")).expires_in(deletion);
            let write = match expected {
                None => store.insert(key(id), new.clone()),
                Some(version) => store.swap(key(id), version, new.clone()),
            };
            writes.push((write, (expected != current).then_some(held)));
            match deletion {
                _ if expected != current => {}
                Some(_) => drop(model.remove(&id)),
                None => drop(model.insert(id, new)),
            }
        }
        for (write, refusal) in writes {
            let answer = match write.await.unwrap() {
                Written::Stored { .. } => None,
                Written::Refused(held) => Some(held.map(|record| record.entry)),
            };
            assert_eq!(answer, refusal, "in round {round}");
        }
        let rows = "SELECT count(*) FROM tower_state WHERE expires_at IS DISTINCT FROM written_at + '1 us'";
        let rows = schema.count(rows).await;
        assert_eq!(rows as usize, model.len(), "after round {round}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_group_reads_only_its_rows_whatever_size_it_was_planned_for() {
    for planned_for in [1, 100, 20_000] {
        let read = pages_read_by_a_deletion(planned_for).await;
        assert!(
            (1..40).contains(&read),
            "{read} pages, planned for {planned_for}"
        );
    }
}

/// A deletion that looks first takes each of the function's joins. All the rows are of one group.
async fn pages_read_by_a_deletion(planned_for: u32) -> i64 {
    let schema = Schema::new().await;
    schema.open().await;
    let fill = |rows| {
        format!(
            "INSERT INTO tower_state SELECT 'test', 0, lpad(n::text, 32, '0')::uuid, 1, 1, NULL, now(), now(), NULL, ''
             FROM generate_series(1, {rows}) n ON CONFLICT DO NOTHING"
        )
    };
    let delete = "SELECT count(*) FILTER (WHERE stored) FROM tower_state_write('{test}', '{0}',
        ARRAY[lpad('1', 32, '0')::uuid], '{1}', '{2}', '{1}', '{body}', '{NULL}', '{0}', true, true)";
    for statement in [
        &fill(planned_for),
        "ANALYZE tower_state",
        delete,
        &fill(20_000),
        "BEGIN",
    ] {
        schema.sql(statement).await;
    }
    let read = "SELECT pg_stat_get_xact_blocks_fetched('tower_state'::regclass)
        + pg_stat_get_xact_blocks_fetched('tower_state_pkey'::regclass)";
    let before = schema.count(read).await;
    assert_eq!(schema.count(delete).await, 1);
    schema.count(read).await - before
}
