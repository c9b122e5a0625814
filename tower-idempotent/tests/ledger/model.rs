//! Seeded histories of one action, against a simple model and against the downstream's books.

use futures_util::future::join_all;
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use tokio::time::sleep;
use tower_classify::{Class, Code};
use tower_idempotent::{Ledger, Recovery, Settlement};

use crate::{
    faulty_store::{FaultyStore, Write},
    payments::*,
};

#[derive(Clone, Copy, Debug)]
enum Event {
    Call(u64, Option<Fault>),
    Crash(u64),
    Pass(u64),
    Settle(bool),
    Undo,
}

/// The action, with its amount and the seconds since it came to this state.
#[derive(Clone, Copy, Debug)]
enum Model {
    Open,
    InDoubt(u64, u64),
    Done(u64, u64, Result<(), Code>),
    Undone(u64),
}

impl Model {
    fn call(&mut self, cents: u64, fault: Option<Fault>) -> (bool, Result<(), Code>) {
        let answer = match *self {
            Self::Open => {
                let answer;
                (*self, answer) = match fault {
                    None => (Self::Done(cents, 0, Ok(())), Ok(())),
                    Some(Fault::Refuse(code)) => (Self::Open, Err(code)),
                    Some(_) => (Self::InDoubt(cents, 0), Err(Code::Failed)),
                };
                return (true, answer);
            }
            Self::Undone(_) => Err(Code::Conflict),
            Self::InDoubt(first, _) | Self::Done(first, ..) if first != cents => {
                Err(Code::Conflict)
            }
            Self::InDoubt(_, ..300) => Err(Code::InProgress),
            Self::InDoubt(..) => Err(Code::OutcomeUnknown),
            Self::Done(.., answer) => answer,
        };
        (false, answer)
    }

    fn pass(&mut self, seconds: u64) {
        if let Self::InDoubt(_, age) | Self::Done(_, age, _) | Self::Undone(age) = self {
            *age += seconds;
            if *age >= DAY.as_secs() * 7 && !matches!(self, Self::InDoubt(..)) {
                *self = Self::Open;
            }
        }
    }
}

const FAULTS: &[Fault] = &[
    Fault::Refuse(Code::RateLimited),
    Fault::Refuse(Code::Rejected),
    Fault::LoseRequest,
    Fault::LoseReply,
];

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        5 => (1..3u64, proptest::option::of(select(FAULTS))).prop_map(|(cents, fault)| Event::Call(cents, fault)),
        1 => (1..3u64).prop_map(Event::Crash),
        3 => select(&[1, 299, 300, 6 * 86_400, 86_400]).prop_map(Event::Pass),
        2 => any::<bool>().prop_map(Event::Settle),
        1 => Just(Event::Undo),
    ]
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn follow_the_model(events: Vec<Event>) {
    let (ledger, payments, mut model) = (ledger(), Payments::default(), Model::Open);
    let stack = payments.behind(layer(&ledger));
    for event in events {
        let record = ledger.status(intent(&refund(7, 0))).await.unwrap();
        match (event, model) {
            (Event::Call(cents, fault), _) => {
                let before = payments.clone().with(fault).requests().len();
                let answer = call(&stack, refund(7, cents)).await;
                let sent = payments.requests().len() > before;
                let answer = answer.map(drop).map_err(|failure| failure.code());
                assert_eq!((sent, answer), model.call(cents, fault));
            }
            (Event::Crash(cents), Model::Open) => {
                payments.clone().with([Fault::Hang]);
                crash(&stack, refund(7, cents)).await;
                sleep(secs(30)).await;
                model = Model::InDoubt(cents, 0);
            }
            (Event::Pass(seconds), _) => {
                sleep(secs(seconds)).await;
                model.pass(seconds);
            }
            (Event::Settle(happened), Model::InDoubt(cents, _)) => {
                let settlement;
                (settlement, model) = match happened {
                    true => (
                        Settlement::Happened(None),
                        Model::Done(cents, 0, Err(Code::ResultUnavailable)),
                    ),
                    false => (Settlement::DidNotHappen, Model::Open),
                };
                ledger
                    .settle(&record.unwrap(), settlement, "operator")
                    .await
                    .unwrap();
            }
            (Event::Undo, Model::Done(..)) => {
                ledger.mark_undone(&record.unwrap()).await.unwrap();
                model = Model::Undone(0);
            }
            _ => assert_eq!(record.is_none(), matches!(model, Model::Open)),
        }
        let in_doubt = usize::from(matches!(model, Model::InDoubt(..)));
        assert_eq!(ledger.count_in_doubt().await.unwrap(), in_doubt);
    }
}

/// Callers start and are dropped at the given times, in half seconds.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn race(resends: bool, faults: Vec<Fault>, writes: Vec<Write>, callers: Vec<(u32, u32)>) {
    let payments = if resends {
        Payments::honouring_keys()
    } else {
        Payments::default()
    }
    .with(faults);
    let recovery = if resends {
        Recovery::new().resend()
    } else {
        payments.status_check()
    };
    let store = FaultyStore::default().with(writes);
    let stack = payments
        .behind(layer(&Ledger::new(store.clone())).recover(recovery.settling_time(secs(2))));

    join_all(callers.into_iter().map(async |(start, limit)| {
        sleep(secs(1) * start / 2).await;
        let request = Refund {
            note: start.to_string(),
            ..refund(7, 10)
        };
        match tokio::time::timeout(secs(1) * limit / 2, call(&stack, request)).await {
            Ok(Ok(receipt)) => assert_eq!((receipt.number, payments.effects().len()), (1, 1)),
            Ok(Err(failure)) if failure.class() == Class::Fatal => {
                assert!(payments.effects().is_empty())
            }
            _ => {}
        }
    }))
    .await;

    let (payments, _) = (payments.with([]), store.with([]));
    sleep(secs(60)).await;
    call(&stack, refund(7, 10)).await.unwrap();
    assert_eq!(payments.effects().len(), 1);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_ledger_follows_the_model(events in vec(event(), 1..40)) {
        follow_the_model(events);
    }

    #[test]
    fn racing_callers_make_exactly_one_effect(
        resends: bool,
        faults in vec(prop_oneof![3 => select(FAULTS), 1 => Just(Fault::Hang), 1 => Just(Fault::CommitAfter(secs(12)))], 0..8),
        writes in vec(select(&[Write::Works, Write::Works, Write::Works, Write::Fails, Write::CommitsButFails, Write::CommitsButHangs]), 0..20),
        callers in vec((0..20u32, 1..90u32), 1..6),
    ) {
        race(resends, faults, writes, callers);
    }
}
