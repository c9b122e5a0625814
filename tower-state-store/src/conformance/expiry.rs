use std::time::Duration;

use futures_util::future::join_all;

use super::{SPACE, entry, held, key, listing::list, read, refused, stored};
use crate::{Filter, Store};

const BRIEF: Duration = Duration::from_millis(50);

pub(super) async fn a_zero_ttl_deletes(a: &dyn Store, b: &dyn Store) {
    let (key, first) = (key(20, 1), entry(1));
    let deletion = || entry("").expires_in(Duration::ZERO);
    stored(a.insert(key, deletion())).await;
    stored(a.insert(key, first.clone())).await;
    assert!(refused(a.insert(key, deletion())).await.is_some());
    assert!(
        refused(a.swap(key, entry(0).version, deletion()))
            .await
            .is_some()
    );
    stored(a.swap(key, first.version, deletion())).await;
    assert_eq!(held(b, key).await, None);
    assert_eq!(refused(b.swap(key, first.version, entry(2))).await, None);
    stored(b.insert(key, entry(3))).await;
}

pub(super) async fn an_expired_record_is_absent(a: &dyn Store, b: &dyn Store) {
    let brief = entry(1).tagged("brief").expires_in(BRIEF);
    let inserts = (0..10).map(|id| stored(a.insert(key(21, id), brief.clone())));
    let created = join_all(inserts).await[0];

    // Each write sets the life anew, whether longer or shorter.
    let (second, hour) = (Duration::from_secs(1), Duration::from_secs(3600));
    let lives = [
        (None, Some(BRIEF)),
        (Some(hour), None),
        (None, Some(Duration::MAX)),
        (Some(second), Some(hour)),
    ];
    let mut live = Vec::new();
    for (id, (before, after)) in (0..).zip(lives) {
        let (key, first) = (key(22, id), entry(1).expires_in(before));
        stored(a.insert(key, first.clone())).await;
        let swap = a.swap(key, first.version, entry(2).expires_in(after));
        // On a slow machine the one-second record may be gone before it is renewed.
        let was_swapped = matches!(swap.await, Ok(crate::Written::Stored { .. }));
        assert!(was_swapped || before == Some(second), "a swap failed");
        live.extend((was_swapped && after != Some(BRIEF)).then_some(key));
    }
    tokio::time::sleep(second + BRIEF).await;

    assert_eq!(held(b, key(21, 0)).await, None);
    assert_eq!(list(b, SPACE, Filter::Group(21), 10).await, []);
    assert_eq!(list(b, SPACE, Filter::Tag("brief".into()), 10).await, []);
    assert_eq!(
        refused(b.swap(key(21, 1), brief.version, entry(2))).await,
        None
    );
    stored(b.insert(key(21, 0), entry(2))).await;

    // A store that sweeps by itself may have freed some already.
    let expire = async |limit| a.expire(limit).await.expect("`expire` failed");
    assert_eq!(expire(0).await, 0);
    assert!(expire(3).await <= 3, "`expire` passed its limit");
    expire(usize::MAX).await;
    assert_eq!(expire(usize::MAX).await, 0, "`expire` left expired records");

    assert_eq!(list(b, SPACE, Filter::Group(22), 10).await, live);
    let reborn = read(a, key(21, 0)).await.expect("a live record was freed");
    assert!(
        reborn.created_at > created,
        "a new record has the old one's age"
    );
}
