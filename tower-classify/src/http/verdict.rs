//! The first layer that sees a response classifies it, and the others take its word.

use http::{Extensions, StatusCode};

use super::{
    HttpClassifyLayer,
    declared::{self, Declared},
    future::RequestFacts,
    protocol::Protocol,
    seen::Seen,
};
use crate::Failure;

/// The failure that a response amounts to, with what the layers above need in order to reuse it.
pub(super) struct Verdict {
    pub(super) failure: Failure,
    classified: Classified,
    declared: Option<Declared>,
}

impl Verdict {
    pub(super) fn of(
        seen: &Seen<'_>,
        rules: &HttpClassifyLayer,
        facts: &RequestFacts,
    ) -> Option<Self> {
        let (mut failure, declared) = match earlier_verdict(seen, rules, facts) {
            Some(earlier) => (earlier.clone(), None),
            None => {
                let failure = rules.protocol.classify(seen, facts.keyed)?;
                let (failure, declared) =
                    declared::apply(rules.declaration.as_ref(), seen, failure);
                match seen.extensions.get() {
                    // A layer has changed the response since that verdict.
                    Some(earlier) => (failure.with_caution_of(earlier), declared),
                    None => (failure, declared),
                }
            }
        };
        if facts.was_redirected() {
            failure = failure.after_effect();
        }
        Some(Self {
            failure,
            classified: Classified::new(seen, rules, facts),
            declared,
        })
    }

    pub(super) fn attach(self, extensions: &mut Extensions) {
        extensions.insert(self.failure);
        extensions.insert(self.classified);
        if let Some(declared) = self.declared {
            extensions.insert(declared);
        }
    }
}

/// What a layer beneath has made of the response, if that still describes it.
pub(super) fn earlier_verdict<'a>(
    seen: &Seen<'a>,
    rules: &HttpClassifyLayer,
    facts: &RequestFacts,
) -> Option<&'a Failure> {
    let failure = seen.extensions.get()?;
    (seen.extensions.get() == Some(&Classified::new(seen, rules, facts))).then_some(failure)
}

/// The extension that says what the [`Failure`] beside it was read from.
#[derive(Clone, PartialEq)]
struct Classified {
    protocol: Protocol,
    status: StatusCode,
    headers: usize,
    keyed: bool,
}

impl Classified {
    fn new(seen: &Seen<'_>, rules: &HttpClassifyLayer, facts: &RequestFacts) -> Self {
        Self {
            protocol: rules.protocol,
            status: seen.status,
            headers: seen.headers.len(),
            keyed: facts.keyed,
        }
    }
}
