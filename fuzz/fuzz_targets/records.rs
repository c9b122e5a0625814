//! Stored ledger, approval and saga records. However one is damaged, no effect follows from it.

#![no_main]

use std::{
    future::{pending, ready},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use fuzz::{block_on, splice};
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};
use tower_approval::{Action, ApprovalLayer, Approvals, Risk};
use tower_classify::Failure;
use tower_idempotent::{IdempotentLayer, Intent, Ledger};
use tower_saga::{OnFailure, Sagas, StepLayer, Workflow};
use tower_state_store::{Filter, MemoryStore, Query, Store};

const WORDS: &str = r#"null|true|{}|[]|""|é|18446744073709551615|9999|,"began_ms":|,"keep_ms":|,"reopening":|,"watches":|,"edited_to":{"id":|,"request":|,"status_check":"#;
const SPACES: [&str; 6] = [
    "ledger",
    "approval",
    "approval-subject",
    "saga",
    "saga_step",
    "saga_checkpoint",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = block_on(check(&mut Unstructured::new(bytes)));
});

async fn check(input: &mut Unstructured<'_>) -> Result<()> {
    let (store, effects) = (MemoryStore::new(), Arc::new(AtomicU32::new(0)));
    let (kind, reply_is_lost) = (input.int_in_range(0..=2)?, input.arbitrary::<bool>()?);
    let count = effects.clone();
    let pay = service_fn(move |cents: u64| {
        count.fetch_add(1, Relaxed);
        ready(match reply_is_lost {
            true => Err(Failure::ambiguous("reset")),
            false => Ok(cents),
        })
    });
    let (ledger, approvals) = (Ledger::new(store.clone()), Approvals::new(store.clone()));
    let sagas = Sagas::new(ledger.clone());
    let call = async || match kind {
        0 => {
            let intent = |it: &u64| Intent::new("pay").in_run("run").identity(it);
            let layer = IdempotentLayer::new(ledger.clone(), intent);
            let _ = layer.layer(pay.clone()).oneshot(7).await;
            let _ = ledger.in_run("run", None, 9).await;
        }
        1 => {
            let action = |it: &u64| Action::new("pay", Risk::Review).in_run("run").arguments(it);
            let layer = ApprovalLayer::new(approvals.clone(), action).wait(Duration::ZERO);
            let _ = layer.layer(pay.clone()).oneshot(7).await;
            let _ = approvals.pending().await;
        }
        _ => {
            let step = StepLayer::new(&sagas, "pay", |it: &u64, intent| {
                intent.in_run("run").identity(it)
            });
            let step = step.layer(pay.clone());
            let workflow = Workflow::new(&sagas, OnFailure::Resume).step_without_undo(&step);
            let run = workflow.run("run", async |saga| {
                saga.checkpoint("plan", async { Ok(()) }).await?;
                step.clone().oneshot(7).await?;
                pending::<std::result::Result<(), Failure>>().await
            });
            let _ = timeout(Duration::from_secs(1), run).await;
            let _ = sagas.report("run").await;
        }
    };

    call().await;
    for request in approvals.pending().await.unwrap() {
        match input.int_in_range(0..=2)? {
            0 => continue,
            1 => approvals.deny(&request, "reviewer", "no").await.unwrap(),
            _ => approvals.approve(&request, "reviewer").await.unwrap(),
        }
        call().await;
    }
    let before = effects.load(Relaxed);
    sleep(Duration::from_secs(input.arbitrary::<u8>()?.into())).await;
    damage(input, &store).await?;
    call().await;
    sleep(Duration::from_secs(600)).await;
    call().await;
    assert_eq!(effects.load(Relaxed), before);
    Ok(())
}

async fn damage(input: &mut Unstructured<'_>, store: &MemoryStore) -> Result<()> {
    let mut records = Vec::new();
    for space in SPACES {
        let query = Query {
            space,
            filter: Filter::All,
            after: None,
            limit: 9,
        };
        records.extend(store.list(query).await.unwrap());
    }
    let record = input.choose(&records)?;
    let mut entry = record.entry.clone();
    entry.body = splice(input, &entry.body, WORDS)?;
    // A sound record that permits a call is a forgery, which no reader can tell.
    let permits = |state| entry.body.contains(state);
    if [r#":"not_done""#, r#":"undone""#, r#""status":"approved""#]
        .into_iter()
        .any(permits)
    {
        return Err(libfuzzer_sys::arbitrary::Error::IncorrectFormat);
    }
    let _ = store.swap(record.key, entry.version, entry).await.unwrap();
    Ok(())
}
