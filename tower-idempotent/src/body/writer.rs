//! Writes the JSON that every call stores. Serde's derived writer, which escapes each field's name,
//! would be a call's largest cost.

use serde::Serialize;
use serde_json::Value;

pub(crate) struct Writer(String);

/// A field's name, with the punctuation around it.
macro_rules! name {
    ($name:literal) => {
        concat!(",\"", $name, "\":")
    };
}

pub(crate) use name;

/// Looks at sixteen bytes at once.
fn needs_escape(text: &[u8]) -> bool {
    let is_special = |&byte: &u8| u8::from((byte < b' ') | (byte == b'"') | (byte == b'\\'));
    let any = |block: &[u8; 16]| block.iter().fold(0, |any, byte| any | is_special(byte)) != 0;
    match text.last_chunk() {
        Some(last) => text.as_chunks().0.iter().any(any) || any(last),
        None => text.iter().any(|byte| is_special(byte) != 0),
    }
}

impl Writer {
    #[inline]
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self(String::with_capacity(bytes))
    }

    #[inline]
    pub(crate) fn finish(self) -> String {
        self.0
    }

    #[inline(always)]
    pub(crate) fn raw(&mut self, json: &str) -> &mut Self {
        self.0.push_str(json);
        self
    }

    #[inline]
    pub(crate) fn number(&mut self, number: u64) -> &mut Self {
        self.raw(itoa::Buffer::new().format(number))
    }

    /// Text that is known to need no escape.
    #[inline]
    pub(crate) fn word(&mut self, word: &str) -> &mut Self {
        self.raw("\"").raw(word).raw("\"")
    }

    pub(crate) fn text(&mut self, text: &str) -> &mut Self {
        match needs_escape(text.as_bytes()) {
            true => self.value(&text),
            false => self.word(text),
        }
    }

    #[cfg(feature = "http")]
    #[inline]
    pub(crate) fn base64(&mut self, bytes: &[u8]) -> &mut Self {
        base64_simd::STANDARD.encode_append(bytes, &mut self.raw("\"").0);
        self.raw("\"")
    }

    #[inline(never)]
    pub(crate) fn value(&mut self, value: &impl Serialize) -> &mut Self {
        self.raw(&serde_json::to_string(value).expect("a body holds only strings and numbers"))
    }

    /// The same as [`value`](Self::value), but quicker where little needs an escape.
    pub(crate) fn tree(&mut self, value: &Value) -> &mut Self {
        match value {
            Value::Null => self.raw("null"),
            Value::Bool(true) => self.raw("true"),
            Value::Bool(false) => self.raw("false"),
            Value::String(text) => self.text(text),
            Value::Number(number) => match number.as_u64() {
                Some(number) => self.number(number),
                None => self.value(number),
            },
            Value::Array(items) => self.list(items, Self::tree),
            Value::Object(members) => (self.raw("{"))
                .each(members, |out, (name, value)| {
                    out.text(name).raw(":").tree(value)
                })
                .raw("}"),
        }
    }

    #[inline]
    pub(crate) fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        self.raw("[").each(items, write).raw("]")
    }

    #[inline]
    fn each<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.raw(",");
            }
            write(self, item);
        }
        self
    }

    /// Adds a field after an object's first, unless it has no value. `name` is as [`name!`] gives it.
    #[inline(always)]
    pub(crate) fn field<T>(
        &mut self,
        name: &str,
        value: Option<T>,
        write: impl FnOnce(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        match value {
            Some(value) => write(self.raw(name), value),
            None => self,
        }
    }
}
