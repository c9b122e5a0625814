//! Whether a number survives parsing.

use serde_json::Number;

/// From here on, a float no longer holds every integer.
const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;
/// A float keeps this many decimal digits, whatever they are.
const SAFE_DIGITS: usize = 15;

/// Whether parsing would turn `literal` into another integer. Fractions round as they do anywhere.
pub(crate) fn changes_an_integer(literal: &str) -> bool {
    if literal.len() <= SAFE_DIGITS {
        return false;
    }
    literal.parse::<Number>().is_ok_and(|number| {
        let is_large = number.as_f64().is_some_and(|n| n.abs() >= EXACT_INTEGERS);
        is_large && !is_kept(literal, &number)
    })
}

/// Whether `number` is written back with the value that `literal` has.
pub(crate) fn is_kept(literal: &str, number: &Number) -> bool {
    let is_written_as_integer = !literal.contains(['.', 'e', 'E']);
    !number.is_f64() || !is_written_as_integer && digits(literal) == digits(&number.to_string())
}

fn digits(literal: &str) -> String {
    let mantissa = literal.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').into()
}
