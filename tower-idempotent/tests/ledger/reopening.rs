//! Book, cancel, book again.

use tokio::time::sleep;
use tower_idempotent::{Intent, Ledger, Settlement};
use tower_state_store::MemoryStore;

use crate::payments::*;

struct Airline {
    ledger: Ledger,
    bookings: Payments,
    cancellations: Payments,
    book: Stack,
    cancel: Stack,
}

impl Airline {
    /// Bookings and cancellations share only the store, as two processes would.
    fn new(book: fn(&Refund) -> Intent, cancel: fn(&Refund) -> Intent) -> Self {
        let store = MemoryStore::new();
        let ledger = || Ledger::new(store.clone()).reopened_by("refund", "cancel");
        let (bookings, cancellations) = (Payments::default(), Payments::default());
        Self {
            ledger: Ledger::new(store.clone()),
            book: bookings.behind(layer_by(&ledger(), book)),
            cancel: cancellations.behind(layer_by(&ledger(), cancel)),
            bookings,
            cancellations,
        }
    }

    async fn books_anew(&self, order: u64) -> bool {
        let before = self.bookings.effects().len();
        let _ = call(&self.book, refund(order, 10)).await;
        self.bookings.effects().len() > before
    }
}

fn cancellation(request: &Refund) -> Intent {
    Intent::new("cancel")
        .in_run(&request.run)
        .identity(&request.cents)
}

#[tokio::test(start_paused = true)]
async fn each_cancellation_allows_one_more_booking() {
    let airline = Airline::new(intent, cancellation);
    assert!(airline.books_anew(7).await);
    for number in 0..3 {
        call(&airline.cancel, refund(7, number)).await.unwrap();
        assert!(airline.books_anew(7).await);
        assert!(
            call(&airline.cancel, refund(7, number))
                .await
                .unwrap()
                .replayed
        );
        assert!(!airline.books_anew(7).await);
    }
}

#[tokio::test(start_paused = true)]
async fn another_runs_cancellation_reopens_only_a_once_ever_booking() {
    let forever: fn(&Refund) -> Intent = |request| intent(request).forever();
    for (book, reopened) in [(forever, true), (intent, false)] {
        let airline = Airline::new(book, cancellation);
        assert!(airline.books_anew(7).await);
        sleep(DAY * if reopened { 400 } else { 1 }).await;
        call(
            &airline.cancel,
            Refund {
                run: "other".into(),
                ..refund(7, 1)
            },
        )
        .await
        .unwrap();
        assert_eq!(airline.books_anew(7).await, reopened);
    }
}

#[tokio::test(start_paused = true)]
async fn a_subject_narrows_what_is_reopened() {
    let airline = Airline::new(
        |request| intent(request).subject(&request.order),
        |request| cancellation(request).subject(&request.order),
    );
    assert!(airline.books_anew(7).await && airline.books_anew(8).await);
    call(&airline.cancel, refund(7, 1)).await.unwrap();
    assert!(airline.books_anew(7).await && !airline.books_anew(8).await);
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_in_doubt_reopens_once_it_is_settled() {
    let airline = Airline::new(intent, cancellation);
    assert!(airline.books_anew(7).await);
    airline.cancellations.clone().with([Fault::LoseReply]);
    call(&airline.cancel, refund(7, 1)).await.unwrap_err();
    assert!(!airline.books_anew(7).await);

    let record = airline
        .ledger
        .in_doubt(None, 1)
        .await
        .unwrap()
        .records
        .remove(0);
    airline
        .ledger
        .settle(&record, Settlement::Happened(None), "operator")
        .await
        .unwrap();
    assert!(airline.books_anew(7).await);
}

#[tokio::test(start_paused = true)]
async fn a_booking_that_was_claimed_first_is_reopened_once_it_is_known_to_be_done() {
    for (fault, is_done) in [
        (Fault::CommitAfter(secs(1)), true),
        (Fault::LoseReply, false),
    ] {
        let airline = Airline::new(intent, cancellation);
        assert!(airline.books_anew(6).await);
        airline.bookings.clone().with([fault]);
        let booking = start(&airline.book, refund(7, 10)).await;
        call(&airline.cancel, refund(6, 1)).await.unwrap();
        assert_eq!(booking.await.unwrap().is_ok(), is_done);
        assert_eq!(airline.books_anew(7).await, is_done);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_outside_the_ledger_can_reopen() {
    let airline = Airline::new(intent, cancellation);
    assert!(airline.books_anew(7).await);
    let ledger = airline.ledger.clone().reopened_by("refund", "cancel");
    ledger
        .reopen_after(&Intent::new("cancel").in_run("run").caller("other"))
        .await
        .unwrap();
    assert!(!airline.books_anew(7).await);
    ledger
        .reopen_after(&Intent::new("cancel").in_run("run"))
        .await
        .unwrap();
    assert!(airline.books_anew(7).await);
}

#[tokio::test(start_paused = true)]
async fn a_late_copy_of_a_claim_cannot_bring_back_a_booking_that_was_reopened() {
    use tower_state_store::{Key, Store, Written};

    let airline = Airline::new(intent, cancellation);
    assert!(airline.books_anew(7).await);
    let id = airline.ledger.id_of(intent(&refund(7, 10))).unwrap();
    let (store, key) = (
        airline.ledger.shared_store(),
        Key::parse("ledger", &id).unwrap(),
    );
    let copy = store.get(key).await.unwrap().unwrap().entry;
    call(&airline.cancel, refund(7, 0)).await.unwrap();
    let _ = (airline.bookings.clone()).with([Fault::Refuse(tower_classify::Code::Rejected)]);
    assert!(!airline.books_anew(7).await);

    assert!(matches!(
        store.insert(key, copy).await.unwrap(),
        Written::Refused(_)
    ));
    assert!(airline.books_anew(7).await);
}
