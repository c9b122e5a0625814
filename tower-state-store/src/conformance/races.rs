use std::time::Duration;

use futures_util::future::{join, join_all};

use super::{entry, held, key, refused, stored};
use crate::{Store, Written};

pub(super) async fn one_insert_wins(a: &dyn Store, b: &dyn Store) {
    for key in (0..10).map(|id| key(40, id)) {
        let racers = [a, b].into_iter().cycle().take(16);
        let answers = join_all(racers.map(|store| store.insert(key, entry(0)))).await;
        let winner = held(a, key).await;
        let mut winners = 0;
        for answer in answers {
            match answer.expect("a racing insert failed") {
                Written::Stored { .. } => winners += 1,
                Written::Refused(held) => assert_eq!(held.map(|record| record.entry), winner),
            }
        }
        assert_eq!(winners, 1, "racing inserts of one key");
    }
}

pub(super) async fn no_update_is_lost(a: &dyn Store, b: &dyn Store) {
    let key = key(41, 0);
    stored(a.insert(key, entry(0))).await;
    let add_five = async |store: &dyn Store| {
        let mut added = 0;
        let mut seen = held(store, key).await.expect("the counter is gone");
        while added < 5 {
            let next = entry(seen.body.parse::<u32>().expect("a count") + 1);
            let answer = store.swap(key, seen.version, next.clone()).await;
            match answer.expect("a racing swap failed") {
                Written::Stored { .. } => (added, seen) = (added + 1, next),
                Written::Refused(held) => {
                    let held = held.expect("the counter is gone").entry;
                    assert_ne!(held.version, seen.version, "a current version was refused");
                    seen = held;
                }
            }
        }
    };
    join_all([a, b, a, b, a, b].map(add_five)).await;
    assert_eq!(
        held(b, key).await.map(|entry| entry.body),
        Some("30".into())
    );
}

/// Each handle swaps the keys that the other inserts, in the opposite order.
pub(super) async fn crossing_writes_all_finish(a: &dyn Store, b: &dyn Store) {
    for group in 50..55 {
        let first = entry(0);
        join_all((0..64).map(|id| stored(a.insert(key(group, id), first.clone())))).await;
        let write = async |store: &dyn Store, id, swaps: bool| {
            if swaps {
                stored(store.swap(key(group, id), first.version, entry(1))).await;
            } else {
                assert!(
                    refused(store.insert(key(group, id), entry(2)))
                        .await
                        .is_some()
                );
            }
        };
        let up = (0..64).map(|id| write(a, id, id % 2 == 0));
        let down = (0..64).rev().map(|id| write(b, id, id % 2 == 1));
        join(join_all(up), join_all(down)).await;
    }
}

/// One burst holds writes that succeed and writes that do not, of every kind.
pub(super) async fn each_write_of_a_burst_gets_its_own_answer(store: &dyn Store) {
    let (first, ids) = (entry("first"), 0..70);
    let present = ids.clone().filter(|id| id % 7 < 4);
    join_all(present.map(|id| stored(store.insert(key(60, id), first.clone())))).await;
    let write = async |id: u128| {
        let (key, new) = (key(60, id), entry(id).tagged(format!("tag {id}")));
        let (old, deletion) = (Some(first.clone()), entry("").expires_in(Duration::ZERO));
        let (write, is_stored, after) = match id % 7 {
            0 => (store.swap(key, first.version, new.clone()), true, Some(new)),
            1 => (store.swap(key, new.version, new), false, old),
            2 => (store.insert(key, new), false, old),
            3 => (store.swap(key, first.version, deletion), true, None),
            4 => (store.swap(key, first.version, new), false, None),
            _ => (store.insert(key, new.clone()), true, Some(new)),
        };
        if is_stored {
            stored(write).await;
        } else {
            assert_eq!(refused(write).await, after, "the answer to write {id}");
        }
        assert_eq!(held(store, key).await, after, "after write {id}");
    };
    join_all(ids.map(write)).await;
}
