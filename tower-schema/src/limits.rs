use serde_json::Value;

use crate::{Invalid, parse};

/// The deepest nesting that serde_json parses.
const DEEPEST: usize = 127;

/// How large and how deep a value may be: by default 4 MiB, and 64 levels of arrays and objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub(crate) bytes: usize,
    pub(crate) depth: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Exceeded {
    Size,
    Depth,
}

impl Limits {
    /// The default limits.
    pub const fn new() -> Self {
        Self {
            bytes: 4 << 20,
            depth: 64,
        }
    }

    /// No limits, for values that have been checked already. Text is still parsed only to a depth
    /// of 127.
    #[doc(hidden)]
    pub const fn none() -> Self {
        Self {
            bytes: usize::MAX,
            depth: usize::MAX,
        }
    }

    /// Sets the size limit. A parsed value counts as compact JSON without escapes, and a number
    /// with a fraction as three bytes.
    #[must_use]
    pub const fn max_bytes(mut self, bytes: usize) -> Self {
        self.bytes = bytes;
        self
    }

    /// Sets the depth limit. `{}` has a depth of one.
    ///
    /// # Panics
    ///
    /// If `depth` is more than 127.
    #[must_use]
    pub const fn max_depth(mut self, depth: usize) -> Self {
        assert!(depth <= DEEPEST, "max_depth must be at most 127");
        self.depth = depth;
        self
    }

    /// Parses argument text, with no schema. Blank text is `{}`, as some models send it for a call
    /// without arguments.
    ///
    /// # Errors
    ///
    /// If the text is past a limit, cut off or not JSON, or if parsing would change what it says:
    /// it has a key twice, or a number that would be rounded.
    pub fn parse(&self, text: &str) -> Result<Value, Invalid> {
        if text.len() <= self.bytes && text.trim_ascii().is_empty() {
            return Ok(Value::Object(serde_json::Map::new()));
        }
        parse::exactly(text, self)
    }

    /// Checks a parsed value, and looks no further than the limits.
    ///
    /// # Errors
    ///
    /// If the value is past a limit.
    pub fn check(&self, value: &Value) -> Result<(), Invalid> {
        if *self == Self::none() {
            return Ok(());
        }
        match room_after(value, self.bytes, self.depth) {
            Ok(_) => Ok(()),
            Err(exceeded) => Err(self.refuse(exceeded)),
        }
    }

    pub(crate) fn refuse(&self, exceeded: Exceeded) -> Invalid {
        Invalid::too_large(match exceeded {
            Exceeded::Size => format!("must be at most {} bytes of JSON", self.bytes),
            Exceeded::Depth => format!("must be nested at most {} levels deep", self.depth),
        })
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::new()
    }
}

fn room_after(value: &Value, room: usize, depth: usize) -> Result<usize, Exceeded> {
    let digits = |n: u64| n.checked_ilog10().map_or(1, |log| log as usize + 1);
    let size = match value {
        Value::Null | Value::Bool(true) => 4,
        Value::Bool(false) => 5,
        Value::String(text) => text.len() + 2,
        Value::Number(number) => match (number.as_u64(), number.as_i64()) {
            (Some(n), _) => digits(n),
            (_, Some(n)) => digits(n.unsigned_abs()) + 1,
            _ => 3,
        },
        Value::Array(_) | Value::Object(_) => return room_after_container(value, room, depth),
    };
    take(room, size)
}

fn room_after_container(value: &Value, mut room: usize, depth: usize) -> Result<usize, Exceeded> {
    let depth = depth.checked_sub(1).ok_or(Exceeded::Depth)?;
    let brackets_and_commas = |members: usize| members.max(1) + 1;
    if let Value::Array(items) = value {
        room = take(room, brackets_and_commas(items.len()))?;
        for item in items {
            room = room_after(item, room, depth)?;
        }
    } else if let Value::Object(members) = value {
        room = take(room, brackets_and_commas(members.len()))?;
        for (key, member) in members {
            room = room_after(member, take(room, key.len() + 3)?, depth)?;
        }
    }
    Ok(room)
}

fn take(room: usize, size: usize) -> Result<usize, Exceeded> {
    room.checked_sub(size).ok_or(Exceeded::Size)
}
