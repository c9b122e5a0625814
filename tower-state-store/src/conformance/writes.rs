use std::time::Duration;

use futures_util::future::join_all;

use super::{entry, held, key, read, refused, stored};
use crate::{Entry, Key, Store, Version, Written};

pub(super) async fn only_the_first_insert_is_stored(a: &dyn Store, b: &dyn Store) {
    let (key, first) = (key(10, 1), entry(1));
    assert_eq!(held(b, key).await, None);
    let at = stored(a.insert(key, first.clone())).await;
    assert_eq!(refused(b.insert(key, entry(2))).await, Some(first.clone()));

    let record = read(b, key).await.expect("an answered write is not seen");
    assert_eq!((record.key, &record.entry), (key, &first));
    assert_eq!((record.created_at, record.written_at), (at, at));
    assert!(
        record.read_at >= at,
        "a record was read before it was written"
    );

    let space = "conformance-other";
    for other in [
        Key { space, ..key },
        Key { group: 11, ..key },
        Key { id: 2, ..key },
    ] {
        stored(a.insert(other, entry(3))).await;
    }
    assert_eq!(held(b, key).await, Some(first));
}

pub(super) async fn a_swap_needs_the_current_version(a: &dyn Store, b: &dyn Store) {
    let (key, first, second) = (key(12, 1), entry(1).tagged("open"), entry(2));
    assert_eq!(refused(a.swap(key, first.version, entry(0))).await, None);
    assert_eq!(held(a, key).await, None, "a refused swap made a record");

    let created = stored(a.insert(key, first.clone())).await;
    tokio::time::sleep(Duration::from_millis(20)).await;
    let written = stored(b.swap(key, first.version, second.clone())).await;
    assert!(written > created, "the store's clock stands still");
    let stale = a.swap(key, first.version, entry(3));
    assert_eq!(refused(stale).await, Some(second.clone()));

    let record = read(a, key).await.expect("a swap lost the record");
    assert_eq!(record.entry, second);
    assert_eq!((record.created_at, record.written_at), (created, written));
}

pub(super) async fn entries_come_back_whole(a: &dyn Store, b: &dyn Store) {
    let versioned = |version| Entry {
        version: Version(version),
        ..entry(0)
    };
    let entries = [
        entry(""),
        entry(r#"{"b": 1.0, "a": "\u0000 '; -- $1 ?1 é 🦀", "a": 9007199254740993}"#),
        entry("x".repeat(2 << 20)),
        entry(0).tagged(""),
        entry(0).tagged("it's \"é\""),
        entry(0).expires_in(Duration::from_secs(7 * 24 * 60 * 60)),
        Entry::new(u16::MAX, "0".into()),
        versioned(0),
        versioned(u64::MAX),
    ];
    for (id, written) in (0..).zip(entries) {
        let key = key(u64::MAX, u128::MAX - id);
        stored(a.insert(key, written.clone())).await;
        assert_eq!(held(b, key).await.as_ref(), Some(&written));
        stored(b.swap(key, written.version, entry(1))).await;
    }
}

/// A store may refuse a body with a NUL in it, as PostgreSQL does.
pub(super) async fn a_bad_entry_fails_alone(store: &dyn Store) {
    let body = |id| if id == 7 { "a\0b" } else { "{}" };
    let inserts = (0..16).map(|id| store.insert(key(13, id), entry(body(id))));
    for (id, answer) in (0..).zip(join_all(inserts).await) {
        let found = held(store, key(13, id)).await.map(|entry| entry.body);
        match answer {
            Ok(Written::Stored { .. }) => assert_eq!(found.as_deref(), Some(body(id))),
            other => assert!(id == 7 && other.is_err(), "write {id} got {other:?}"),
        }
    }
}
