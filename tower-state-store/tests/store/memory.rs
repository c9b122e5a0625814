use std::time::{Duration, SystemTime};

use tokio::time::advance;
use tower_state_store::{
    Cursor, Filter, Key, MemoryStore, Query, Store, StoreError, Written, conformance,
};

use crate::records::{body, entry, key, put, put_all};

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test(start_paused = true)]
async fn conforms() {
    let store = MemoryStore::new();
    conformance::check(&store, &store.clone()).await;
}

#[tokio::test]
async fn a_full_store_refuses_inserts_but_keeps_and_swaps_its_records() {
    let store = MemoryStore::with_capacity(1);
    let first = entry("running");
    let _ = store.insert(key(0), first.clone()).await.unwrap();
    assert!(matches!(put(&store, 1, "").await, Err(StoreError::Full)));

    let duplicate = store.insert(key(0), entry("")).await.unwrap();
    assert!(matches!(duplicate, Written::Refused(Some(_))));
    let _ = store
        .swap(key(0), first.version, entry("done"))
        .await
        .unwrap();
    assert_eq!(body(&store, 0).await.unwrap(), "done");
}

#[tokio::test(start_paused = true)]
async fn a_full_store_finds_its_one_expired_record() {
    let store = MemoryStore::with_capacity(10_000);
    let ttl = |id| (id == 4321).then_some(MINUTE);
    put_all(&store, (0..10_000).map(|id| entry("").expires_in(ttl(id)))).await;
    assert!(put(&store, 10_000, "").await.is_err());
    advance(MINUTE).await;
    put(&store, 10_000, "").await.unwrap();
    assert!(put(&store, 10_001, "").await.is_err());
}

#[tokio::test(start_paused = true)]
async fn bodies_are_bounded_in_bytes_until_they_expire() {
    let store = MemoryStore::with_limits(10_000, 1 << 20);
    let large = || (0..1000).map(|_| entry(&"x".repeat(8 << 10)).expires_in(MINUTE));
    for _ in 0..2 {
        let answers = put_all(&store, large()).await;
        let stored = answers.iter().filter(|answer| answer.is_ok()).count();
        assert!((120..=128).contains(&stored), "{stored} were stored");
        advance(MINUTE).await;
    }
}

#[tokio::test(start_paused = true)]
async fn inserts_free_expired_records_long_before_the_store_is_full() {
    let store = MemoryStore::new();
    for id in 0..50_000 {
        let _ = store
            .insert(key(id), entry("").expires_in(MINUTE))
            .await
            .unwrap();
        if id % 1000 == 999 {
            advance(MINUTE).await;
        }
    }
    let left = store.expire(usize::MAX).await.unwrap();
    assert!((1..5000).contains(&left), "{left} were left");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn racing_threads_store_each_key_once_and_stay_within_capacity() {
    let store = MemoryStore::with_capacity(5000);
    let racers = [(); 4].map(|()| {
        let store = store.clone();
        tokio::spawn(async move { put_all(&store, (0..6000).map(|_| entry(""))).await })
    });
    let mut stored = 0;
    for racer in racers {
        let answers = racer.await.unwrap().into_iter().flatten();
        stored += answers
            .filter(|answer| matches!(answer, Written::Stored { .. }))
            .count();
    }
    assert_eq!(stored, 5000);
}

#[tokio::test]
async fn a_cursor_may_lie_before_or_after_every_record() {
    let store = MemoryStore::new();
    put_all(&store, (0..3).map(|_| entry("").tagged("open"))).await;
    let cursor = |created_at, group| Cursor {
        created_at,
        key: Key { group, ..key(0) },
    };
    let before = cursor(SystemTime::UNIX_EPOCH - MINUTE, 0);
    let after = cursor(SystemTime::now() + 1_000_000_000 * MINUTE, u64::MAX);
    for (filter, counts) in [
        (Filter::All, [3, 0]),
        (Filter::Group(1), [3, 0]),
        (Filter::Tag("open".into()), [3, 0]),
        (Filter::TagNewestFirst("open".into()), [0, 3]),
    ] {
        for (cursor, count) in [before, after].into_iter().zip(counts) {
            let query = Query {
                space: "test",
                filter: filter.clone(),
                after: Some(cursor),
                limit: 10,
            };
            assert_eq!(store.list(query).await.unwrap().len(), count, "{filter:?}");
        }
    }
}
