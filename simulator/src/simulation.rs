//! One seed, from its setup to its verdict.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
    time::Duration,
};

use tokio::{
    task::{JoinHandle, LocalSet, spawn_local},
    time::{sleep, timeout},
};

use crate::{
    actors::{Actor, SETTLING, background, model, operator, reviewer, saga},
    dice::Dice,
    history::History,
    oracle::{Violation, judge},
    setup::{Feature, Forced, Setup},
    world::World,
};

const LONGEST_STORY: Duration = Duration::from_hours(500 * 24);

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Outcome {
    pub(crate) violations: Vec<Violation>,
    /// Empty unless it was asked for.
    pub(crate) story: Vec<String>,
    /// How much happened, by which the shortest example is chosen.
    pub(crate) length: usize,
    pub(crate) calls: usize,
    pub(crate) effects: usize,
}

/// Runs `work` on a paused clock of its own, with the harness's jitter fixed by `seed`.
pub(crate) fn on_paused_clock<T>(seed: u64, work: impl Future<Output = T>) -> T {
    fastrand::seed(seed);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build();
    LocalSet::new().block_on(&runtime.expect("a runtime with no threads starts"), work)
}

pub(crate) fn simulate(seed: u64, forced: Forced, keeps_story: bool) -> Outcome {
    simulate_and_alter(seed, forced, keeps_story, |_| {})
}

/// `alter` may falsify the history before it is judged, to show that the oracle notices.
pub(crate) fn simulate_and_alter(
    seed: u64,
    forced: Forced,
    keeps_story: bool,
    alter: impl FnOnce(&mut History),
) -> Outcome {
    let mut dice = Dice::new(seed);
    let setup = Setup::draw(&mut dice, forced);
    let mut world = None;
    let story = async {
        let world = world
            .insert(World::new(setup, dice.fork(), keeps_story))
            .clone();
        let director = Actor {
            world: world.clone(),
            dice,
        };
        if timeout(LONGEST_STORY, play(director)).await.is_err() {
            let (kind, details) = ("stuck/hang", "the story never ends".to_owned());
            return vec![Violation { kind, details }];
        }
        let history = &mut world.state().history;
        alter(history);
        judge(&world.setup, history)
    };
    let verdict = catch_unwind(AssertUnwindSafe(|| on_paused_clock(seed, story)));
    let violations = verdict.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        vec![Violation {
            kind: "panic",
            details: text.unwrap_or_default().to_owned(),
        }]
    });
    let outcome = world.as_ref().map(summarise).unwrap_or_default();
    Outcome {
        violations,
        ..outcome
    }
}

fn summarise(world: &Arc<World>) -> Outcome {
    world.shut_down();
    let mut state = world.state();
    let story = state.story.take().map_or_else(Vec::new, |events| {
        let features = format!("features: {}\n", world.setup.features);
        [features, world.setup.policy(0)]
            .into_iter()
            .chain(events)
            .collect()
    });
    let history = &state.history;
    Outcome {
        violations: Vec::new(),
        story,
        length: history.calls.len() + history.requests.len() + history.store_faults.len(),
        calls: history.calls.len(),
        effects: history
            .requests
            .iter()
            .filter(|it| it.effect.is_some())
            .count(),
    }
}

async fn play(mut director: Actor) {
    let world = director.world.clone();
    let has = |feature| world.setup.has(feature);
    let mut people = Vec::new();
    if has(Feature::Approvals) {
        people.push(spawn_local(reviewer::review(director.fork())));
    }
    if has(Feature::Operator) {
        people.push(spawn_local(operator::watch(director.fork())));
    }
    if has(Feature::Background) {
        people.push(spawn_local(background::work(director.fork())));
    }
    let (sagas, models) = match has(Feature::Sagas) {
        true => director.dice.pick(&[(1, 0), (1, 0), (1, 1), (2, 0)]),
        false => (0, director.dice.pick(&[1, 1, 2])),
    };
    let sagas: Vec<_> = (0..sagas)
        .map(|_| spawn_local(saga::begin(director.fork())))
        .collect();
    let models: Vec<_> = (0..models)
        .map(|_| spawn_local(model::converse(director.fork())))
        .collect();
    let (sagas, actions) = (join(sagas).await, join(models).await);

    let behind = {
        let mut state = world.state();
        state.is_calm = true;
        state.tell(|| "the faults stop".to_owned()).behind
    };
    sleep(SETTLING + behind).await;
    if has(Feature::Background) {
        background::finish(&mut director).await;
    }
    operator::take_listing(&director).await;
    // A rollback that is under way holds its steps back from others, so the sagas go first, together.
    let finish = |saga| {
        let mut actor = director.fork();
        spawn_local(async move { saga::finish(&mut actor, &saga).await })
    };
    join(sagas.into_iter().flatten().map(finish).collect()).await;
    for action in actions.iter().flatten() {
        model::finish(&mut director, action).await;
    }
    people.iter().for_each(JoinHandle::abort);
    join(people).await;
}

/// The outputs of the tasks that were not aborted. A panic in one is passed on.
async fn join<T>(tasks: Vec<JoinHandle<T>>) -> Vec<T> {
    let mut outputs = Vec::new();
    for task in tasks {
        match task.await {
            Ok(output) => outputs.push(output),
            Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
            Err(_) => {}
        }
    }
    outputs
}
