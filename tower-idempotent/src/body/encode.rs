//! Writes what `Body`'s `Deserialize` reads. Serde's derived writer, which escapes each field's
//! name, would be a call's largest cost.

use serde::Serialize;

use super::{Action, Body, Json};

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
    let payload = [request, result]
        .into_iter()
        .flatten()
        .map(|json| json.get().len());
    let action = action.json();
    let mut out = Object(String::with_capacity(
        72 + action.len() + payload.sum::<usize>(),
    ));
    out.0.push_str("{\"state\":\"");
    out.0.push_str(state.as_str());
    out.0.push('"');
    out.raw("action", Some(&action));
    out.number("attempt", Some(*attempt));
    out.number("began_ms", *began_ms);
    out.number("reopening", *reopening);
    out.text("settled_by", settled_by.as_deref());
    out.value("edited_to", edited_to.as_ref());
    out.raw("request", request.as_ref().map(|json| json.get()));
    // Last, for `Done`.
    out.raw("result", result.as_ref().map(|json| json.get()));
    out.0.push('}');
    out.0
}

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
    let mut out = Object(String::with_capacity(320));
    out.0.push_str("{\"tool\":");
    out.quoted(tool);
    out.text("run", run.as_deref());
    out.text("caller", caller.as_deref());
    out.raw("identity", identity.as_ref().map(Json::get));
    if let Some(matches) = matches {
        out.name("matches").push('"');
        out.0
            .push_str(const_hex::Buffer::<32>::new().format(matches.as_bytes()));
        out.0.push('"');
    }
    out.number("lease_ms", Some(*lease_ms));
    out.number("keep_ms", *keep_ms);
    out.raw("held", held.then_some("true"));
    out.number("resend_ms", *resend_ms);
    out.raw("status_check", status_check.then_some("true"));
    out.value("edit", edit.as_ref());
    out.text("watches", watches.as_deref());
    out.value(
        "reopens",
        Some(reopens).filter(|markers| !markers.is_empty()),
    );
    out.0.push('}');
    out.0
}

/// An object that already has its first field. A field with no value is left out.
struct Object(String);

impl Object {
    // Inlined, so that each name is copied as a constant.
    #[inline(always)]
    fn name(&mut self, name: &str) -> &mut String {
        self.0.push_str(",\"");
        self.0.push_str(name);
        self.0.push_str("\":");
        &mut self.0
    }

    #[inline(always)]
    fn raw(&mut self, name: &str, json: Option<&str>) {
        if let Some(json) = json {
            self.name(name).push_str(json);
        }
    }

    #[inline(always)]
    fn number(&mut self, name: &str, number: Option<u64>) {
        if let Some(number) = number {
            self.name(name).push_str(itoa::Buffer::new().format(number));
        }
    }

    #[inline(always)]
    fn text(&mut self, name: &str, text: Option<&str>) {
        if let Some(text) = text {
            self.name(name);
            self.quoted(text);
        }
    }

    fn value(&mut self, name: &str, value: Option<&impl Serialize>) {
        if let Some(value) = value {
            self.name(name).push_str(&json(value));
        }
    }

    fn quoted(&mut self, text: &str) {
        if text
            .bytes()
            .any(|byte| matches!(byte, ..b' ' | b'"' | b'\\'))
        {
            self.0.push_str(&json(&text));
        } else {
            self.0.push('"');
            self.0.push_str(text);
            self.0.push('"');
        }
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a body holds only strings and numbers")
}
