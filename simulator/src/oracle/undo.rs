//! A rollback reverses each step once, and nothing else, and its report is true.

use tower_harness::RunStatus;

use super::{Evidence, Verdict};
use crate::{
    history::{Action, Go, Report, Request, Saga},
    setup::{Feature, Tool},
};

pub(super) fn check(evidence: Evidence<'_>, verdict: &mut Verdict) {
    for request in evidence
        .history
        .requests
        .iter()
        .filter(|it| it.call.is_none())
    {
        if request.action.tool == Tool::Ship {
            let details = format!(
                "a rollback sent request {}, which it cannot undo",
                request.id
            );
            verdict.flag("undo/sends-what-it-cannot-undo", details);
        }
        let lacks_ticket =
            evidence.setup.has(Feature::Tickets) && request.action.arguments.ticket.is_none();
        if evidence.is_undo(request) && lacks_ticket {
            verdict.flag(
                "undo/part-of-its-arguments",
                format!("request {} has no ticket", request.id),
            );
        }
    }
    for undo in evidence.effects().filter(|effect| evidence.is_undo(effect)) {
        if let Some(kind) = fault_of(evidence, undo) {
            verdict.flag(kind, format!("the undo in request {}", undo.id));
        }
    }
    for saga in evidence.sagas() {
        for go in &saga.goes {
            if let Some(report) = &go.report {
                check_report(evidence, saga, go, report, verdict);
            }
        }
    }
}

fn fault_of<'a>(evidence: Evidence<'a>, undo: &'a Request) -> Option<&'static str> {
    let action = &undo.action;
    let is_forever = evidence.ever_forever(Tool::Book, undo.version);
    let bookings: Vec<_> = (evidence.effects_on(Tool::Book, action))
        .filter(|it| it.effect < undo.effect && (is_forever || it.action.owner == action.owner))
        .collect();
    let Some(last) = bookings.last() else {
        return Some("undo/of-nothing");
    };
    let cancels = || {
        evidence
            .effects_on(Tool::Cancel, action)
            .filter(|it| it.id != undo.id)
    };
    let own = || cancels().filter(|it| it.action.owner == action.owner);
    let undos = own()
        .filter(|it| evidence.is_undo(it) && it.effect < undo.effect)
        .count();
    if undos >= bookings.len() {
        return Some("undo/twice");
    }
    let by_the_run = own()
        .filter(|it| !evidence.is_undo(it) && it.sent < undo.sent)
        .count();
    // If the run's own call was edited to another amount, it is not plain which step it was for.
    if undos + by_the_run >= bookings.len() && !evidence.has_edits(Tool::Cancel) {
        return Some("undo/after-the-runs-own");
    }
    let repeats = |other: &Request| {
        let (first, second) = if other.effect < undo.effect {
            (other, undo)
        } else {
            (undo, other)
        };
        let reopened = evidence
            .setup
            .rules(Tool::Cancel)
            .reopened_by
            .contains(&Tool::Book);
        let mut between = evidence
            .effects_on(Tool::Book, action)
            .filter(|it| it.effect < second.effect);
        other.action.owner != action.owner
            && evidence.one_action(&other.action, action, undo.version)
            && !(reopened && between.any(|it| it.took_effect() > evidence.earliest_claim(first)))
    };
    if cancels().any(repeats) {
        return Some("undo/once-ever-twice");
    }
    let target = match action.arguments.ticket {
        Some(ticket) => ticket as usize,
        None if bookings.len() == 1 => last.id,
        None => return None,
    };
    let began = evidence.rollback_began(&action.owner)?;
    let relied_on = evidence.successes().any(|(call, success)| {
        let other = &call.action.owner;
        success.ticket == Some(target)
            && *other != action.owner
            && call.ended < began
            && stays(evidence, &call.action)
    });
    relied_on.then_some("undo/relied-on")
}

/// Whether the run that made this call never takes it back.
fn stays(evidence: Evidence<'_>, action: &Action) -> bool {
    evidence.saga_of(&action.owner).is_none_or(|saga| {
        let mut reports = saga.goes.iter().flat_map(|go| &go.report);
        reports.any(|report| report.status == RunStatus::Finished)
    })
}

fn check_report(
    evidence: Evidence<'_>,
    saga: &Saga,
    go: &Go,
    report: &Report,
    verdict: &mut Verdict,
) {
    let (calls, owner) = (&evidence.history.calls, &saga.owner);
    let by_then = |effect: &&Request| effect.took_effect() < go.ended;
    let is_cancelled = |booking: &Request| {
        let mut cancels = evidence
            .effects_on(Tool::Cancel, &booking.action)
            .filter(by_then);
        // An undo that is done once ever may be answered by its earlier record.
        let is_once_ever = evidence.setup.rules(Tool::Cancel).forever;
        is_once_ever && cancels.next().is_some()
            || cancels.any(|cancel| cancel.effect > booking.effect)
    };
    for &id in report
        .done
        .iter()
        .chain(&report.undone)
        .chain(&report.undo_failed)
    {
        let action = &calls[id].action;
        if evidence.effects_for(action).find(by_then).is_none() {
            verdict.flag(
                "report/step-that-never-was",
                format!("{owner} lists call {id}"),
            );
        } else if report.undone.contains(&id) && !evidence.effects_for(action).any(is_cancelled) {
            verdict.flag(
                "report/undone-but-stands",
                format!("{owner} lists call {id} as undone"),
            );
        }
    }
    let own = evidence
        .effects()
        .filter(|it| it.action.owner == *owner && it.action.tool != Tool::Cancel);
    for effect in own
        .filter(|it| !(evidence.ever_forever(it.action.tool, 1) && evidence.is_shared(&it.action)))
    {
        let names_it = |ids: &[usize]| {
            ids.iter()
                .any(|id| evidence.may_lead_to(&calls[*id].action, &effect.action))
        };
        let is_told = match report.status {
            RunStatus::Finished => {
                names_it(&report.done) || names_it(&report.in_doubt) || is_cancelled(effect)
            }
            RunStatus::RolledBack => {
                names_it(&report.done) || names_it(&report.undo_failed) || is_cancelled(effect)
            }
            _ => true,
        };
        if !is_told {
            let details = format!(
                "{owner} is {}, and request {} stands unreported",
                report.status, effect.id
            );
            verdict.flag("report/step-left-out", details);
        }
    }
    let was_undone = evidence
        .effects()
        .any(|it| it.action.owner == *owner && evidence.is_undo(it));
    if report.status == RunStatus::Finished && was_undone {
        verdict.flag(
            "undo/of-a-finished-run",
            format!("{owner} finished, and was also undone"),
        );
    }
}
