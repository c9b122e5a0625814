//! A response as the ledger keeps it.

use std::fmt;

use base64_simd::STANDARD as BASE64;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body::Body;
use serde::{Deserialize, Deserializer, de};
use tower_classify::http::Buffered;

use crate::body::{Json, Keep, Writer, name};

/// A response that can be stored if all of its body has been read ahead.
pub(super) struct Stored<B: Body>(pub(super) Response<Buffered<B>>);

#[derive(Deserialize)]
struct Fields<'a> {
    status: u16,
    headers: Headers,
    /// Base64, since escaping a document's quotes and reading them back takes several times as long.
    body: &'a str,
    trailers: Option<Box<Headers>>,
}

/// `None` if the body is too large, streamed or broken.
pub(super) fn to_json<B: Body<Data = Bytes>>(response: &Response<Buffered<B>>) -> Option<Json> {
    let body = Some(response.body()).filter(|body| body.is_whole())?;
    Some(Json::write(256 + body.bytes().len() * 4 / 3, |out| {
        out.raw("{\"status\":")
            .raw(response.status().as_str())
            .field(name!("headers"), Some(response.headers()), Headers::write)
            .field(name!("body"), Some(&body.bytes()[..]), Writer::base64)
            .field(name!("trailers"), body.trailers(), Headers::write)
            .raw("}")
    }))
}

impl<B: Body<Data = Bytes>> Keep for Stored<B> {
    /// The limit is on the body as it came, and reading it ahead has seen to that.
    fn keep(&self, _limit: usize) -> Option<Json> {
        to_json(&self.0)
    }
}

impl<'de, B: Body<Data = Bytes>> Deserialize<'de> for Stored<B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Fields::deserialize(deserializer)?;
        let body = BASE64
            .decode_to_vec(fields.body)
            .map_err(de::Error::custom)?;
        let trailers = fields.trailers.map(|trailers| trailers.0);
        let mut response = Response::new(Buffered::whole(body.into(), trailers));
        *response.status_mut() = StatusCode::from_u16(fields.status).map_err(de::Error::custom)?;
        *response.headers_mut() = fields.headers.0;
        Ok(Self(response))
    }
}

impl<B: Body> Stored<B> {
    pub(super) fn mark_replayed(&mut self) {
        let yes = HeaderValue::from_static("true");
        self.0.headers_mut().insert(super::IDEMPOTENT_REPLAYED, yes);
    }
}

/// A list of names and values, since a name may repeat.
struct Headers(HeaderMap);

/// A cookie is a credential of one client, and the others describe one connection.
fn is_replayable(name: &HeaderName) -> bool {
    !matches!(
        name.as_str(),
        "set-cookie" | "connection" | "transfer-encoding"
    )
}

impl Headers {
    fn write<'w>(out: &'w mut Writer, headers: &HeaderMap) -> &'w mut Writer {
        let kept = headers.iter().filter(|(name, _)| is_replayable(name));
        out.list(kept, |out, (name, value)| {
            let out = out.raw("[").text(name.as_str()).raw(",");
            Octets::write(out, value.as_bytes()).raw("]")
        })
    }
}

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(HeadersVisitor).map(Self)
    }
}

struct HeadersVisitor;

impl<'de> de::Visitor<'de> for HeadersVisitor {
    type Value = HeaderMap;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of names and values")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<HeaderMap, A::Error> {
        let mut headers = HeaderMap::new();
        while let Some((name, value)) = list.next_element::<(&str, Octets)>()? {
            let name = HeaderName::try_from(name).map_err(de::Error::custom)?;
            let value = HeaderValue::from_maybe_shared(value.0).map_err(de::Error::custom)?;
            headers.try_append(name, value).map_err(de::Error::custom)?;
        }
        Ok(headers)
    }
}

/// A header's value: a string if it is text, so that SQL can read it, or else `{"base64": "…"}`.
struct Octets(Bytes);

impl Octets {
    fn write<'w>(out: &'w mut Writer, bytes: &[u8]) -> &'w mut Writer {
        match str::from_utf8(bytes) {
            Ok(text) => out.text(text),
            Err(_) => out.raw("{\"base64\":").base64(bytes).raw("}"),
        }
    }
}

impl<'de> Deserialize<'de> for Octets {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer
            .deserialize_any(OctetsVisitor)
            .map(|bytes| Self(bytes.into()))
    }
}

struct OctetsVisitor;

impl<'de> de::Visitor<'de> for OctetsVisitor {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, or an object with base64")
    }

    fn visit_str<E>(self, text: &str) -> Result<Vec<u8>, E> {
        Ok(text.into())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Vec<u8>, A::Error> {
        match map.next_entry::<&str, &str>()? {
            Some(("base64", text)) => BASE64.decode_to_vec(text).map_err(de::Error::custom),
            _ => Err(de::Error::missing_field("base64")),
        }
    }
}
