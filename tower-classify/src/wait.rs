//! The waits that a server asks for.

use std::time::Duration;

/// Longer than anyone waits, yet safe to add to an instant.
const LONGEST: f64 = u32::MAX as f64;

/// A decimal number of units, of which `per_second` make a second.
pub(crate) fn from_decimal(text: &str, per_second: f64) -> Option<Duration> {
    // `f64` would also read signs, exponents, "inf" and "NaN".
    if !text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.')) {
        return None;
    }
    let seconds = (text.parse::<f64>().ok()? / per_second).min(LONGEST);
    // Over a long wait a float is off by some nanoseconds, which the nearest microsecond mends.
    Some(Duration::from_micros((seconds * 1e6).round() as u64))
}
