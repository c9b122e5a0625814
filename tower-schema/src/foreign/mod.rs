//! Translates someone else's schema into draft 2020-12, leaving out what cannot be understood.
//!
//! The translation may accept more than its source, and never less. So a keyword that turns a
//! check around, such as `not`, is kept only if all that it holds was translated exactly.

mod keywords;

use std::{collections::BTreeSet, ptr};

use serde_json::{Map, Value, json};

use self::keywords::{Draft, Kind};
use crate::references::Place;

pub(crate) struct Translation {
    pub(crate) schema: Value,
    /// The keywords that were left out, each as `#/pointer`.
    pub(crate) ignored: Vec<String>,
}

pub(crate) fn translate(root: &Value, checks_formats: bool) -> Translation {
    let run = |references_are_exact| {
        let mut translator = Translator {
            root,
            draft: Draft::of(root),
            checks_formats,
            references_are_exact,
            referents: Vec::new(),
            loosenings: 0,
            ignored: BTreeSet::new(),
        };
        (translator.document(), translator)
    };
    let (schema, translator) = match run(true) {
        (_, first) if first.loosenings > 0 && !first.referents.is_empty() => run(false),
        exact => exact,
    };
    let ignored = translator.ignored.into_iter().collect();
    Translation { schema, ignored }
}

struct Translator<'a> {
    root: &'a Value,
    draft: Draft,
    checks_formats: bool,
    references_are_exact: bool,
    /// What references lead to. Each becomes the entry of `$defs` that its index names.
    referents: Vec<Place<'a>>,
    /// Rises whenever the translation comes to accept more than its source.
    loosenings: usize,
    ignored: BTreeSet<String>,
}

impl<'a> Translator<'a> {
    fn document(&mut self) -> Value {
        let mut document = self.schema(&Place::root(self.root));
        let mut definitions = Map::new();
        while let Some(referent) = self.referents.get(definitions.len()).cloned() {
            definitions.insert(definitions.len().to_string(), self.schema(&referent));
        }
        if !definitions.is_empty() {
            document["$defs"] = definitions.into();
        }
        document
    }

    fn schema(&mut self, place: &Place<'a>) -> Value {
        let source = match place.value {
            Value::Object(source) => source,
            Value::Bool(_) => return place.value.clone(),
            _ => {
                self.ignore(place);
                return true.into();
            }
        };
        let only_reference = self.draft <= Draft::Seven && place.value["$ref"].is_string();
        let (mut out, mut loosened, before) = (Map::new(), Vec::new(), self.loosenings);
        for (keyword, value) in source {
            let is_absent = value.is_null() && keyword != "const";
            let applies = !is_absent && (!only_reference || keyword == "$ref");
            let Some(kind) = Kind::of(keyword, self.draft).filter(|_| applies) else {
                continue;
            };
            let (member, before) = (place.member(keyword, value), self.loosenings);
            match self.keyword(kind, &member) {
                Some(translated) => drop(out.insert(keyword.clone(), translated)),
                None if keyword == "format" && !self.checks_formats => self.loosenings += 1,
                None => self.ignore(&member),
            }
            if self.loosenings > before {
                loosened.push(keyword.as_str());
            }
        }
        keywords::modernize(&mut out);
        let is_exact = self.loosenings == before;
        self.keep_loose(&mut out, &loosened, is_exact, place);
        if place.value["nullable"] != true {
            return out.into();
        }
        // Not every validator reads it.
        self.loosenings += 1;
        json!({ "anyOf": [out, { "type": "null" }] })
    }

    fn keyword(&mut self, kind: Kind, place: &Place<'a>) -> Option<Value> {
        match (kind, place.value) {
            (Kind::Plain(is_valid), value) => is_valid(value).then(|| value.clone()),
            (Kind::Names, Value::Array(names)) => keywords::distinct_names(names),
            (Kind::Format, Value::String(_)) => self.checks_formats.then(|| place.value.clone()),
            (Kind::Reference, Value::String(reference)) => self.reference(reference, place),
            (Kind::Schemas | Kind::Items, Value::Array(schemas)) if !schemas.is_empty() => {
                let each = schemas.iter().enumerate();
                Some(
                    each.map(|(at, it)| self.schema(&place.member(at, it)))
                        .collect(),
                )
            }
            (Kind::Schema | Kind::Items, Value::Object(_) | Value::Bool(_)) => {
                Some(self.schema(place))
            }
            (Kind::Map { each, by_pattern }, Value::Object(members)) => {
                let mut translated = Map::new();
                for (name, value) in members {
                    if by_pattern && !keywords::is_pattern(name) {
                        return None;
                    }
                    let member = place.member(name, value);
                    let value = each.iter().find_map(|&kind| self.keyword(kind, &member));
                    // The name stays known, for `additionalProperties`.
                    let value = value.or_else(|| {
                        self.ignore(&member);
                        self.keyword(each[0], &Place::root(&Value::Bool(true)))
                    });
                    translated.extend(value.map(|value| (name.clone(), value)));
                }
                Some(translated.into())
            }
            _ => None,
        }
    }

    fn reference(&mut self, reference: &str, from: &Place<'a>) -> Option<Value> {
        let referent = from.follow(reference, self.root)?;
        let is_same = |known: &Place<'_>| ptr::eq(known.value, referent.value);
        let index = self.referents.iter().position(is_same).unwrap_or_else(|| {
            self.referents.push(referent);
            self.referents.len() - 1
        });
        self.loosenings += usize::from(!self.references_are_exact);
        Some(format!("#/$defs/{index}").into())
    }

    /// Takes out each keyword that would refuse more, now that those in `loosened` accept more.
    fn keep_loose(
        &mut self,
        out: &mut Map<String, Value>,
        loosened: &[&str],
        is_exact: bool,
        place: &Place<'a>,
    ) {
        let lost = |keyword| loosened.contains(&keyword) && !out.contains_key(keyword);
        let dependents = [
            ("not", loosened.contains(&"not")),
            ("if", loosened.contains(&"if")),
            ("maxContains", loosened.contains(&"contains")),
            ("items", lost("prefixItems")),
            (
                "additionalProperties",
                lost("properties") || lost("patternProperties"),
            ),
            ("unevaluatedItems", !is_exact),
            ("unevaluatedProperties", !is_exact),
        ];
        for (keyword, is_unsound) in dependents {
            if is_unsound && out.remove(keyword).is_some() {
                self.ignore(&place.member(keyword, &Value::Null));
            }
        }
        // Two branches may now take one value.
        if loosened.contains(&"oneOf")
            && let Some(branches) = out.remove("oneOf")
        {
            require(out, "anyOf", branches);
        }
        // Python's `\w` takes `ö` and JavaScript's does not, so such text is the tool's to judge.
        if out.get("pattern").is_some_and(keywords::depends_on_engine) {
            let ascii = json!({ "pattern": r"^[\x00-\x7F]*$" });
            let rule = json!({ "if": ascii, "then": { "pattern": out.remove("pattern") } });
            require(out, "allOf", json!([rule]));
            self.loosenings += 1;
        }
    }

    fn ignore(&mut self, place: &Place<'_>) {
        self.loosenings += 1;
        self.ignored.insert(place.pointer.clone());
    }
}

/// Adds a combinator to a schema that may have one of that name already.
fn require(schema: &mut Map<String, Value>, keyword: &str, parts: Value) {
    if !schema.contains_key(keyword) {
        schema.insert(keyword.into(), parts);
    } else if let Value::Array(all) = schema.entry("allOf").or_insert(json!([])) {
        all.push(json!({ keyword: parts }));
    }
}
