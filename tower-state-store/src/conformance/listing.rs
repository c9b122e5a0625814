use std::time::Duration;

use futures_util::future::join_all;

use super::{SPACE, entry, key, stored};
use crate::{Cursor, Filter, Key, Query, Store};

pub(super) async fn pages_follow_the_filter(a: &dyn Store, b: &dyn Store) {
    let space = "conformance-listing";
    let groups = [0, 1, 1 << 63, u64::MAX];
    let mut tagged = Vec::new();
    let mut all = Vec::new();
    // The ids are out of order, and those of one round may share a creation time.
    for id in [5, u128::MAX, 0, 1 << 64, 1 << 127, 16] {
        let keys = groups.map(|group| Key { space, group, id });
        let tag = if id == 0 { "other" } else { "open" };
        let times = join_all(keys.map(|key| stored(a.insert(key, entry(0).tagged(tag))))).await;
        tagged.extend(times.into_iter().zip(keys).filter(|_| tag == "open"));
        all.extend(keys);
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    stored(a.insert(key(1, 5), entry("another space").tagged("open"))).await;
    all.sort();
    tagged.sort();

    let oldest: Vec<Key> = tagged.into_iter().map(|(_, key)| key).collect();
    let newest = oldest.iter().rev().copied().collect();
    let of = |group| {
        all.iter()
            .filter(|key| key.group == group)
            .copied()
            .collect()
    };
    let mut cases = Vec::from(groups.map(|group| (Filter::Group(group), of(group))));
    cases.extend([
        (Filter::Group(2), Vec::new()),
        (Filter::Tag("ope".into()), Vec::new()),
        (Filter::Tag("open".into()), oldest),
        (Filter::TagNewestFirst("open".into()), newest),
        (Filter::All, all),
    ]);
    for (filter, expected) in cases {
        for limit in [1, 5, usize::MAX] {
            let found = list(b, space, filter.clone(), limit).await;
            assert_eq!(found, expected, "{filter:?} in pages of {limit}");
        }
        assert_eq!(page(b, space, filter, None, 0).await, []);
    }
}

pub(super) async fn a_listing_follows_changes(store: &dyn Store) {
    let (first, tag) = (entry(0).tagged("waiting"), Filter::Tag("waiting".into()));
    let keys = [0, 1, 2, 3].map(|id| key(30, id));
    for key in keys {
        stored(store.insert(key, first.clone())).await;
    }
    let cursor = page(store, SPACE, tag.clone(), None, 1).await.pop();
    let changes = [
        entry(1).expires_in(Duration::ZERO),
        entry(1).tagged("waiting"),
        entry(1).tagged("taken"),
    ];
    for (key, change) in keys.into_iter().zip(changes) {
        stored(store.swap(key, first.version, change)).await;
    }
    let rest = page(store, SPACE, tag, cursor, 10).await;
    let rest: Vec<Key> = rest.iter().map(|cursor| cursor.key).collect();
    assert_eq!(
        rest,
        [keys[1], keys[3]],
        "after a cursor whose record is gone"
    );
    assert_eq!(
        list(store, SPACE, Filter::Tag("taken".into()), 10).await,
        [keys[2]]
    );
    assert_eq!(list(store, SPACE, Filter::Group(30), 10).await, keys[1..]);
}

/// Every page's keys.
pub(super) async fn list(
    store: &dyn Store,
    space: &'static str,
    filter: Filter,
    limit: usize,
) -> Vec<Key> {
    let mut found: Vec<Cursor> = Vec::new();
    loop {
        let page = page(store, space, filter.clone(), found.last().copied(), limit).await;
        let is_new = page.iter().all(|cursor| !found.contains(cursor));
        assert!(is_new, "{filter:?} listed a record twice");
        found.extend(&page);
        if page.len() < limit {
            return found.iter().map(|cursor| cursor.key).collect();
        }
    }
}

async fn page(
    store: &dyn Store,
    space: &'static str,
    filter: Filter,
    after: Option<Cursor>,
    limit: usize,
) -> Vec<Cursor> {
    let query = Query {
        space,
        filter,
        after,
        limit,
    };
    let records = store.list(query).await.expect("a listing failed");
    assert!(records.len() <= limit, "a page passed its limit");
    records.iter().map(Cursor::from).collect()
}
