//! Seeded damage to what the gate reads back.

use std::time::Duration;

use tower_approval::{ApprovalLayer, Approvals, PageToken, RequestId};
use tower_state_store::{MemoryStore, Record, Store};

use crate::{bank::*, queue::first_record};

#[tokio::test(start_paused = true)]
async fn no_damage_to_a_pending_denied_or_used_request_lets_a_call_through() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..300 {
        let (store, bank) = (MemoryStore::new(), Bank::default());
        let approvals = Approvals::new(store.clone());
        let gate = ApprovalLayer::new(approvals.clone(), review).wait(Duration::ZERO);
        let refunds = bank.behind(gate);
        code(&refunds, refund(1)).await;
        let request = the_request(&approvals).await;
        match round % 3 {
            0 => approvals.deny(&request, "reviewer", "no").await.unwrap(),
            1 => drop(approve(&approvals).await),
            _ => {}
        }
        let _ = start(&refunds, refund(1)).await.await.unwrap();

        let Record { key, mut entry, .. } = first_record(&store).await;
        let (head, tail) = entry.body.split_at(random.usize(..entry.body.len()));
        let filler = random.choice(["", "9", "null", "\"", "}", "é"]).unwrap();
        entry.body = [head, filler, tail.get(random.usize(..6)..).unwrap_or("")].concat();
        let _ = store.swap(key, entry.version, entry.clone()).await.unwrap();

        code(&refunds, refund(1)).await;
        let approved = usize::from(round % 3 == 1);
        assert_eq!(bank.books().len(), approved, "{}", entry.body);
    }
}

#[test]
fn ids_and_page_tokens_are_read_only_whole() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let id = format!("{:032x}{:032x}", random.u128(..), random.u128(..));
        let token = format!("{}00-{}", random.u32(1..), &id[16..]);
        assert_eq!(id.parse::<RequestId>().unwrap().to_string(), id);
        assert_eq!(token.parse::<PageToken>().unwrap().to_string(), token);
        let cut = random.usize(..token.len());
        assert!(id[..cut].parse::<RequestId>().is_err());
        assert!(token[..cut].parse::<PageToken>().is_err());
    }
}
