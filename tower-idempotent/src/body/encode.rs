//! Writes what `Body`'s `Deserialize` reads. Every call does so twice, and serde's derived writer,
//! which escapes each field's name, would be its largest cost.

use serde::Serialize;

use super::{Action, Body};
use crate::Status;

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
    let mut out = start(*state, action, payload.sum());
    out.number("attempt", Some(*attempt));
    out.number("began_ms", *began_ms);
    out.number("reopening", *reopening);
    out.text("settled_by", settled_by.as_deref());
    out.value("edited_to", edited_to.as_ref());
    out.raw("request", request.as_ref().map(|json| json.get()));
    // Last, for `Body::read_done`.
    out.raw("result", result.as_ref().map(|json| json.get()));
    out.0.push('}');
    out.0
}

/// The state and the action, with room for the rest and `payload` bytes more.
pub(super) fn start(state: Status, action: &Action, payload: usize) -> Object {
    let mut out = Object(String::with_capacity(288 + payload));
    out.0.push_str("{\"state\":\"");
    out.0.push_str(state.as_str());
    out.0.push('"');
    out.name("action");
    out.action(action);
    out
}

/// An object that already has its first field. A field with no value is left out.
pub(super) struct Object(pub(super) String);

impl Object {
    fn action(&mut self, action: &Action) {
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
        self.0.push_str("{\"tool\":");
        self.quoted(tool);
        self.text("run", run.as_deref());
        self.text("caller", caller.as_deref());
        self.name("identity").push('[');
        for (at, field) in identity.iter().enumerate() {
            self.0.push_str(if at == 0 { "" } else { "," });
            self.0.push_str(field.get());
        }
        self.0.push(']');
        if let Some(matches) = matches {
            let mut quoted = [b'"'; 66];
            hex::encode_to_slice(matches.as_bytes(), &mut quoted[1..65])
                .expect("two digits a byte");
            self.raw("matches", str::from_utf8(&quoted).ok());
        }
        self.number("lease_ms", Some(*lease_ms));
        self.number("keep_ms", *keep_ms);
        self.raw("held", held.then_some("true"));
        self.number("resend_ms", *resend_ms);
        self.raw("status_check", status_check.then_some("true"));
        self.value("edit", edit.as_ref());
        self.text("watches", watches.as_deref());
        self.value(
            "reopens",
            Some(reopens).filter(|markers| !markers.is_empty()),
        );
        self.0.push('}');
    }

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
