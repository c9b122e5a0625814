//! A response as the ledger keeps it.

use std::{borrow::Cow, fmt};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body::Body;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use tower_classify::http::Buffered;

/// A response that can be stored if all of its body has been read ahead.
pub(super) struct Stored<B: Body>(pub(super) Response<Buffered<B>>);

#[derive(Serialize, Deserialize)]
struct Fields<'a> {
    status: u16,
    headers: Headers<'a>,
    body: Octets<'a>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    trailers: Option<Headers<'a>>,
}

impl<B: Body<Data = Bytes>> Serialize for Stored<B> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let body = self.0.body();
        if !body.is_whole() {
            return Err(ser::Error::custom(
                "the body is too large, streamed or broken",
            ));
        }
        let bytes = body.bytes();
        Fields {
            status: self.0.status().as_u16(),
            headers: Headers(Cow::Borrowed(self.0.headers())),
            body: Octets(Cow::Borrowed(&bytes)),
            trailers: body.trailers().map(Cow::Borrowed).map(Headers),
        }
        .serialize(serializer)
    }
}

impl<'de, B: Body<Data = Bytes>> Deserialize<'de> for Stored<B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Fields::deserialize(deserializer)?;
        let trailers = fields.trailers.map(|trailers| trailers.0.into_owned());
        let mut response =
            Response::new(Buffered::whole(fields.body.0.into_owned().into(), trailers));
        *response.status_mut() = StatusCode::from_u16(fields.status).map_err(de::Error::custom)?;
        *response.headers_mut() = fields.headers.0.into_owned();
        Ok(Self(response))
    }
}

impl<B: Body> Stored<B> {
    pub(super) fn new(response: Response<B>) -> Self
    where
        B: Body<Data = Bytes>,
    {
        Self(response.map(Buffered::new))
    }

    pub(super) fn mark_replayed(&mut self) {
        let yes = HeaderValue::from_static("true");
        self.0.headers_mut().insert(super::IDEMPOTENT_REPLAYED, yes);
    }
}

/// A list of names and values, since a name may repeat.
struct Headers<'a>(Cow<'a, HeaderMap>);

/// A cookie is a credential of one client, and the others describe one connection.
fn is_replayable(name: &HeaderName) -> bool {
    !matches!(
        name.as_str(),
        "set-cookie" | "connection" | "transfer-encoding"
    )
}

impl Serialize for Headers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let kept = self.0.iter().filter(|(name, _)| is_replayable(name));
        serializer
            .collect_seq(kept.map(|(name, value)| (name.as_str(), Octets(value.as_bytes().into()))))
    }
}

impl<'de> Deserialize<'de> for Headers<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer
            .deserialize_seq(HeadersVisitor)
            .map(|headers| Self(Cow::Owned(headers)))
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
        while let Some((name, value)) = list.next_element::<(&str, Octets<'_>)>()? {
            let name = HeaderName::try_from(name).map_err(de::Error::custom)?;
            let value = HeaderValue::try_from(value.0.into_owned()).map_err(de::Error::custom)?;
            headers.try_append(name, value).map_err(de::Error::custom)?;
        }
        Ok(headers)
    }
}

/// A string where the bytes are text, so that SQL can read them, and otherwise `{"hex": "…"}`.
struct Octets<'a>(Cow<'a, [u8]>);

impl Serialize for Octets<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // PostgreSQL's JSON functions refuse a NUL, even an escaped one.
        match str::from_utf8(&self.0) {
            Ok(text) if !text.contains('\0') => serializer.serialize_str(text),
            _ => serializer.collect_map([("hex", const_hex::encode(&self.0))]),
        }
    }
}

impl<'de> Deserialize<'de> for Octets<'_> {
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
        f.write_str("text, or an object of hex digits")
    }

    fn visit_str<E>(self, text: &str) -> Result<Vec<u8>, E> {
        Ok(text.into())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Vec<u8>, A::Error> {
        match map.next_entry::<&str, &str>()? {
            Some(("hex", digits)) => const_hex::decode(digits).map_err(de::Error::custom),
            _ => Err(de::Error::missing_field("hex")),
        }
    }
}
