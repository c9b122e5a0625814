//! Turns the validator's errors into short faults.

use jsonschema::{
    ValidationError,
    error::{TypeKind, ValidationErrorKind as Kind},
    paths::LocationSegment,
};
use serde_json::Value;
use tower_classify::text::shorten;

use crate::{Fault, unions::FORMS};

pub(crate) const EXCERPT_CHARS: usize = 40;
const TEXT_CHARS: usize = 160;
/// One more than is ever shown, to tell that there are more.
const NAMES: usize = 4;

pub(crate) fn faults(error: &ValidationError<'_>) -> Vec<Fault> {
    let fault = |member: Option<&str>, expectation: &str, found| Fault {
        path: path(error, member),
        expectation: shorten(expectation, TEXT_CHARS).into_owned(),
        found,
    };
    match error.kind() {
        Kind::Required { property } => vec![fault(property.as_str(), "is required", None)],
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            let names = unexpected.iter().take(NAMES);
            (names.map(|name| fault(Some(name), "is not a known field", None))).collect()
        }
        _ => {
            let found = excerpt(error.instance());
            vec![fault(None, &expectation(error), Some(found))]
        }
    }
}

fn expectation(error: &ValidationError<'_>) -> String {
    match error.kind() {
        Kind::Type { kind } => {
            let names: Vec<_> = match kind {
                TypeKind::Single(only) => vec![only.as_str()],
                TypeKind::Multiple(set) => set.iter().map(|each| each.as_str()).collect(),
            };
            format!("must be of type {}", names.join(" or "))
        }
        Kind::Format { format } => match format.as_str() {
            "date-time" => "must be an RFC 3339 time, such as 2030-01-31T09:30:00Z".into(),
            "date" => "must be a date, such as 2030-01-31".into(),
            _ => format!("must have the format {format}"),
        },
        Kind::Constant { expected_value } => format!("must be {expected_value}"),
        Kind::Enum { options } => format!("must be one of {options}"),
        Kind::Pattern { pattern } => format!("must match the pattern {pattern}"),
        Kind::Minimum { limit } => format!("must be at least {limit}"),
        Kind::Maximum { limit } => format!("must be at most {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("must be more than {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("must be less than {limit}"),
        Kind::MinLength { limit } => format!("must have a length of at least {limit}"),
        Kind::MaxLength { limit } => format!("must have a length of at most {limit}"),
        Kind::MinItems { limit } => format!("must have an item count of at least {limit}"),
        Kind::MaxItems { limit } => format!("must have an item count of at most {limit}"),
        Kind::FalseSchema => "is not allowed".into(),
        Kind::Not { schema } if let Some(forms) = schema[FORMS].as_str() => {
            format!("must be one of: {forms}")
        }
        // The validator's own words for these would quote the payload.
        Kind::PropertyNames { error } => format!("has a key that {}", expectation(error)),
        Kind::UnevaluatedItems { .. } | Kind::AdditionalItems { .. } => {
            "must have no further items".into()
        }
        _ => format!("is not valid: {}", error.masked_with("it")),
    }
}

fn path(error: &ValidationError<'_>, member: Option<&str>) -> String {
    let member = member.map(|name| LocationSegment::Property(name.into()));
    path_of(error.instance_path().segments().chain(member))
}

pub(crate) fn path_of<'a>(segments: impl Iterator<Item = LocationSegment<'a>>) -> String {
    let mut path = String::new();
    for segment in segments {
        match segment {
            LocationSegment::Index(index) => path += &format!("[{index}]"),
            LocationSegment::Property(name) => {
                let is_plain = |c: char| c.is_alphanumeric() || "_-$@".contains(c);
                if name.is_empty() || name.len() > EXCERPT_CHARS || !name.chars().all(is_plain) {
                    path += &format!("[{}]", quote(&name));
                } else {
                    path.extend([if path.is_empty() { "" } else { "." }, &name]);
                }
            }
        }
    }
    shorten(&path, TEXT_CHARS).into_owned()
}

fn excerpt(value: &Value) -> String {
    match value {
        Value::String(text) => quote(text),
        Value::Array(items) => format!("an array of {}", items.len()),
        Value::Object(_) => "an object".into(),
        scalar => scalar.to_string(),
    }
}

/// The start of `text` in quotes, with nothing in it that a terminal would act on.
pub(crate) fn quote(text: &str) -> String {
    format!("{:?}", shorten(text, EXCERPT_CHARS))
}
