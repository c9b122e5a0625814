//! Reviewers who approve, edit, deny, dawdle and race.

use std::time::Duration;

use futures_util::future::join;
use serde_json::Value;
use tokio::time::sleep;
use tower_harness::approval::{Approvals, Request};

use super::Actor;
use crate::{
    history::{Action, Decision, Owner, Question},
    setup::{Arguments, Feature, ITEMS, Tool},
};

pub(crate) async fn review(mut reviewer: Actor) {
    let (world, mut writes) = (reviewer.world.clone(), 0);
    loop {
        writes = world.writes_after(writes).await;
        sleep(Duration::from_millis(reviewer.dice.pick(&[20, 500]))).await;
        let approvals = world.office().await.approvals();
        for request in approvals.pending().await.expect("the queue can be read") {
            if let Some(question) = reviewer.notice(&request) {
                let (reviewer, approvals) = (reviewer.fork(), approvals.clone());
                tokio::task::spawn_local(reviewer.consider(approvals, request, question));
            }
        }
    }
}

impl Actor {
    /// Gives the place in the history of a request that is new.
    fn notice(&self, request: &Request) -> Option<usize> {
        let (id, mut state) = (request.id.to_string(), self.world.state());
        if state.history.questions.iter().any(|known| known.id == id) {
            return None;
        }
        let tool = Tool::named(&request.tool)?;
        let Some(arguments) = self.world.setup.read(tool, &request.arguments) else {
            let details = format!("a reviewer was shown {}", request.arguments);
            state
                .history
                .mishaps
                .push(("dropped/arguments-altered", details));
            return None;
        };
        let owner = Owner::new(request.caller.as_deref(), request.run.as_deref());
        let number = state.history.questions.len();
        let seen = state.tell(|| {
            format!(
                "question {number}, in {owner}: {} {}",
                request.tool, request.arguments
            )
        });
        state.history.questions.push(Question {
            id,
            action: Action {
                tool,
                arguments,
                owner,
            },
            seen,
            decision: None,
        });
        Some(number)
    }

    async fn consider(mut self, approvals: Approvals, request: Request, question: usize) {
        if self.does(Feature::Approvals, 50) {
            sleep(self.dice.seconds(&[1, 10, 60, 300])).await;
        }
        let mut rival = self.fork();
        let decision = self.decide(&approvals, &request, question);
        match rival.does(Feature::Parallel, 25) {
            true => {
                join(decision, rival.decide(&approvals, &request, question))
                    .await
                    .0
            }
            false => decision.await,
        }
    }

    async fn decide(&mut self, approvals: &Approvals, request: &Request, question: usize) {
        let world = self.world.clone();
        let asked = world.state().history.questions[question].action.clone();
        let began = world.now();
        let (approved, verdict, result) = if self.does(Feature::Denials, 30) {
            (
                None,
                "denied".to_owned(),
                approvals.deny(request, "ann", "no").await,
            )
        } else if request.editable && asked.tool != Tool::Release && self.does(Feature::Edits, 45) {
            let edited = self.edit(&asked);
            let text = world.setup.write(asked.tool, &edited, 1);
            let json: Value = text.parse().expect("arguments are JSON");
            let result = approvals.edit(request, "ann", json).await;
            (Some(edited), format!("edited to {text}"), result)
        } else {
            let result = approvals.approve(request, "ann").await;
            (Some(asked.arguments), "approved".to_owned(), result)
        };
        if result.is_err() {
            return;
        }
        let mut state = world.state();
        let ended = state.tell(|| format!("question {question} is {verdict}"));
        let decision = Decision {
            approved,
            began,
            ended,
        };
        let first = *state.history.questions[question]
            .decision
            .get_or_insert(decision);
        if first.approved != approved {
            let details = format!("question {question} took two decisions that differ");
            state
                .history
                .mishaps
                .push(("unasked/decided-twice", details));
        }
    }

    fn edit(&mut self, asked: &Action) -> Arguments {
        let mut edited = asked.arguments;
        match self.dice.below(3) {
            0 if edited.note.is_some() => edited.note = self.world.new_note(),
            // A cancellation of another item would leave the truth of a saga's report open.
            1 if asked.tool != Tool::Cancel => {
                (edited.item, edited.form) = ((edited.item + 1) % ITEMS, 0);
            }
            _ => edited.amount = if edited.amount == 40 { 100 } else { 40 },
        }
        edited
    }
}
