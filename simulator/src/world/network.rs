//! The way from a process to the downstream, and what goes wrong on it.

use std::{future::pending, io, sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::time::sleep;
use tower_harness::{Class, Code, Failure};

use super::{Life, World, downstream};
use crate::{
    history::{Action, Owner, Request},
    setup::{Endpoint, Feature, Tool},
};

/// Longer than the slack in [`Clock::times_of`](super::clock::Clock::times_of), so that an operator
/// can tell one attempt from the next by its time.
const LATENCY: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Refused,
    RateLimited,
    Rejected,
    NeverArrives,
    ReplyLost,
    HangsBeforeCommit,
    HangsAfterCommit,
    SlowToAnswer,
    CommitsLate,
    ErrorBeforeCommit,
    ErrorAfterCommit,
    Garbage,
    CrashBeforeCommit,
    CrashAfterCommit,
}

#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) world: Arc<World>,
    pub(crate) life: Arc<Life>,
    pub(crate) version: usize,
    pub(crate) tool: Tool,
    pub(crate) endpoint: Endpoint,
}

impl Link {
    pub(crate) async fn send(
        self,
        owner: Owner,
        call: Option<usize>,
        json: Value,
    ) -> Result<Value, Failure> {
        self.life.hang_if_ended().await;
        let fault = self.draw_fault();
        if self.endpoint == Endpoint::StatusCheck {
            return self.check(&owner, &json, fault).await;
        }
        let id = self.enter(owner, call, &json, fault)?;
        let answer = self.deliver(id, fault).await;
        sleep(LATENCY).await;
        self.life.hang_if_ended().await;
        let rules = self.world.setup.rules(self.tool);
        self.world.state().history.requests[id].is_own_error = answer
            .as_ref()
            .is_err_and(|it| it.code() == Code::ToolError);
        self.world.state().history.requests[id].is_answered = match &answer {
            Ok(result) => result.get("ticket").is_some(),
            Err(failure) if failure.code() == Code::ToolError => rules.errors_change_nothing,
            Err(failure) => failure.class() != Class::Ambiguous,
        };
        answer.map_err(|failure| match failure.code() {
            code if code == Code::ToolError || !self.world.setup.has(Feature::Errors) => failure,
            _ => Failure::new(Code::ToolError, format!("bridge: {}", failure.class())),
        })
    }

    fn draw_fault(&self) -> Option<Fault> {
        use Fault::*;
        let (setup, mut state) = (&self.world.setup, self.world.state());
        if state.is_calm {
            return None;
        }
        let dice = &mut state.dice;
        if setup.has(Feature::Rejections) && dice.percent(25) {
            return Some(Rejected);
        }
        if setup.has(Feature::Crashes) && dice.percent(setup.network_faults.max(10) / 4) {
            return Some(dice.pick(&[CrashBeforeCommit, CrashAfterCommit]));
        }
        if !dice.percent(setup.network_faults) {
            return None;
        }
        if setup.garbage && dice.percent(20) {
            return Some(Garbage);
        }
        #[rustfmt::skip]
        let fault = dice.pick(&[
            Refused, RateLimited, NeverArrives, NeverArrives, ReplyLost, ReplyLost, ReplyLost,
            HangsBeforeCommit, HangsAfterCommit, SlowToAnswer, CommitsLate, CommitsLate,
            ErrorBeforeCommit, ErrorAfterCommit,
        ]);
        // The downstream keeps to what the policy declares of it.
        match fault == ErrorAfterCommit && setup.rules(self.tool).errors_change_nothing {
            true => Some(ErrorBeforeCommit),
            false => Some(fault),
        }
    }

    /// Writes the request in the history, and gives its id.
    fn enter(
        &self,
        owner: Owner,
        call: Option<usize>,
        json: &Value,
        fault: Option<Fault>,
    ) -> Result<usize, Failure> {
        let (tool, mut state) = (self.tool, self.world.state());
        // Keys are random, and a story must read the same each time.
        let shown = || without(json, &["key"]);
        let Some(arguments) = self.world.setup.read(tool, json) else {
            let details = format!("`{}` got {}", tool.name(), shown());
            state
                .history
                .mishaps
                .push(("dropped/arguments-altered", details));
            return Err(Failure::new(Code::Rejected, "there is no such item"));
        };
        let (id, key) = (state.history.requests.len(), json["key"].as_str());
        let to_fallback = self.endpoint == Endpoint::Fallback;
        let mut earlier = state.history.requests.iter();
        let twin = earlier.position(|it| key.is_some() && it.key.as_deref() == key);
        let sent = state.tell(|| {
            let sender = call.map_or(format!("the rollback of {owner}"), |id| {
                format!("call {id}")
            });
            let name = tool.name().to_owned() + if to_fallback { "_backup" } else { "" };
            let key = twin.map_or(String::new(), |id| format!(" with the key of request {id}"));
            let fault = fault.map_or(String::new(), |fault| format!(": {fault:?}"));
            format!(
                "  request {id}, from {sender}: {name} {}{key}{fault}",
                shown()
            )
        });
        state.history.requests.push(Request {
            id,
            action: Action {
                tool,
                arguments,
                owner,
            },
            call,
            key: key.map(str::to_owned),
            spelling: without(json, &["key", "note"]),
            to_fallback,
            version: self.version,
            sent,
            effect: None,
            is_on_its_way: fault == Some(Fault::CommitsLate),
            is_answered: false,
            is_own_error: false,
        });
        Ok(id)
    }

    async fn deliver(&self, id: usize, fault: Option<Fault>) -> Result<Value, Failure> {
        use Fault::*;
        let world = &self.world;
        let Some(fault) = fault else {
            return Ok(downstream::commit(world, id));
        };
        #[rustfmt::skip]
        let commits = matches!(
            fault,
            ReplyLost | HangsAfterCommit | SlowToAnswer | ErrorAfterCommit | Garbage | CrashAfterCommit
        );
        let result = commits.then(|| downstream::commit(world, id));
        let reset = Failure::ambiguous("the connection was reset");
        match fault {
            Refused => Err(io::Error::from(io::ErrorKind::ConnectionRefused).into()),
            RateLimited => {
                let wait = world.state().dice.seconds(&[1, 40]);
                Err(Failure::new(Code::RateLimited, "slow down").with_retry_after(wait))
            }
            Rejected => Err(Failure::new(Code::Rejected, "sold out")),
            NeverArrives | ReplyLost => Err(reset),
            ErrorBeforeCommit | ErrorAfterCommit => Err(Failure::new(Code::ToolError, "it broke")),
            Garbage => Ok(json!("<html>Please log in</html>")),
            HangsBeforeCommit | HangsAfterCommit => pending().await,
            SlowToAnswer => {
                sleep(Duration::from_secs(2)).await;
                result.ok_or(reset)
            }
            CommitsLate => {
                // A request that outlives the settling time is beyond the guarantees.
                let longest = world.setup.rules(self.tool).settle_after.as_secs() - 1;
                let (world, delay) = (world.clone(), world.state().dice.seconds(&[1, 12, longest]));
                tokio::spawn(async move {
                    sleep(delay).await;
                    downstream::commit(&world, id);
                });
                Err(reset)
            }
            CrashBeforeCommit | CrashAfterCommit => {
                self.life.end(world);
                pending().await
            }
        }
    }

    async fn check(
        &self,
        owner: &Owner,
        json: &Value,
        fault: Option<Fault>,
    ) -> Result<Value, Failure> {
        let (world, name) = (&self.world, self.tool.name());
        let found = downstream::look_up(world, self.tool, owner, json);
        world.tell(|| match (fault, found) {
            (Some(_), _) => format!("  {name}_check fails"),
            (_, Some(id)) => format!("  {name}_check says: applied, by request {id}"),
            (_, None) => format!("  {name}_check says: not applied"),
        });
        sleep(LATENCY).await;
        let verdict = match fault {
            None => json!(found.is_some()),
            Some(Fault::HangsBeforeCommit | Fault::HangsAfterCommit) => pending().await,
            Some(Fault::Garbage | Fault::SlowToAnswer) => json!("perhaps"),
            Some(_) => return Err(Failure::ambiguous("the connection was reset")),
        };
        let mut answer = match world.setup.rules(self.tool).nested_verdict {
            true => json!({ "found": { "it": verdict } }),
            false => json!({ "applied": verdict }),
        };
        if let Some(id) = found {
            answer["result"] = json!({ "ticket": id });
        }
        Ok(answer)
    }
}

fn without(json: &Value, names: &[&str]) -> Value {
    let mut json = json.clone();
    if let Some(members) = json.as_object_mut() {
        members.retain(|name, _| !names.contains(&name.as_str()));
    }
    json
}
