//! Arguments whose names the schema does not have.

use serde_json::Value;

use super::types::Type;

/// Whether `value` has a member, at any depth, that a tool may take for one that the schema names.
///
/// Go's `encoding/json` reads `BCC` as `bcc`, and protobuf's JSON reads `amountCents` as
/// `amount_cents`. A rule would then judge one value, and the tool would use another.
pub(super) fn has_lookalike(of: &Type, value: &Value) -> bool {
    match (of, value) {
        (Type::List(item), Value::Array(items)) => items.iter().any(|it| has_lookalike(item, it)),
        (Type::Map(members), Value::Object(given)) => given.iter().any(|(name, member)| {
            let is_lookalike = !members.named.contains_key(name)
                && (members.named.keys()).any(|known| folded(known).eq(folded(name)));
            is_lookalike || (members.get(name)).is_some_and(|of| has_lookalike(of, member))
        }),
        _ => false,
    }
}

/// By way of capitals, so that `ſ` meets `s`.
fn folded(name: &str) -> impl Iterator<Item = char> {
    let letters = name.chars().filter(|it| !matches!(it, '_' | '-'));
    letters
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
}

/// The names of those `arguments` for which `schema` has no place.
pub(crate) fn unknown_arguments<'a>(schema: &Value, arguments: &'a Value) -> Vec<&'a str> {
    let (Type::Map(members), Some(given)) = (Type::of_arguments(schema), arguments.as_object())
    else {
        return Vec::new();
    };
    let names = given.keys().map(String::as_str);
    names.filter(|it| members.get(it).is_none()).collect()
}
