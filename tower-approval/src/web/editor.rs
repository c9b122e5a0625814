//! The form in which a reviewer changes arguments.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use tower_classify::json::{Segment, first_inexact};

use super::markup::{hidden, json_text};
use crate::{EditFault, Request};

/// With more arguments than this, they are edited as JSON.
const MAX_FIELDS: usize = 100;
const WHOLE: &str = "arguments";

pub(super) struct Editor {
    pub(super) fields: Vec<Field>,
    /// What is wrong with no one field.
    pub(super) problems: Vec<String>,
}

pub(super) struct Field {
    /// Its name in the form.
    pub(super) id: String,
    /// The argument, unless the field holds them all.
    pub(super) name: Option<String>,
    /// The schema's description of it.
    pub(super) hint: Option<String>,
    pub(super) typed: String,
    pub(super) is_json: bool,
    pub(super) problems: Vec<String>,
    is_integer: bool,
    original: Value,
}

impl Editor {
    /// A field for each argument, or one for all as JSON.
    pub(super) fn new(request: &Request, as_json: bool) -> Self {
        let schema = request.schema().unwrap_or_default();
        let field = |(index, (name, value)): (usize, (&String, &Value))| {
            let rules = &schema["properties"][name];
            Field {
                name: Some(name.clone()),
                hint: rules["description"].as_str().map(Into::into),
                is_integer: rules["type"] == "integer",
                ..Field::new(format!("field-{index}"), value)
            }
        };
        let fields = match &request.arguments {
            Value::Object(all) if !as_json && (1..=MAX_FIELDS).contains(&all.len()) => {
                // A form names fields by place, and may go to a build that orders keys otherwise.
                let sorted: BTreeMap<_, _> = all.iter().collect();
                sorted.into_iter().enumerate().map(field).collect()
            }
            whole => vec![Field::new(WHOLE.into(), whole)],
        };
        Self {
            fields,
            problems: Vec::new(),
        }
    }

    /// The editor as a browser sent it back.
    pub(super) fn submitted(request: &Request, form: &HashMap<String, String>) -> Self {
        let mut editor = Self::new(request, form.contains_key(WHOLE));
        for field in &mut editor.fields {
            match form.get(&field.id) {
                // A browser sends every line break as CR LF.
                Some(typed) => field.typed = typed.replace("\r\n", "\n"),
                None => field.problems.push("The form lacked this field.".into()),
            }
        }
        editor
    }

    pub(super) fn is_json(&self) -> bool {
        self.fields.iter().any(|field| field.name.is_none())
    }

    /// The arguments that were typed. If they cannot be read, their fields say why.
    pub(super) fn arguments(&mut self) -> Option<Value> {
        let mut arguments = Value::Null;
        for field in &mut self.fields {
            match (field.value(), &field.name) {
                (Ok(value), Some(name)) => arguments[name] = value,
                (Ok(value), None) => arguments = value,
                (Err(why), _) => field.problems.push(why),
            }
        }
        let is_read = self.fields.iter().all(|field| field.problems.is_empty());
        is_read.then_some(arguments)
    }

    /// Puts each fault beside its field. One that names none is about the only field that changed.
    pub(super) fn blame(&mut self, faults: Vec<EditFault>) {
        let is_changed = |field: &Field| field.value().as_ref() != Ok(&field.original);
        let changed: Vec<_> = (0..self.fields.len())
            .filter(|&index| is_changed(&self.fields[index]))
            .collect();
        for EditFault { field, message } in faults {
            let named = (self.fields.iter()).position(|it| it.name.is_none() || it.name == field);
            match (named, &changed[..]) {
                (Some(index), _) | (None, &[index]) => self.fields[index].problems.push(message),
                _ => self.problems.push(message),
            }
        }
    }
}

impl Field {
    fn new(id: String, value: &Value) -> Self {
        // A browser would change such characters, or hide them from the person who types.
        let is_plain = |text: &&str| !text.contains('\r') && hidden(text, true).next().is_none();
        let plain = value.as_str().filter(is_plain);
        Self {
            id,
            name: None,
            hint: None,
            typed: plain.map_or_else(|| json_text(value), Into::into),
            is_json: plain.is_none(),
            problems: Vec::new(),
            is_integer: false,
            original: value.clone(),
        }
    }

    /// The height of its box. With 1, it is a single line.
    pub(super) fn rows(&self) -> usize {
        let wrapped = |line: &str| 1 + line.chars().count() / 36;
        self.typed.split('\n').map(wrapped).sum::<usize>().min(20)
    }

    /// Whether the box needs to say that it holds JSON.
    pub(super) fn needs_quotes(&self) -> bool {
        self.is_json && self.name.is_some() && !self.original.is_number()
    }

    fn value(&self) -> Result<Value, String> {
        if !self.is_json {
            return Ok(self.typed.as_str().into());
        }
        let value: Value = match serde_json::from_str(&self.typed) {
            Ok(value) => value,
            Err(_) if self.original.is_number() => {
                return Err("This is not a number. Type digits, with no commas or spaces.".into());
            }
            Err(error) => return Err(format!("This is not JSON: {error}.")),
        };
        check_numbers(&self.typed)?;
        // The schema would take 35.00 for 35, which is seldom what the person meant.
        if self.is_integer && value.is_f64() && value != self.original {
            return Err("This must be a whole number, with no decimal point.".into());
        }
        Ok(value)
    }
}

/// Refuses JSON text with a number that would not be sent as it was written.
pub(super) fn check_numbers(json: &str) -> Result<(), String> {
    let Some(number) = first_inexact(json) else {
        return Ok(());
    };
    let segment = |segment| match segment {
        Segment::Index(index) => format!("/{index}"),
        Segment::Key(key) => format!("/{key}"),
    };
    let place: String = number.path.into_iter().map(segment).collect();
    let at = if place.is_empty() { "" } else { " at " };
    Err(format!(
        "The number{at}{place} would be rounded, so write it as a string if one is allowed there, \
         or, if it need not be exact, with at most 15 digits and an exponent."
    ))
}
