//! Bounds the time that a value's check may spend on patterns that backtrack.
//!
//! Most patterns are matched in linear time. One with a look-around or a back-reference is not, and a
//! check cannot be interrupted. The validator limits the steps of each match, but a list may hold a
//! million strings. So these matches share one budget, and the first that runs out ends them all.

use std::{
    cell::Cell,
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use jsonschema::{
    Keyword, PatternOptions, ValidationError, ValidationOptions, Validator,
    error::ValidationErrorKind,
};
use serde_json::{Value, json};

use crate::Invalid;

const TIME: Duration = Duration::from_millis(100);
/// So that a long list of strings which match at once never runs out.
const TIME_PER_BYTE: Duration = Duration::from_nanos(100);
const MAX_STEPS: usize = 1 << 17;
/// Each step may read the whole string, so the steps are halved as its length doubles from this.
const SHORT_STRING: usize = 512;
const LENGTH_CLASSES: usize = 14;

thread_local! {
    /// The time left to the check that runs on this thread. `None` once it has run out.
    static BUDGET: Cell<Option<Duration>> = const { Cell::new(Some(TIME)) };
}

/// The patterns of a schema that may backtrack.
#[derive(Default)]
pub(crate) struct CostlyPatterns {
    /// Those under `pattern`, by their text.
    for_strings: HashMap<String, Arc<Pattern>>,
    /// Those under `patternProperties`.
    for_keys: HashMap<String, Arc<Pattern>>,
}

impl CostlyPatterns {
    pub(crate) fn of(schema: &Value) -> Self {
        let mut found = Self::default();
        found.collect(schema);
        found
    }

    fn collect(&mut self, schema: &Value) {
        if let Some(text) = schema["pattern"].as_str() {
            self.for_strings.extend(Pattern::if_costly(text));
        }
        if let Some(members) = schema["patternProperties"].as_object() {
            let patterns = members.keys().filter_map(|text| Pattern::if_costly(text));
            self.for_keys.extend(patterns);
        }
        match schema {
            Value::Array(items) => items.iter().for_each(|it| self.collect(it)),
            Value::Object(members) => members.values().for_each(|it| self.collect(it)),
            _ => {}
        }
    }

    /// Puts the budget around the validator's own `pattern`.
    pub(crate) fn install<'a>(&self, options: ValidationOptions<'a>) -> ValidationOptions<'a> {
        if self.for_strings.is_empty() {
            return options;
        }
        let costly = self.for_strings.clone();
        options.with_keyword("pattern", move |_, text, _| {
            Ok(match text.as_str().and_then(|text| costly.get(text)) {
                Some(pattern) => Box::new(Matcher::Costly(pattern.clone())),
                None => Box::new(Matcher::Linear(compile(text, MAX_STEPS)?)),
            })
        })
    }

    /// The verdict of `check` on `value`, unless the budget runs out.
    pub(crate) fn bound<T>(
        &self,
        value: &Value,
        check: impl FnOnce() -> Result<T, Invalid>,
    ) -> Result<T, Invalid> {
        if self.for_strings.is_empty() && self.for_keys.is_empty() {
            return check();
        }
        BUDGET.set(Some(TIME));
        let verdict = self.can_match_keys(value).then(check);
        verdict
            .filter(|_| BUDGET.get().is_some())
            .unwrap_or_else(|| {
                let expectation =
                    "must be shorter or simpler: it takes too long to match a pattern";
                Err(Invalid::too_large(expectation.into()))
            })
    }

    /// Other keywords depend on `patternProperties`, so it cannot be replaced. Its matches are tried
    /// beforehand instead, on every key.
    fn can_match_keys(&self, value: &Value) -> bool {
        let can_match = |key: &String| {
            let key = key.as_str().into();
            (self.for_keys.values()).all(|pattern| pattern.validate(&key).is_some())
        };
        match value {
            _ if self.for_keys.is_empty() => true,
            Value::Array(items) => items.iter().all(|it| self.can_match_keys(it)),
            Value::Object(members) => {
                (members.iter()).all(|(key, it)| can_match(key) && self.can_match_keys(it))
            }
            _ => true,
        }
    }
}

struct Pattern {
    text: Value,
    by_length: [OnceLock<Option<Validator>>; LENGTH_CLASSES],
}

impl Pattern {
    /// `None` also for one that cannot be read, which the validator then reports.
    fn if_costly(text: &str) -> Option<(String, Arc<Self>)> {
        if is_linear(text) {
            return None;
        }
        let pattern = Self {
            text: text.into(),
            by_length: Default::default(),
        };
        pattern.for_length(0)?;
        Some((text.to_owned(), Arc::new(pattern)))
    }

    fn for_length(&self, length: usize) -> Option<&Validator> {
        let class = length.div_ceil(SHORT_STRING).next_power_of_two().ilog2() as usize;
        let class = class.min(LENGTH_CLASSES - 1);
        let compiled = || compile(&self.text, MAX_STEPS >> class).ok();
        self.by_length[class].get_or_init(compiled).as_ref()
    }

    /// `None` if the budget has run out.
    fn validate<'i>(&self, value: &'i Value) -> Option<Result<(), ValidationError<'i>>> {
        let Some(text) = value.as_str() else {
            return Some(Ok(()));
        };
        let earned = TIME_PER_BYTE * u32::try_from(text.len() + 1).unwrap_or(u32::MAX);
        let left = BUDGET.take().filter(|left| !left.is_zero())? + earned;
        let (validator, began) = (self.for_length(text.len())?, Instant::now());
        let verdict = validator.validate(value);
        let kind = verdict.as_ref().err().map(ValidationError::kind);
        if let Some(ValidationErrorKind::BacktrackLimitExceeded { .. }) = kind {
            return None;
        }
        BUDGET.set(Some(left.saturating_sub(began.elapsed())));
        Some(verdict)
    }
}

fn is_linear(pattern: &str) -> bool {
    let options = jsonschema::options().with_pattern_options(PatternOptions::regex());
    options.build(&json!({ "pattern": pattern })).is_ok()
}

fn compile(pattern: &Value, steps: usize) -> Result<Validator, ValidationError<'static>> {
    let limit = PatternOptions::fancy_regex().backtrack_limit(steps);
    let options = jsonschema::options().with_pattern_options(limit);
    options.build(&json!({ "pattern": pattern }))
}

enum Matcher {
    Linear(Validator),
    Costly(Arc<Pattern>),
}

impl<'i> Keyword<'i> for Matcher {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        match self {
            Self::Linear(validator) => validator.validate(value),
            // The verdict is thrown away, and a fault mostly ends the check at once.
            Self::Costly(pattern) => (pattern.validate(value))
                .unwrap_or_else(|| Err(ValidationError::custom("it was not matched"))),
        }
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        self.validate(value).is_ok()
    }
}
