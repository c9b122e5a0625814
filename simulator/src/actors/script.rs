//! The body of a durable run.

use futures_util::future::join_all;
use tower_harness::{Code, Failure, Run};

use super::{Actor, Ask, calling::success};
use crate::{
    history::{Action, Owner, Success},
    setup::{Arguments, Feature, ITEMS, Tool},
    world::{Process, World},
};

pub(super) struct Script {
    /// The steps of one stage are made at once.
    stages: Vec<Vec<Step>>,
    /// Whether the body fails after its last step.
    fails: bool,
}

struct Step {
    ask: Ask,
    /// What the body does if the step is rejected.
    instead: Option<Ask>,
    /// The booking that the step cancels or makes again. Without that one, it is left out.
    follows: Option<usize>,
}

impl Script {
    pub(super) fn draw(actor: &mut Actor, owner: &Owner) -> Self {
        let world = actor.world.clone();
        let tools = [Tool::Book, Tool::Ship]
            .into_iter()
            .filter(|it| world.setup.offers(*it));
        let mut unused: Vec<_> = tools
            .flat_map(|tool| (0..ITEMS).map(move |item| (tool, item)))
            .collect();
        actor.dice.shuffle(&mut unused[1..]);
        unused.reverse();
        let mut count = 0;
        let mut ask = |actor: &mut Actor, (tool, item), amount| {
            let note = actor.note_for(tool);
            let arguments = Arguments {
                item,
                amount,
                note,
                ..Arguments::default()
            };
            let action = Action {
                tool,
                arguments,
                owner: owner.clone(),
            };
            let mut ask = Ask::new(action, actor.dice.any());
            (ask.step, ask.deadline) = (Some(count), actor.deadline());
            count += 1;
            ask
        };
        let mut stages = Vec::new();
        for _ in 0..1 + actor.dice.below(2) {
            let width = if actor.does(Feature::Parallel, 70) {
                2 + actor.dice.below(2)
            } else {
                1
            };
            let mut stage = Vec::new();
            while stage.len() < width
                && let Some(first) = unused.pop()
            {
                let second = actor
                    .does(Feature::Rejections, 50)
                    .then(|| unused.pop())
                    .flatten();
                stage.push(Step {
                    ask: ask(actor, first, 100),
                    instead: second.map(|second| ask(actor, second, 100)),
                    follows: None,
                });
            }
            stages.push(stage);
        }
        if actor.does(Feature::OwnUndo, 90) {
            let amount = actor.dice.pick(&[100, 100, 40]);
            let mut later = vec![ask(actor, (Tool::Cancel, 0), amount)];
            if actor.does(Feature::Reopening, 50) {
                later.push(ask(actor, (Tool::Book, 0), 100));
            }
            let stage = |ask| {
                vec![Step {
                    ask,
                    instead: None,
                    follows: Some(0),
                }]
            };
            stages.extend(later.into_iter().map(stage));
        }
        Self {
            stages,
            fails: actor.dice.percent(50),
        }
    }

    pub(super) fn alternatives(&self) -> Vec<(usize, usize)> {
        let pair = |step: &Step| step.ask.step.zip(step.instead.as_ref()?.step);
        self.stages.iter().flatten().filter_map(pair).collect()
    }

    pub(super) async fn play(
        &self,
        world: &World,
        process: &Process,
        run: &Run,
    ) -> Result<(), Failure> {
        let mut done: Vec<(Option<usize>, Success)> = Vec::new();
        for stage in &self.stages {
            let asks = stage
                .iter()
                .filter_map(|step| Some((step, step.prepare(world, &done)?)));
            let calls =
                asks.map(async |(step, ask)| (step, ask.send(world, process, Some(run)).await.1));
            let mut failures = Vec::new();
            for (step, outcome) in join_all(calls).await {
                match (outcome, &step.instead) {
                    (Ok(output), _) => {
                        done.push((step.ask.step, success(world, step.ask.action.tool, &output)));
                    }
                    (Err(failure), Some(instead)) if failure.code() == Code::Rejected => {
                        failures.extend(instead.send(world, process, Some(run)).await.1.err());
                    }
                    (Err(failure), _) => failures.push(failure),
                }
            }
            // The run only waits for a person if nothing else is wrong.
            failures.sort_by_key(|failure| failure.code() == Code::ApprovalPending);
            if let Some(failure) = failures.into_iter().next() {
                return Err(failure);
            }
        }
        match self.fails {
            true => Err(Failure::fatal("the trip fell through")),
            false => Ok(()),
        }
    }
}

impl Step {
    fn prepare(&self, world: &World, done: &[(Option<usize>, Success)]) -> Option<Ask> {
        let mut ask = self.ask.clone();
        if self.follows.is_some() {
            let (_, booking) = done.iter().find(|(step, _)| *step == self.follows)?;
            let arguments = &mut ask.action.arguments;
            arguments.item = booking.edited.map_or(arguments.item, |edited| edited.item);
            if ask.action.tool == Tool::Cancel && world.setup.has(Feature::Tickets) {
                arguments.ticket = booking.ticket.map(|ticket| ticket as u64);
            }
        }
        Some(ask)
    }
}
