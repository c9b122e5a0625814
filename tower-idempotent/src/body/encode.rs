//! Writes what `Body`'s `Deserialize` reads.
//!
//! `Done` relies on the order: the result comes right after the state, the action last, and after
//! its `matches` only what keeps a record from being plainly done.

use super::{Action, Body, Json, Writer, name};

#[inline]
pub(super) fn body(body: &Body<'_>) -> String {
    let Body {
        state,
        action,
        attempt,
        began_ms,
        reopening,
        settled_by,
        edited_to,
        request,
        result,
    } = body;
    let [request, result] = [request, result].map(|json| json.as_ref().map(Json::get));
    let action = action.json();
    let payload = request.map_or(0, str::len) + result.map_or(0, str::len);
    let mut out = Writer::with_capacity(72 + action.len() + payload);
    out.raw("{\"state\":")
        .word(state.as_str())
        .field(name!("result"), result, Writer::raw)
        .field(name!("request"), request, Writer::raw)
        .field(name!("attempt"), Some(*attempt), Writer::number)
        .field(name!("began_ms"), *began_ms, Writer::number)
        .field(name!("reopening"), *reopening, Writer::number)
        .field(name!("settled_by"), settled_by.as_deref(), Writer::text)
        .field(name!("edited_to"), edited_to.as_ref(), Writer::value)
        .field(name!("action"), Some(&*action), Writer::raw)
        .raw("}");
    out.finish()
}

#[inline]
pub(super) fn action(action: &Action) -> String {
    let Action {
        tool,
        run,
        caller,
        identity,
        matches,
        lease_ms,
        keep_ms,
        held,
        resend_ms,
        status_check,
        edit,
        watches,
        reopens,
    } = action;
    let reopens = Some(reopens).filter(|markers| !markers.is_empty());
    let mut out = Writer::with_capacity(320);
    out.raw("{\"tool\":")
        .text(tool)
        .field(name!("run"), run.as_deref(), Writer::text)
        .field(name!("caller"), caller.as_deref(), Writer::text)
        .field(
            name!("identity"),
            identity.as_ref().map(Json::get),
            Writer::raw,
        )
        .field(name!("lease_ms"), Some(*lease_ms), Writer::number)
        .field(name!("keep_ms"), *keep_ms, Writer::number)
        .field(name!("held"), held.then_some("true"), Writer::raw)
        .field(name!("resend_ms"), *resend_ms, Writer::number)
        .field(
            name!("status_check"),
            status_check.then_some("true"),
            Writer::raw,
        )
        .field(name!("reopens"), reopens, Writer::value)
        .field(
            name!("matches"),
            Some(*matches),
            |out, matches| match matches {
                Some(matches) => matches.with_hex(|digits| out.word(digits)),
                None => out.raw("null"),
            },
        )
        .field(name!("watches"), watches.as_deref(), Writer::text)
        .field(name!("edit"), edit.as_ref(), Writer::value)
        .raw("}");
    out.finish()
}
