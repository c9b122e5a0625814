//! What subscribers hear of requests and doubts, whichever process made the change.

use tokio::time::{sleep, timeout};
use tower_harness::{Harness, Settlement, events::Inbox};
use tower_state_store::{
    Filter, Query, Store,
    events::EventKind::{self, *},
};

use super::{downstream::Act, faulty_store::Fault, world::*};
use crate::shop::SECOND;

async fn subscribed(harness: &Harness, name: &str) -> Inbox {
    let mut inbox = harness.inbox(name, EventKind::ALL);
    inbox.subscribe().await.unwrap();
    inbox
}

/// Takes every event that is due.
async fn heard(inbox: &mut Inbox) -> Vec<EventKind> {
    let mut kinds = Vec::new();
    for event in inbox.due(100).await.unwrap() {
        inbox.queue().finish(&event.queued).await.unwrap();
        kinds.push(event.queued.event.kind);
    }
    kinds.sort_by_key(|&kind| kind as u8);
    kinds
}

/// How many events wait, true or not.
async fn queued(world: &World) -> usize {
    let query = Query {
        space: "event",
        filter: Filter::All,
        after: None,
        limit: 100,
    };
    let records = world.store.connect().list(query).await.unwrap();
    records.iter().filter(|it| it.entry.tag.is_some()).count()
}

#[tokio::test(start_paused = true)]
async fn each_subscriber_hears_once_of_each_change() {
    let (world, tools) = (World::default(), write("pay", "review", &[BY_ORDER]));
    let (reader, agent) = (world.harness("").await, world.harness(&tools).await);
    let mut first = subscribed(&reader, "first").await;
    let mut second = subscribed(&reader, "second").await;

    assert_eq!(send(&agent, order("pay", 7)).await, PENDING);
    assert_eq!(send(&agent, order("pay", 7)).await, PENDING);
    assert_eq!(heard(&mut first).await, [RequestOpened]);
    approve(&world.harness("").await).await;
    assert_eq!(heard(&mut first).await, [RequestDecided]);
    (world.leave_in_doubt(&agent, order("pay", 7), Act::Miss)).await;
    assert_eq!(heard(&mut first).await, [DoubtOpened]);
    settle(&world.harness("").await, Settlement::DidNotHappen).await;
    assert_eq!(heard(&mut first).await, [DoubtEnded]);

    assert_eq!(send(&agent, order("pay", 7)).await, Told::Ran);
    assert_eq!(heard(&mut first).await, []);
    assert_eq!(heard(&mut second).await, EventKind::ALL);
}

#[tokio::test(start_paused = true)]
async fn a_decision_is_heard_exactly_if_it_was_stored_wherever_its_writer_dies() {
    for passing in 0..3 {
        let world = World::default();
        let agent = world.harness(&write("pay", "review", &[BY_ORDER])).await;
        assert_eq!(send(&agent, order("pay", 7)).await, PENDING);
        let mut inbox = subscribed(&agent, "reader").await;
        let request = only_request(&agent).await;

        world.store.inject(Fault::Outage(passing));
        let _ = agent.approvals().approve(&request, "bo").await;
        assert!(world.store.mend());

        let is_decided = pending(&agent).await.is_empty();
        assert_eq!(is_decided, passing == 2);
        let expected = Vec::from_iter(is_decided.then_some(RequestDecided));
        assert_eq!(heard(&mut inbox).await, expected);
        sleep(11 * MINUTE).await;
        assert_eq!(heard(&mut inbox).await, []);
        assert_eq!(queued(&world).await, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_doubt_that_a_crash_left_is_heard_of_when_a_repeat_ends_it() {
    let (world, tools) = (World::default(), write("pay", "auto", &[BY_ORDER, KEYED]));
    let agent = world.harness(&tools).await;
    subscribed(&agent, "reader").await;
    world.downstream.set("pay", Act::Lose);
    let mut call = Box::pin(send(&agent, order("pay", 7)));
    assert!(timeout(SECOND, &mut call).await.is_err());
    world.store.kill_processes();
    drop(call);
    world.downstream.mend();
    sleep(MINUTE).await;

    let agent = world.harness(&tools).await;
    assert!(send(&agent, order("pay", 7)).await.is_success());
    let mut inbox = subscribed(&agent, "reader").await;
    assert_eq!(heard(&mut inbox).await, [DoubtOpened, DoubtEnded]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_queued_for_nobody_or_for_a_subscriber_that_has_gone() {
    let world = World::default();
    let agent = world.harness(&write("pay", "review", &[BY_ORDER])).await;
    get_approved(&agent, order("pay", 1)).await;
    assert_eq!(queued(&world).await, 0);

    subscribed(&agent, "reader").await;
    get_approved(&agent, order("pay", 2)).await;
    assert_eq!(queued(&world).await, 2);

    sleep(7 * DAY + MINUTE).await;
    get_approved(&agent, order("pay", 3)).await;
    assert_eq!(queued(&world).await, 0);
}
