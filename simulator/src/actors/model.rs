//! A model that repeats, rewords, respells, calls in parallel and leaves.

use std::time::Duration;

use futures_util::future::join;
use tokio::time::sleep;
use tower_harness::Code;

use super::{Actor, Ask, SETTLING, calling::leaving_at, operator};
use crate::{
    history::{Action, Answer, LastTry, Owner},
    setup::{Arguments, Check, Feature, Tool},
};

/// Goes through a few actions, and gives those that it could not finish.
pub(crate) async fn converse(mut model: Actor) -> Vec<Action> {
    let (mut owner, mut unfinished) = (model.draw_owner(), Vec::new());
    let mut last = None;
    for _ in 0..2 + model.dice.below(4) {
        if model.dice.percent(20) {
            owner = model.draw_owner();
        }
        let action = model.draw_action(&owner, last);
        last = Some(action.tool);
        if !model.pursue(&action).await {
            unfinished.push(action);
        }
        if model.does(Feature::StatusTool, 50) {
            model.ask_status(action_on_book(&owner)).await;
        }
    }
    unfinished
}

/// Tries an action in the calm: first alone, and then with an operator's help.
pub(crate) async fn finish(model: &mut Actor, action: &Action) {
    let (mut last, mut before_operator) = (None, None);
    for round in 0..8 {
        let Some((call, answer)) = model.try_once(action).await else {
            continue;
        };
        last = Some(call);
        match answer.code() {
            // In the calm each call begins a turn, so this budget is the run's.
            code if is_final(&answer) || code == Some(Code::BudgetExceeded) => break,
            Some(Code::ApprovalPending) => sleep(Duration::from_secs(5)).await,
            _ if round < 2 => sleep(SETTLING).await,
            _ => {
                before_operator.get_or_insert(call);
                operator::settle_all(model).await;
            }
        }
    }
    let last_try = last.map(|call| LastTry {
        call,
        before_operator,
    });
    model.world.state().history.last_tries.extend(last_try);
}

/// Whether asking again is of no use.
fn is_final(answer: &Answer) -> bool {
    use Code::*;
    let ends = [Denied, Conflict, ResultUnavailable, InvalidArguments];
    answer.success().is_some() || answer.code().is_some_and(|code| ends.contains(&code))
}

fn action_on_book(owner: &Owner) -> Action {
    Action {
        tool: Tool::Book,
        arguments: Arguments {
            amount: 100,
            ..Arguments::default()
        },
        owner: owner.clone(),
    }
}

impl Actor {
    pub(super) fn draw_caller(&mut self) -> Option<&'static str> {
        self.does(Feature::Callers, 50).then_some("eve")
    }

    fn draw_owner(&mut self) -> Owner {
        let run = self.dice.pick(&["monday", "monday", "tuesday"]);
        let has_run = !self.does(Feature::NoRun, 70);
        Owner::new(self.draw_caller(), has_run.then_some(run))
    }

    /// Few items and few amounts, so that actions often meet.
    fn draw_action(&mut self, owner: &Owner, last: Option<Tool>) -> Action {
        use Tool::*;
        let tool = match last {
            _ if self.does(Feature::Repeats, 70) => Click,
            Some(Book) => self
                .dice
                .pick(&[Book, Cancel, Cancel, Cancel, Release, Look]),
            _ => self.dice.pick(&[Book, Book, Book, Book, Cancel, Look]),
        };
        let mut action = action_on_book(owner);
        if self.world.setup.offers(tool) {
            action.tool = tool;
        }
        if action.tool != Release {
            action.arguments.item = self.dice.pick(&[0, 0, 0, 0, 0, 1, 1, 2]);
        }
        if self.does(Feature::OtherAmounts, 30) || action.tool == Release && self.dice.percent(50) {
            action.arguments.amount = 40;
        }
        action.arguments.note = self.note_for(action.tool);
        action
    }

    pub(super) fn note_for(&self, tool: Tool) -> Option<u64> {
        let takes_note = !matches!(tool, Tool::Release | Tool::Look);
        self.world.new_note().filter(|_| takes_note)
    }

    /// Whether the action came to an end.
    async fn pursue(&mut self, action: &Action) -> bool {
        for _ in 0..1 + self.dice.below(3) {
            self.pause().await;
            let answer = match self.does(Feature::Parallel, 30) {
                true => {
                    join(self.fork().try_once(action), self.try_once(action))
                        .await
                        .1
                }
                false => self.try_once(action).await,
            };
            if answer.is_some_and(|(_, answer)| is_final(&answer)) {
                return true;
            }
        }
        false
    }

    async fn try_once(&mut self, action: &Action) -> Option<(usize, Answer)> {
        let (world, mut action) = (self.world.clone(), action.clone());
        // A check by note is about one attempt only if no two calls share a note.
        let is_by_note = world.setup.rules(action.tool).check == Some(Check::ByNote);
        // Each wording of a click needs its own approval, so a model that wants one keeps its words.
        let keeps_words = action.tool == Tool::Click && world.state().is_calm;
        if is_by_note || !keeps_words && self.dice.percent(60) {
            action.arguments.note = self.note_for(action.tool);
        }
        if !world.state().is_calm {
            action.arguments = world
                .setup
                .vary(action.tool, action.arguments, &mut self.dice);
        }
        let mut ask = Ask::new(action, self.dice.any());
        ask.deadline = self.deadline();
        self.send(&ask).await
    }

    async fn ask_status(&mut self, action: Action) {
        let mut ask = Ask::new(action, self.dice.any());
        ask.asks_status = true;
        self.send(&ask).await;
    }

    pub(crate) async fn send(&mut self, ask: &Ask) -> Option<(usize, Answer)> {
        let (world, process) = (self.world.clone(), self.process().await);
        let Owner { caller, run } = &ask.action.owner;
        let is_silent = self.does(Feature::Turns, 75) && !world.state().is_calm;
        let mut ask = ask.clone();
        let leaves = self.leaves(16);
        // A frozen process hears the user only when it thaws.
        let call = async {
            if let Some(run) = run.as_ref().filter(|_| !is_silent)
                && let Ok(run) = process
                    .harness
                    .run_as(caller.clone().unwrap_or_default(), run)
            {
                world.tell(|| format!("the user speaks in {}", ask.action.owner));
                run.user_input();
                ask.begins_turn = true;
            }
            leaving_at(leaves, ask.send(&world, &process, None)).await
        };
        let (id, _) = process.life.run(call).await??;
        let answer = world.state().history.calls[id].answer.clone();
        Some((id, answer))
    }
}
