//! `MemoryStore`'s indexes against a plain map, over seeded random histories.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::{Instant, advance};
use tower_state_store::{Entry, Filter, Key, MemoryStore, Query, Store, Version, Written};

const CAPACITY: usize = 300;

#[tokio::test(start_paused = true)]
async fn the_memory_store_agrees_with_a_plain_map() {
    let mut random = fastrand::Rng::with_seed(1);
    let store = MemoryStore::with_capacity(CAPACITY);
    let mut model: BTreeMap<Key, (Entry, Option<Instant>)> = BTreeMap::new();
    for step in 0..10_000 {
        advance(Duration::from_secs(random.u64(0..2))).await;
        let now = Instant::now();
        model.retain(|_, (_, end)| end.is_none_or(|end| end > now));

        let space = ["a", "b"][random.usize(0..2)];
        let (group, id) = (random.u64(0..3), random.u128(0..80));
        let key = Key { space, group, id };
        let filter = random.choice([
            Filter::All,
            Filter::Group(group),
            Filter::Tag("open".into()),
        ]);
        check_listing(&store, &model, space, filter.unwrap()).await;

        let ttl = [None, Some(0), Some(5), Some(900)][random.usize(0..4)];
        let mut entry = Entry::new(1, step.to_string()).expires_in(ttl.map(Duration::from_secs));
        entry.tag = random.bool().then_some("open".into());
        let held = model.get(&key).map(|(entry, _)| entry.clone());
        let current = held.as_ref().map(|entry| entry.version);
        let expected = [None, current, Some(Version(0))][random.usize(0..3)];
        let answer = match expected {
            None => store.insert(key, entry.clone()).await,
            Some(version) => store.swap(key, version, entry.clone()).await,
        };
        match answer {
            Ok(Written::Stored { .. }) => {
                assert_eq!(expected, current);
                let end = entry.ttl.map(|ttl| now + ttl);
                model.insert(key, (entry, end));
            }
            Ok(Written::Refused(record)) => {
                assert_ne!(expected, current);
                assert_eq!(record.map(|record| record.entry), held);
            }
            Err(_) => assert_eq!((model.len(), held), (CAPACITY, None)),
        }
    }
}

async fn check_listing(
    store: &MemoryStore,
    model: &BTreeMap<Key, (Entry, Option<Instant>)>,
    space: &'static str,
    filter: Filter,
) {
    let matches = model.iter().filter(|(key, (entry, _))| match filter {
        _ if key.space != space => false,
        Filter::All => true,
        Filter::Group(group) => key.group == group,
        _ => entry.tag.is_some(),
    });
    let expected: Vec<Key> = matches.map(|(&key, _)| key).collect();
    let (after, limit) = (None, usize::MAX);
    let query = Query {
        space,
        filter,
        after,
        limit,
    };
    let records = store.list(query).await.unwrap();
    let mut found: Vec<Key> = records.iter().map(|record| record.key).collect();
    found.sort();
    assert_eq!(found, expected);
}
