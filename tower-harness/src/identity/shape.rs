//! What a schema says about which values are equal, and nothing else of it.
//!
//! A shape is stored with its recipe. It stays the same when a description or a limit changes.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ptr,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower_schema::Limits;

use super::{branches, spelling::Format};

/// Past this many, the rest of a schema is taken to say nothing.
const MAX_NODES: usize = 4096;

/// The places of a schema. The first is its root, and they may refer to each other in a circle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Shape {
    nodes: Vec<Node>,
    /// The arguments that every call has, and not as null.
    pub(super) required: BTreeSet<String>,
}

/// One place in a schema, with every branch of its combinators merged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Node {
    pub(super) properties: BTreeMap<String, Property>,
    /// Whether members that it does not name are entries of a map.
    is_map: bool,
    pub(super) entries: Option<usize>,
    pub(super) first_items: Vec<Option<usize>>,
    pub(super) items: Option<usize>,
    pub(super) is_set: bool,
    pub(super) format: Option<Format>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Property {
    pub(super) node: Option<usize>,
    /// The default in each branch that gives one.
    pub(super) defaults: Vec<Value>,
    /// Whether all branches give the same.
    pub(super) has_one_default: bool,
}

impl Property {
    /// What leaving it out certainly means.
    pub(super) fn default(&self) -> Option<&Value> {
        self.defaults.first().filter(|_| self.has_one_default)
    }
}

impl Node {
    /// Whether a member that it does not name is a value like any other.
    pub(super) fn takes_any_name(&self) -> bool {
        self.is_map || self.properties.is_empty()
    }
}

impl Shape {
    pub(super) fn of(root: &Value) -> Self {
        // Any crate in a build can make serde_json keep the order of keys, which must not change a recipe.
        let root = &mut root.clone();
        root.sort_all_objects();
        let root = &*root;
        let mut compiler = Compiler {
            root,
            places: vec![branches(root, [root])],
            known: HashMap::new(),
        };
        let mut nodes = Vec::new();
        while let Some(place) = compiler.places.get(nodes.len()).cloned() {
            nodes.push(compiler.node(&place));
        }
        let required = root["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .filter(|name| !is_nullable(root, &root["properties"][name]));
        Self {
            nodes,
            required: required.map(str::to_owned).collect(),
        }
    }

    /// Every default, with the name of its property.
    pub(super) fn defaults(&self) -> Vec<(&String, &Value)> {
        let properties = self.nodes.iter().flat_map(|node| &node.properties);
        properties
            .filter_map(|(name, property)| Some((name, property.default()?)))
            .collect()
    }

    /// Spells out in `value`, which is at the node `at`, each `wanted` default that it leaves out.
    pub(super) fn fill(&self, at: Option<usize>, value: &mut Value, wanted: fn(&Value) -> bool) {
        let node = self.node(at);
        match value {
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| self.fill(node.items, item, wanted)),
            Value::Object(members) => {
                for (name, property) in &node.properties {
                    match (
                        members.get_mut(name),
                        property.default().filter(|it| wanted(it)),
                    ) {
                        (Some(member), _) => self.fill(property.node, member, wanted),
                        (None, Some(default)) => {
                            drop(members.insert(name.clone(), default.clone()))
                        }
                        (None, None) => {}
                    }
                }
            }
            _ => {}
        }
    }

    pub(super) fn root(&self) -> &Node {
        self.node(Some(0))
    }

    pub(super) fn node(&self, at: Option<usize>) -> &Node {
        static ANY: Node = Node {
            properties: BTreeMap::new(),
            is_map: false,
            entries: None,
            first_items: Vec::new(),
            items: None,
            is_set: false,
            format: None,
        };
        at.and_then(|at| self.nodes.get(at)).unwrap_or(&ANY)
    }
}

struct Compiler<'a> {
    root: &'a Value,
    /// For each node, the schemas that apply there.
    places: Vec<Vec<&'a Value>>,
    known: HashMap<Vec<*const Value>, usize>,
}

impl<'a> Compiler<'a> {
    fn node(&mut self, place: &[&'a Value]) -> Node {
        let all =
            |keyword: &'static str| place.iter().filter_map(move |schema| schema.get(keyword));
        let mut named = BTreeMap::<_, Vec<_>>::new();
        for (name, schema) in all("properties").filter_map(Value::as_object).flatten() {
            named.entry(name.clone()).or_default().push(schema);
        }
        let patterns = all("patternProperties")
            .filter_map(Value::as_object)
            .flat_map(|it| it.values());
        let others = all("additionalProperties").chain(all("unevaluatedProperties"));
        let entries: Vec<_> = patterns
            .chain(others.filter(|it| it.as_object().is_some_and(|it| !it.is_empty())))
            .collect();
        // Before draft 2020-12, a list under `items` gave the first ones.
        let tuples: Vec<_> = all("prefixItems")
            .chain(all("items"))
            .filter_map(Value::as_array)
            .collect();
        let first = |at: usize| tuples.iter().filter_map(move |tuple| tuple.get(at));
        let longest = tuples.iter().map(|tuple| tuple.len()).max().unwrap_or(0);
        Node {
            properties: named
                .into_iter()
                .map(|(name, schemas)| (name, self.property(schemas)))
                .collect(),
            is_map: !entries.is_empty() || all("propertyNames").next().is_some(),
            entries: self.place(entries),
            first_items: (0..longest).map(|at| self.place(first(at))).collect(),
            items: self.place(all("items").chain(all("additionalItems"))),
            is_set: all("uniqueItems").any(|unique| unique == true),
            format: all("format")
                .find_map(|name| Format::named(name.as_str()?))
                .or(is_decimal(place).then_some(Format::Decimal)),
        }
    }

    fn property(&mut self, schemas: Vec<&'a Value>) -> Property {
        let default = |&schema| {
            branches(self.root, [schema])
                .into_iter()
                .find_map(default_of)
        };
        let mut each: Vec<_> = schemas.iter().map(default).collect();
        each.dedup();
        Property {
            has_one_default: matches!(each[..], [Some(_)]),
            defaults: each.into_iter().flatten().cloned().collect(),
            node: self.place(schemas),
        }
    }

    /// The node for these schemas, unless they say nothing that matters here.
    fn place(&mut self, schemas: impl IntoIterator<Item = &'a Value>) -> Option<usize> {
        const TELLING: [&str; 8] = [
            "properties",
            "patternProperties",
            "additionalProperties",
            "unevaluatedProperties",
            "items",
            "prefixItems",
            "uniqueItems",
            "format",
        ];
        let mut place = branches(self.root, schemas);
        if !is_decimal(&place) {
            place.retain(|schema| TELLING.iter().any(|keyword| schema.get(keyword).is_some()));
        }
        let name: Vec<_> = place.iter().map(|&schema| ptr::from_ref(schema)).collect();
        if !place.is_empty() && !self.known.contains_key(&name) && self.places.len() < MAX_NODES {
            self.known.insert(name.clone(), self.places.len());
            self.places.push(place);
        }
        self.known.get(&name).copied()
    }
}

/// One that is deeper than any argument may be is left out: its recipe could not be read again.
pub(super) fn default_of(schema: &Value) -> Option<&Value> {
    const AS_ARGUMENTS: Limits = Limits::new().max_bytes(usize::MAX).max_depth(100);
    schema
        .get("default")
        .filter(|default| AS_ARGUMENTS.check(default).is_ok())
}

fn is_nullable(root: &Value, schema: &Value) -> bool {
    branches(root, [schema])
        .into_iter()
        .any(|branch| has_type(branch, "null") || branch["nullable"] == true)
}

/// A place that takes a number or a string is how Pydantic and others describe an exact amount.
fn is_decimal(place: &[&Value]) -> bool {
    let takes = |name| place.iter().any(|schema| has_type(schema, name));
    takes("number") && takes("string")
}

fn has_type(schema: &Value, name: &str) -> bool {
    let mut types = schema["type"].as_array().into_iter().flatten();
    schema["type"] == name || types.any(|it| it == name)
}
