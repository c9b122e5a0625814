//! A response as the ledger keeps it.

use std::borrow::Cow;

use base64_simd::STANDARD as BASE64;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body::Body;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;
use tower_classify::{BoxError, http::Buffered};

use crate::body::Json;

/// A response that can be stored if all of its body has been read ahead.
pub(super) struct Stored<B: Body>(pub(super) Response<Buffered<B>>);

#[derive(Serialize, Deserialize)]
struct Fields<'a> {
    status: u16,
    #[serde(borrow)]
    headers: Headers<'a>,
    /// Base64, since a body need not be text. It is read as bytes, which spares a slower scan, and
    /// [`Stored::to_json`] writes it.
    #[serde(borrow, skip_serializing)]
    body: Cow<'a, [u8]>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    trailers: Option<Headers<'a>>,
}

/// A list of names and values, since a name may repeat.
type Headers<'a> = Vec<(&'a str, Octets<'a>)>;

/// A header's value: text where it can be, so that SQL can read it.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Octets<'a> {
    Text(#[serde(borrow)] Cow<'a, str>),
    Binary { base64: String },
}

impl<B: Body<Data = Bytes>> Stored<B> {
    /// `None` if the body is too large, streamed or broken.
    pub(super) fn to_json(&self) -> Option<Json> {
        let body = Some(self.0.body()).filter(|body| body.is_whole())?;
        let fields = Fields {
            status: self.0.status().as_u16(),
            headers: replayable(self.0.headers()),
            body: Cow::default(),
            trailers: body.trailers().map(replayable),
        };
        let head = serde_json::to_string(&fields).ok()?;
        // Base64 needs no escapes, and serde's search for them takes ten times as long as encoding.
        let (head, name, end) = (head.strip_suffix('}')?, r#","body":""#, r#""}"#);
        let length = BASE64.encoded_length(body.bytes().len());
        let mut json = String::with_capacity(head.len() + name.len() + length + end.len());
        json.extend([head, name]);
        BASE64.encode_append(body.bytes(), &mut json);
        json.push_str(end);
        RawValue::from_string(json).ok()
    }
}

impl<B: Body<Data = Bytes>> Serialize for Stored<B> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let unfit = || ser::Error::custom("the body is too large, streamed or broken");
        self.to_json().ok_or_else(unfit)?.serialize(serializer)
    }
}

impl<'de, B: Body<Data = Bytes>> Deserialize<'de> for Stored<B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::restore(Fields::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl<B: Body<Data = Bytes>> Stored<B> {
    fn restore(fields: Fields<'_>) -> Result<Self, BoxError> {
        let body = BASE64.decode_to_vec(&*fields.body)?;
        let trailers = fields.trailers.map(header_map).transpose()?;
        let mut response = Response::new(Buffered::whole(body.into(), trailers));
        *response.status_mut() = StatusCode::from_u16(fields.status)?;
        *response.headers_mut() = header_map(fields.headers)?;
        Ok(Self(response))
    }
}

impl<B: Body> Stored<B> {
    pub(super) fn mark_replayed(&mut self) {
        let yes = HeaderValue::from_static("true");
        self.0.headers_mut().insert(super::IDEMPOTENT_REPLAYED, yes);
    }
}

fn replayable(headers: &HeaderMap) -> Headers<'_> {
    let all = headers
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_bytes()));
    // A cookie is a credential of one client, and the others describe one connection.
    all.filter(|(name, _)| !matches!(*name, "set-cookie" | "connection" | "transfer-encoding"))
        .map(|(name, value)| match str::from_utf8(value) {
            Ok(text) => (name, Octets::Text(text.into())),
            Err(_) => (
                name,
                Octets::Binary {
                    base64: BASE64.encode_to_string(value),
                },
            ),
        })
        .collect()
}

fn header_map(headers: Headers<'_>) -> Result<HeaderMap, BoxError> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let value = match value {
            Octets::Text(text) => HeaderValue::from_bytes(text.as_bytes())?,
            Octets::Binary { base64 } => BASE64.decode_to_vec(base64)?.try_into()?,
        };
        map.try_append(HeaderName::try_from(name)?, value)?;
    }
    Ok(map)
}
