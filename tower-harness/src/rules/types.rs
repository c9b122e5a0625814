//! What a schema says that a rule will find in the arguments.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt, ptr,
    sync::Arc,
};

use serde_json::{Number, Value};
use tower_schema::type_name;

use crate::identity::branches;

/// Past this many places, the rest of a schema is taken to say nothing.
const MAX_PLACES: usize = 4096;
/// Up to here, a double holds every whole number.
const EXACT: u64 = 1 << 53;

/// The type of a value, if it is not null.
#[derive(Clone, Debug)]
pub(super) enum Type {
    /// Not known before the call.
    Any,
    Bool,
    Int,
    Double,
    String,
    List(Arc<Self>),
    Map(Arc<Members>),
}

#[derive(Debug)]
pub(super) struct Members {
    pub(super) named: BTreeMap<String, Type>,
    /// The type of those that the schema does not name, if it expects any.
    pub(super) others: Option<Type>,
}

impl Type {
    pub(super) fn of_arguments(schema: &Value) -> Self {
        let mut reader = Reader {
            root: schema,
            above: Vec::new(),
            places: 0,
        };
        reader.map(&branches(schema, [schema]))
    }

    pub(super) fn any_list() -> Self {
        Self::List(Arc::new(Self::Any))
    }

    pub(super) fn any_map() -> Self {
        Self::Map(Arc::new(Members {
            named: BTreeMap::new(),
            others: Some(Self::Any),
        }))
    }

    /// `value` for CEL. The schema decides a number's kind, since `7` and `7.0` are the same call.
    pub(super) fn convert(&self, value: &Value) -> cel::Value {
        match value {
            Value::Null => cel::Value::Null,
            Value::Bool(flag) => cel::Value::Bool(*flag),
            Value::String(text) => text.as_str().into(),
            Value::Number(number) => self.convert_number(number),
            Value::Array(items) => {
                let of_items = match self {
                    Self::List(of_items) => of_items,
                    _ => &Self::Any,
                };
                Vec::from_iter(items.iter().map(|item| of_items.convert(item))).into()
            }
            Value::Object(members) => {
                let convert = |(name, member): (&String, _)| {
                    let known = match self {
                        Self::Map(members) => members.get(name),
                        _ => None,
                    };
                    (name.clone(), known.unwrap_or(&Self::Any).convert(member))
                };
                let members: HashMap<_, _> = members.iter().map(convert).collect();
                members.into()
            }
        }
    }

    fn convert_number(&self, number: &Number) -> cel::Value {
        let double = number.as_f64().unwrap_or(f64::NAN);
        let is_whole = double.fract() == 0.0 && double.abs() <= EXACT as f64;
        match (number.as_i64(), number.as_u64()) {
            (Some(int), _) if int.unsigned_abs() > EXACT => cel::Value::Int(int),
            (None, Some(uint)) => cel::Value::UInt(uint),
            _ if is_whole && !matches!(self, Self::Double) => cel::Value::Int(double as i64),
            _ => cel::Value::Float(double),
        }
    }
}

impl Members {
    pub(super) fn get(&self, name: &str) -> Option<&Type> {
        self.named.get(name).or(self.others.as_ref())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Any => "a value",
            Self::Bool => "a bool",
            Self::Int => "an int",
            Self::Double => "a double",
            Self::String => "a string",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
        })
    }
}

struct Reader<'a> {
    root: &'a Value,
    /// The schemas on the way here, since one may refer to itself.
    above: Vec<&'a Value>,
    places: usize,
}

impl<'a> Reader<'a> {
    fn read(&mut self, schemas: Vec<&'a Value>) -> Type {
        let is_above = |schema| self.above.iter().any(|&it| ptr::eq(it, schema));
        let Some(&first) = schemas.first().filter(|&&first| !is_above(first)) else {
            return Type::Any;
        };
        self.places += 1;
        let place = branches(self.root, schemas);
        let kinds = Vec::from_iter(
            place
                .iter()
                .flat_map(|it| kinds(it))
                .collect::<BTreeSet<_>>(),
        );
        self.above.push(first);
        let read = match kinds[..] {
            ["boolean"] => Type::Bool,
            ["integer"] => Type::Int,
            ["number"] | ["integer", "number"] => Type::Double,
            ["string"] => Type::String,
            _ if self.places > MAX_PLACES => Type::Any,
            ["array"] if all(&place, "prefixItems").next().is_some() => Type::any_list(),
            ["array"] => Type::List(Arc::new(self.read(all(&place, "items").collect()))),
            ["object"] => self.map(&place),
            _ => Type::Any,
        };
        self.above.pop();
        read
    }

    fn map(&mut self, place: &[&'a Value]) -> Type {
        let mut named = BTreeMap::<_, Vec<_>>::new();
        for (name, schema) in all(place, "properties")
            .filter_map(Value::as_object)
            .flatten()
        {
            named.entry(name.clone()).or_default().push(schema);
        }
        let patterns = all(place, "patternProperties").filter_map(Value::as_object);
        let others = all(place, "additionalProperties").chain(all(place, "unevaluatedProperties"));
        let others: Vec<_> = (others.filter(|it| **it != false))
            .chain(patterns.flat_map(|it| it.values()))
            .collect();
        Type::Map(Arc::new(Members {
            others: (named.is_empty() || !others.is_empty()).then(|| self.read(others)),
            named: (named.into_iter())
                .map(|(name, schemas)| (name, self.read(schemas)))
                .collect(),
        }))
    }
}

fn all<'a>(place: &[&'a Value], keyword: &'static str) -> impl Iterator<Item = &'a Value> {
    place.iter().filter_map(move |schema| schema.get(keyword))
}

/// The types other than null that one schema names, or that its listed values have.
fn kinds(schema: &Value) -> Vec<&str> {
    let mut kinds: Vec<_> = match &schema["type"] {
        Value::String(kind) => vec![kind.as_str()],
        Value::Array(kinds) => kinds.iter().filter_map(Value::as_str).collect(),
        _ => (schema["enum"].as_array().into_iter().flatten())
            .chain(schema.get("const"))
            .map(type_name)
            .collect(),
    };
    kinds.retain(|&kind| kind != "null");
    kinds
}
