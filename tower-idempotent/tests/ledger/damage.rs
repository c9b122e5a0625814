//! Seeded damage to what the ledger reads back.

use tokio::time::sleep;
use tower_idempotent::{Ledger, PageToken};
use tower_state_store::{Key, MemoryStore, Store};

use crate::payments::*;

#[tokio::test(start_paused = true)]
async fn however_a_record_is_damaged_its_action_is_not_sent_again() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let store = MemoryStore::new();
        let ledger = Ledger::new(store.clone());
        let payments = Payments::default().with(random.bool().then_some(Fault::LoseReply));
        let stack = payments.behind(layer(&ledger));
        let _ = call(&stack, refund(7, 10)).await;

        let id = ledger.id_of(intent(&refund(7, 10))).unwrap();
        let key = Key::parse("ledger", &id).unwrap();
        let mut entry = store.get(key).await.unwrap().unwrap().entry;
        let at = random.usize(..entry.body.len());
        let end = entry.body.len().min(at + random.usize(..6));
        let filler = random.choice(["", "9", "9999999999", "null", "\"", "}", "é"]);
        entry.body.replace_range(at..end, filler.unwrap());
        let _ = store.swap(key, entry.version, entry.clone()).await.unwrap();

        for _ in 0..2 {
            let _ = call(&stack, refund(7, 10)).await;
            sleep(secs(600)).await;
        }
        assert_eq!(payments.requests().len(), 1, "{}", entry.body);
    }
}

#[test]
fn a_page_token_is_read_only_whole() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let (nanos, group, id) = (
            u64::from(random.u32(..)) * 100,
            random.u64(..),
            random.u128(..),
        );
        let text = format!("{nanos}-{group:016x}{id:032x}");
        assert_eq!(text.parse::<PageToken>().unwrap().to_string(), text);
        let cut = &text[..random.usize(..text.len())];
        assert!(cut.parse::<PageToken>().is_err(), "{cut}");
    }
}
