//! An operator who settles doubts late, and only with what the downstream's books prove.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;
use tower_harness::{Settlement, ledger::ActionRecord};

use super::{Actor, SETTLING};
use crate::{
    history::{self, Action, At, Owner, Request},
    setup::{Feature, Tool},
    world::World,
};

/// Outlasts any call that held a record when it was listed.
const CAUTION: Duration = Duration::from_mins(3);

#[derive(Clone, Copy, PartialEq)]
enum Finding {
    Happened(usize),
    DidNotHappen,
    StillOnItsWay,
    Unclear,
}

/// Looks at the ledger now and then, until the faults stop.
pub(crate) async fn watch(mut operator: Actor) {
    let (world, mut writes) = (operator.world.clone(), 0);
    loop {
        writes = world.writes_after(writes).await;
        sleep(operator.dice.seconds(&[1, 40, 200])).await;
        if world.state().is_calm {
            return;
        }
        settle_listed(&mut operator, true).await;
    }
}

pub(crate) async fn settle_all(operator: &mut Actor) {
    settle_listed(operator, false).await;
    sleep(SETTLING).await;
}

/// Writes the ledger's list of doubts in the history.
pub(crate) async fn take_listing(operator: &Actor) {
    let world = &operator.world;
    let records = in_doubt(operator).await;
    let actions = records
        .iter()
        .filter_map(|it| action_of(world, it))
        .collect();
    let now = world.tell(|| format!("the ledger lists {} in doubt", records.len()));
    world.state().history.listing = Some((now, actions));
}

async fn in_doubt(operator: &Actor) -> Vec<ActionRecord> {
    let office = operator.world.office().await;
    let page = office.ledger().in_doubt(None, 1000).await;
    page.expect("the ledger can be listed").records
}

async fn settle_listed(operator: &mut Actor, stops_at_calm: bool) {
    let world = operator.world.clone();
    let records = in_doubt(operator).await;
    let mut has_waited = false;
    for record in records {
        let Some(action) = action_of(&world, &record) else {
            world.state().history.operator_was_unsure = true;
            continue;
        };
        if !is_undo(&record) && operator.does(Feature::Resends, 60) {
            resend(operator, &record).await;
            continue;
        }
        // An effect that is in the books is certain at once, but its absence only after a while.
        if !has_waited && !matches!(investigate(&world, &record, &action), Finding::Happened(_)) {
            sleep(CAUTION).await;
            has_waited = true;
        }
        if stops_at_calm && world.state().is_calm {
            return;
        }
        let lacks_result = operator.dice.percent(25);
        let settlement = match investigate(&world, &record, &action) {
            Finding::Happened(_) if lacks_result => Settlement::Happened(None),
            Finding::Happened(id) => Settlement::Happened(Some(json!({ "ticket": id }))),
            Finding::DidNotHappen => Settlement::DidNotHappen,
            Finding::StillOnItsWay => continue,
            Finding::Unclear => {
                world.state().history.operator_was_unsure = true;
                continue;
            }
        };
        let lacks_result = settlement == Settlement::Happened(None);
        let office = world.office().await;
        if office
            .settle(&(&record).into(), settlement.clone(), "olga")
            .await
            .is_ok()
        {
            let mut state = world.state();
            state.tell(|| {
                let (tool, request) = (record.tool(), record.request().map_or("", |it| it.get()));
                format!(
                    "an operator settles {tool} {request} in {}: {settlement:?}",
                    action.owner
                )
            });
            state.history.settlements.push(history::Settlement {
                action,
                lacks_result,
            });
        }
    }
}

/// Asks for a resend whether or not that is safe, which is for the harness to say.
async fn resend(operator: &mut Actor, record: &ActionRecord) {
    let (world, process) = (operator.world.clone(), operator.process().await);
    let began = world.tell(|| format!("an operator resends a `{}`", record.tool()));
    let number = {
        let resends = &mut world.state().history.resends;
        resends.push(history::Resend {
            key: record.downstream_key().to_string(),
            began,
            ended: At::NEVER,
            succeeded: false,
        });
        resends.len() - 1
    };
    let record = record.into();
    let resend = process.harness.resend(&record, "olga");
    let succeeded = matches!(process.life.run(resend).await, Some(Ok(_)));
    let ended = world.tell(|| format!("the resend has ended the doubt: {succeeded}"));
    let resend = &mut world.state().history.resends[number];
    (resend.ended, resend.succeeded) = (ended, succeeded);
}

fn action_of(world: &World, record: &ActionRecord) -> Option<Action> {
    let tool = match is_undo(record) {
        true => Tool::Cancel,
        false => Tool::named(record.tool())?,
    };
    let json: Value = record.request()?.get().parse().ok()?;
    Some(Action {
        tool,
        arguments: world.setup.read(tool, &json)?,
        owner: Owner::new(record.caller(), record.run()),
    })
}

fn is_undo(record: &ActionRecord) -> bool {
    record.tool().starts_with("undo:")
}

/// Looks for the record's effect by its key or, with none, by its arguments and its time.
fn investigate(world: &World, record: &ActionRecord, action: &Action) -> Finding {
    let (setup, state) = (&world.setup, world.state());
    let requests = || {
        state
            .history
            .requests
            .iter()
            .filter(|it| it.action.tool == action.tool)
    };
    if setup.rules(action.tool).keyed {
        let key = Some(record.downstream_key().to_string());
        return verdict(requests().filter(|request| request.key == key));
    }
    let scopes = || setup.history_of(action.tool, 1).map(|rules| rules.forever);
    // Any run that shares a once-ever step may have sent its undo.
    let undo_is_shared = is_undo(record) && setup.history_of(Tool::Book, 1).any(|it| it.forever);
    let since = |began: Duration| {
        let fitting = requests().filter(|request| {
            let sent = &request.action;
            (sent.arguments, &sent.owner.caller) == (action.arguments, &action.owner.caller)
                && (sent.owner == action.owner || undo_is_shared || scopes().any(|forever| forever))
                && request.sent.time + Duration::from_millis(2) >= began
        });
        let (own, others): (Vec<_>, Vec<_>) = fitting.partition(|request| {
            let by_undo = action.tool == Tool::Cancel && request.call.is_none();
            let in_scope = !is_undo(record) && scopes().all(|forever| forever);
            by_undo == is_undo(record) && (request.action.owner == action.owner || in_scope)
        });
        match verdict(own.into_iter()) {
            Finding::DidNotHappen if verdict(others.into_iter()) != Finding::DidNotHappen => {
                Finding::Unclear
            }
            finding => finding,
        }
    };
    let undos_look_alike = is_undo(record) && {
        let Action {
            arguments, owner, ..
        } = action;
        let bookings = state.history.requests.iter().filter(|it| {
            (it.action.tool, &it.action.owner) == (Tool::Book, owner)
                && it.effect.is_some()
                && (it.action.arguments.item, it.action.arguments.note)
                    == (arguments.item, arguments.note)
        });
        arguments.ticket.is_none() && bookings.count() > 1
    };
    // After a step back, the calendar has shown some times twice.
    let findings: Vec<_> = state
        .clock
        .times_of(record.began_at())
        .into_iter()
        .map(since)
        .collect();
    match findings.first() {
        Some(first) if !undos_look_alike && findings.iter().all(|it| it == first) => *first,
        _ => Finding::Unclear,
    }
}

fn verdict<'a>(requests: impl Iterator<Item = &'a Request>) -> Finding {
    let mut finding = Finding::DidNotHappen;
    for request in requests {
        if request.effect.is_some() {
            return Finding::Happened(request.id);
        }
        if request.is_on_its_way {
            finding = Finding::StillOnItsWay;
        }
    }
    finding
}
