//! Whether a number survives being parsed into a `Value` and written again.

use serde_json::Number;

/// A float keeps this many decimal digits, whatever they are.
const SAFE_DIGITS: usize = 15;
/// This many digits tell any float from its neighbours, so a printer has no need of more.
const PRINTED_DIGITS: usize = 17;
/// No integer of a smaller magnitude is parsed as a float.
const SMALLEST_ROUNDED_INTEGER: f64 = (1u64 << 63) as f64;

/// Whether whoever reads `literal` after it has been through a `Value` gets the same number.
pub fn is_exact(literal: &str) -> bool {
    if literal.len() <= SAFE_DIGITS && !literal.contains(['e', 'E']) {
        return true;
    }
    let Ok(number) = literal.parse::<Number>() else {
        return false;
    };
    let Some(float) = number.as_f64().filter(|_| number.is_f64()) else {
        return true;
    };
    let has_digits_of = |text: String| digits(literal).eq(digits(&text));
    if !literal.contains(['.', 'e', 'E']) {
        // It goes on as a float's text. One reader takes that as a decimal and another as a float,
        // and both must get this integer.
        return has_digits_of(number.to_string()) && format!("{float:.0}") == literal;
    }
    match digits(literal).count() {
        0 => true,
        ..=SAFE_DIGITS if float.is_normal() => true,
        // `0.10000000000000001` goes on as `0.1`, but it is only how C prints that float.
        count @ ..=PRINTED_DIGITS => {
            has_digits_of(number.to_string()) || has_digits_of(format!("{float:.*e}", count - 1))
        }
        _ => false,
    }
}

/// Whether parsing may have made `number` out of an integer that did not fit 64 bits.
pub fn may_be_rounded_integer(number: &Number) -> bool {
    let is_large = |float: f64| float.abs() >= SMALLEST_ROUNDED_INTEGER;
    number.is_f64() && number.as_f64().is_some_and(is_large)
}

/// The significant digits.
fn digits(literal: &str) -> impl Iterator<Item = u8> {
    let mantissa = literal.split(['e', 'E']).next().unwrap_or_default();
    let significant = mantissa.trim_matches(['-', '.', '0']);
    significant.bytes().filter(u8::is_ascii_digit)
}
