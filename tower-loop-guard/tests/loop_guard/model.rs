//! Seeded random runs, judged again by a model that rereads a plain log.

use tower_classify::{Code, Effect};
use tower_loop_guard::LoopGuard;

use crate::agent::{Agent, Ask, RAN, STOPPED, WARNED, read, write};

type Name = (&'static str, u32);

#[derive(Clone, Copy, PartialEq)]
enum Event {
    UserInput,
    Progress,
    /// A result, or `None` for the fatal error.
    Ran(Name, Option<u32>),
    Warned(Name),
}

#[derive(Default)]
struct Model {
    log: Vec<Event>,
    stopped: bool,
}

impl Model {
    fn latest(&self, until: &[Event]) -> impl Iterator<Item = Event> {
        (self.log.iter().rev().copied()).take_while(|event| !until.contains(event))
    }

    fn results(&self, name: Name, until: &[Event]) -> Vec<Option<u32>> {
        let results = self.latest(until).filter_map(|event| match event {
            Event::Ran(ran, result) if ran == name => Some(result),
            _ => None,
        });
        results.collect()
    }

    fn judge(&mut self, ask: &Ask) -> Result<(), Code> {
        let (name, is_read) = ((ask.tool, ask.argument), ask.effect == Effect::Read);
        let progress = [Event::UserInput, Event::Progress];
        let code = ask.failure.as_ref().map(|failure| failure.code());
        let result = code
            .is_none()
            .then_some(if is_read { ask.result } else { 0 });
        let is_news = |last| is_read && (code == Some(Code::Timeout) || result != last);
        let repeats =
            matches!(self.results(name, &progress)[..], [a, b, ..] if a == b && !is_news(a));
        if self.stopped || repeats && self.latest(&progress).any(|e| e == Event::Warned(name)) {
            self.stopped = true;
            return STOPPED;
        }
        if repeats {
            self.log.push(Event::Warned(name));
            return WARNED;
        }
        if code != Some(Code::Timeout) {
            let changed = self
                .results(name, &[])
                .first()
                .is_some_and(|&r| r != result);
            let written = self.results(name, &[Event::UserInput]).contains(&Some(0));
            let is_new_write = result.is_some() && !ask.replayed && !written;
            if if is_read { changed } else { is_new_write } {
                self.log.push(Event::Progress);
            }
            self.log.push(Event::Ran(name, result));
        }
        code.map_or(RAN, Err)
    }
}

fn any_ask(rng: &mut fastrand::Rng) -> Ask {
    let ask = [read, write][rng.usize(..2)](rng.u32(..3)).gives(rng.u32(..8) / 7);
    match rng.u32(..10) {
        0 => ask.fails(Code::Timeout, "late"),
        1 => ask.fails(Code::Rejected, "no"),
        2 => ask.with(|ask| ask.replayed = true),
        _ => ask,
    }
}

#[tokio::test]
async fn the_guard_agrees_with_a_simple_model() {
    let mut stops = 0;
    for seed in 0..500 {
        let (mut rng, mut model) = (fastrand::Rng::with_seed(seed), Model::default());
        let guard = LoopGuard::new();
        let (agent, run) = (Agent::new(&guard), guard.run("", "run").unwrap());
        let mut was_stopped = false;
        for step in 0..50 {
            if rng.u32(..15) == 0 {
                run.user_input();
                model.log.push(Event::UserInput);
                model.stopped = false;
            }
            let ask = any_ask(&mut rng);
            let expected = model.judge(&ask);
            was_stopped |= model.stopped;
            assert_eq!(agent.ask(ask).await, expected, "seed {seed}, step {step}");
        }
        stops += u32::from(was_stopped);
    }
    assert!((50..450).contains(&stops), "{stops} runs were stopped");
}

#[tokio::test]
async fn without_progress_no_order_of_calls_gets_one_answer_three_times() {
    for seed in 0..200 {
        let (mut rng, agent) = (fastrand::Rng::with_seed(seed), Agent::fresh());
        let mut runs = [0; 8];
        for _ in 0..50 {
            let call = rng.usize(..runs.len());
            runs[call] += u32::from(agent.ask(read(call as u32)).await.is_ok());
        }
        assert_eq!(runs.iter().max(), Some(&2), "seed {seed}");
    }
}
