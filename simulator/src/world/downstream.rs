//! The service that has the effects. Its books are the history's requests.

use std::time::Duration;

use serde_json::{Value, json};

use super::World;
use crate::{
    history::{History, Owner, Request},
    setup::{Check, Tool},
};

/// A resend that began within a key's lifetime may go on being retried for this long.
const KEY_GRACE: Duration = Duration::from_mins(2);

/// Carries out a request, unless its key has been seen, and gives the result.
pub(super) fn commit(world: &World, id: usize) -> Value {
    let mut state = world.state();
    state.history.requests[id].is_on_its_way = false;
    let request = &state.history.requests[id];
    let tool = request.action.tool;
    if tool == Tool::Look {
        return json!({ "ticket": id });
    }
    let kept_for = world.setup.rules(tool).key_lifetime + KEY_GRACE;
    let first = effects(&state.history, tool).find(|earlier| {
        request.key.is_some()
            && (&earlier.key, earlier.to_fallback) == (&request.key, request.to_fallback)
            && request.sent.at_least_since(earlier.sent) <= kept_for
    });
    if let Some(first) = first {
        return json!({ "ticket": first.id });
    }
    let now = state.tell(|| format!("  request {id} TAKES EFFECT"));
    state.history.requests[id].effect = Some(now);
    json!({ "ticket": id })
}

/// The effect that a status check finds.
pub(super) fn look_up(world: &World, tool: Tool, owner: &Owner, json: &Value) -> Option<usize> {
    let (setup, state) = (&world.setup, world.state());
    let (rules, history) = (setup.rules(tool), &state.history);
    let asked = setup.read(tool, json);
    let is_found = |effect: &&Request| {
        let done = &effect.action.arguments;
        let fits = asked.is_some_and(|it| setup.same_item(&it, done) && it.amount == done.amount)
            && effect.action.owner.caller == owner.caller;
        match rules.check {
            Some(Check::ByKey) => effect.key.as_deref() == json["key"].as_str(),
            Some(Check::ByNote) => fits && asked.is_some_and(|it| it.note == done.note),
            _ if rules.forever || effect.action.owner == *owner => fits,
            _ => fits && was_done_before(history, effect, owner),
        }
    };
    effects(history, tool)
        .rfind(is_found)
        .map(|effect| effect.id)
}

/// Whether another run's effect was reported before `owner` first asked for the item. A coarse check
/// sees only such effects of other runs, since only an earlier action is promised to be ruled out.
fn was_done_before(history: &History, effect: &Request, owner: &Owner) -> bool {
    let mut until_then = history
        .calls
        .iter()
        .filter(|call| call.action.owner == *owner);
    let Some(first) = until_then.find(|call| call.action.tool == effect.action.tool) else {
        return false;
    };
    history.calls.iter().any(|call| {
        let ticket = call.answer.success().and_then(|success| success.ticket);
        ticket == Some(effect.id) && call.ended < first.began
    })
}

fn effects(history: &History, tool: Tool) -> impl DoubleEndedIterator<Item = &Request> {
    let requests = history.requests.iter();
    requests.filter(move |request| request.action.tool == tool && request.effect.is_some())
}
