//! Owners that freeze. To everyone else, that is a crash until they wake.

use std::{
    sync::{Arc, Barrier},
    thread,
};

use http::Response;
use tokio::{sync::mpsc, time::Instant};
use tower_idempotent::http::Completion;

use super::{Shop, insist, record};
use crate::servers::{SECOND, is_replay, request, send};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    BeforeTheRecord,
    BeforeTheCommit,
    AfterTheCommit,
}

/// Starts a request on a server whose one thread stops at `moment`, with its connections open.
/// Gives what wakes it and waits for its response.
async fn freeze(shop: &Shop, moment: Moment) -> impl FnOnce() -> Response<String> + use<> {
    let (tell, mut frozen) = mpsc::unbounded_channel();
    let wake = Arc::new(Barrier::new(2));
    let (shop, own, woken) = (shop.clone(), shop.clone(), wake.clone());
    let pass = move |now| {
        if now == moment {
            tell.send(()).unwrap();
            woken.wait();
        }
    };
    let handler = async move |completion: Completion| {
        let (client, id) = own.begin().await;
        pass(Moment::BeforeTheRecord);
        // It pays no heed to failures.
        let _ = record(&completion, &client, id).await;
        pass(Moment::BeforeTheCommit);
        let _ = client.batch_execute("COMMIT").await;
        pass(Moment::AfterTheCommit);
        super::created(id)
    };
    let server = thread::spawn(move || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().unwrap();
        runtime.block_on(async { send(&shop.app(handler).await, request()).await })
    });
    frozen.recv().await.unwrap();
    move || {
        wake.wait();
        server.join().unwrap()
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_repeat_soon_ends_what_a_frozen_owner_began_and_that_one_cannot_commit() {
    for (moment, order) in [
        (Moment::BeforeTheRecord, "order 2"),
        (Moment::BeforeTheCommit, "order 2"),
        (Moment::AfterTheCommit, "order 1"),
    ] {
        let shop = Shop::new().await;
        let app = shop.sound_app().await;
        let wake = freeze(&shop, moment).await;
        let began = Instant::now();
        let repeat = insist(&app).await;
        assert!(began.elapsed() < SECOND * 15, "it waited for a lease");
        assert_eq!(repeat.body(), order, "{moment:?}");
        assert_eq!(is_replay(&repeat), moment == Moment::AfterTheCommit);

        assert_eq!(wake().body(), order, "{moment:?}");
        assert_eq!(shop.orders().await, [order], "{moment:?}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_silent_owner_leaves_no_doubt_and_may_still_commit_if_no_repeat_came() {
    let shop = Shop::new().await;
    let wake = freeze(&shop, Moment::BeforeTheRecord).await;
    tokio::time::sleep(SECOND * 4).await;
    assert!(shop.orders().await.is_empty());
    let open = "SELECT FROM tower_state WHERE tag IS NOT NULL OR expires_at IS NULL";
    assert!(
        shop.connect()
            .await
            .query(open, &[])
            .await
            .unwrap()
            .is_empty()
    );

    assert_eq!(wake().status(), 201);
    assert_eq!(shop.orders().await, ["order 1"]);
}
