//! One spelling for the texts and numbers that may mean the same. These go into stored keys.

use std::{borrow::Cow, net::IpAddr};

use icu_normalizer::ComposingNormalizerBorrowed;
use jiff::{
    Span, SpanRelativeTo, Timestamp,
    civil::{Date, DateTime, Time},
    tz::TimeZone,
};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};
use url::Url;
use uuid::Uuid;

/// A `format` whose values have more spellings than letter case gives them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Format {
    DateTime,
    Date,
    Time,
    Duration,
    Uuid,
    Uri,
    Address,
    Host,
    Decimal,
}

impl Format {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "date-time" => Self::DateTime,
            "date" => Self::Date,
            "time" => Self::Time,
            "duration" => Self::Duration,
            "uuid" => Self::Uuid,
            "uri" | "iri" | "url" | "uri-reference" | "iri-reference" => Self::Uri,
            "ipv4" | "ipv6" => Self::Address,
            "hostname" | "idn-hostname" => Self::Host,
            "decimal" => Self::Decimal,
            _ => return None,
        })
    }

    /// `None` if the text is not in this format.
    fn respell(self, text: &str) -> Option<String> {
        Some(match self {
            Self::DateTime => match text.parse::<Timestamp>() {
                Ok(instant) => instant.as_nanosecond().to_string(),
                // It has no zone, which passes where formats are not checked.
                Err(_) => text.parse::<DateTime>().ok()?.to_string(),
            },
            Self::Date => text.parse::<Date>().ok()?.to_string(),
            Self::Time => match format!("2000-01-01T{text}").parse::<Timestamp>() {
                Ok(on_some_day) => TimeZone::UTC.to_datetime(on_some_day).time().to_string(),
                Err(_) => text.parse::<Time>().ok()?.to_string(),
            },
            Self::Duration => {
                let span = text.parse::<Span>().ok()?;
                span.to_duration(SpanRelativeTo::days_are_24_hours())
                    .ok()?
                    .as_nanos()
                    .to_string()
            }
            Self::Uuid => Uuid::parse_str(text).ok()?.to_string(),
            Self::Uri => {
                let url = Url::parse(text).ok()?;
                let decoded = percent_encoding::percent_decode_str(url.as_str())
                    .decode_utf8()
                    .ok()?;
                decoded.trim_end_matches('/').to_owned()
            }
            Self::Address => text.parse::<IpAddr>().ok()?.to_canonical().to_string(),
            Self::Host => url::Host::parse(text.trim_end_matches('.'))
                .ok()?
                .to_string(),
            Self::Decimal => decimal(text)?,
        })
    }
}

/// A number in text as [`digits`] would write it, with nothing rounded.
fn decimal(text: &str) -> Option<String> {
    /// Past the exponent of any float. It bounds the zeros that a short text can ask for.
    const MOST_ZEROS: usize = 400;

    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let all = format!("{whole}{fraction}");
    if all.is_empty() || !all.bytes().all(|it| it.is_ascii_digit()) {
        return None;
    }
    let exponent = isize::from(exponent.parse::<i16>().ok()?);
    let reach = Some(exponent.unsigned_abs()).filter(|&it| it <= MOST_ZEROS)?;
    let zeros = "0".repeat(reach);
    let padded = format!("{zeros}{all}{zeros}");
    let (whole, fraction) = padded.split_at((reach + whole.len()).checked_add_signed(exponent)?);
    let sign = if number.starts_with('-') { "-" } else { "" };
    let (whole, fraction) = (
        whole.trim_start_matches('0'),
        fraction.trim_end_matches('0'),
    );
    Some(match (whole, fraction) {
        ("", "") => "0".to_owned(),
        (_, "") => format!("{sign}{whole}"),
        _ => format!("{sign}{whole:0>1}.{fraction}"),
    })
}

/// The text that all values alike to this one have. `None` unless it is a string, number or boolean.
pub(super) fn loose(value: &Value, format: Option<Format>) -> Option<String> {
    let Value::String(text) = value else {
        return plain(value).map(Cow::into_owned);
    };
    let text = text.trim();
    let respelled = format.and_then(|format| format.respell(text));
    let nfkc = ComposingNormalizerBorrowed::new_nfkc();
    // By way of capitals, so that `ß` meets `ss`.
    let folded = nfkc
        .normalize(respelled.as_deref().unwrap_or(text))
        .to_uppercase()
        .to_lowercase();
    let folded = nfkc.normalize(&folded);
    let number = folded
        .strip_prefix('#')
        .filter(|rest| !rest.is_empty() && rest.bytes().all(|it| it.is_ascii_digit()));
    Some(number.unwrap_or(&folded).to_owned())
}

/// A string as it is, or a number or boolean as one would be written in a string.
pub(super) fn plain(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(number) => Some(digits(number).into()),
        Value::Bool(flag) => Some(flag.to_string().into()),
        _ => None,
    }
}

fn digits(number: &Number) -> String {
    match number.as_f64().filter(|_| number.is_f64()) {
        // Adding zero drops the sign of `-0.0`. `Display` writes `7.0` as `7`.
        Some(float) => (float + 0.0).to_string(),
        None => number.to_string(),
    }
}
