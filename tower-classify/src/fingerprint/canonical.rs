//! The bytes that are hashed. Fingerprints are stored, so this encoding can never change.
//!
//! | Value | Bytes |
//! |---|---|
//! | null, true, false | `n`, `t`, `f` |
//! | whole number | `+` or `-`, then its magnitude as LEB128 |
//! | other number | `d`, then the big-endian `f64` |
//! | string | `s`, the UTF-8, then `0xFF`, which UTF-8 never holds |
//! | byte string | `b`, the length as LEB128, then the bytes |
//! | array | `[`, the items, `]` |
//! | unordered array | `<`, the items in sorted order, `>` |
//! | object | `{`, each key and value in the keys' sorted order, `}` |
//!
//! Every value says where it ends, so no two series of values have the same bytes.

use std::{cell::Cell, cmp::Ordering};

use super::FingerprintError;

pub(super) const NULL: u8 = b'n';
const MAX_DEPTH: usize = 256;
const MAX_SCRATCH_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Array,
    Set,
    Object,
}

impl Shape {
    fn brackets(self) -> [u8; 2] {
        match self {
            Self::Array => *b"[]",
            Self::Set => *b"<>",
            Self::Object => *b"{}",
        }
    }
}

/// A container that has yet to be closed.
pub(super) struct OpenContainer {
    pub(super) shape: Shape,
    first_member: usize,
}

/// Where a member of an object or a set lies. A set's member is all key.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub(super) start: usize,
    pub(super) key_end: usize,
    pub(super) end: usize,
}

impl Member {
    /// Leaving out the key's last byte, a string's end mark, gives the order of `str`. A `BTreeMap`
    /// therefore arrives sorted.
    fn compare(&self, other: &Self, bytes: &[u8]) -> Ordering {
        let key = |member: &Self| &bytes[member.start..member.key_end - 1];
        let whole = |member: &Self| &bytes[member.start..member.end];
        key(self)
            .cmp(key(other))
            .then_with(|| whole(self).cmp(whole(other)))
    }
}

#[derive(Default)]
pub(super) struct Encoder {
    bytes: Vec<u8>,
    /// The members of every open container, the innermost's last.
    members: Vec<Member>,
    depth: usize,
}

impl Encoder {
    /// Lends out this thread's buffers, so that small values cost no allocation.
    #[inline]
    pub(super) fn with_scratch<R>(write: impl FnOnce(&mut Self) -> R) -> R {
        thread_local!(static SCRATCH: Cell<Option<Box<Encoder>>> = const { Cell::new(None) });
        let mut out = SCRATCH
            .try_with(Cell::take)
            .ok()
            .flatten()
            .unwrap_or_default();
        let result = write(&mut out);
        if out.bytes.capacity() <= MAX_SCRATCH_BYTES {
            out.bytes.clear();
            out.members.clear();
            out.depth = 0;
            _ = SCRATCH.try_with(|scratch| scratch.set(Some(out)));
        }
        result
    }

    #[inline]
    pub(super) fn position(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(super) fn since(&self, position: usize) -> &[u8] {
        &self.bytes[position..]
    }

    #[inline]
    pub(super) fn null(&mut self) {
        self.bytes.push(NULL);
    }

    #[inline]
    pub(super) fn bool(&mut self, value: bool) {
        self.bytes.push(if value { b't' } else { b'f' });
    }

    #[inline]
    pub(super) fn integer(&mut self, negative: bool, magnitude: u128) {
        self.counted(if negative { b'-' } else { b'+' }, magnitude);
    }

    pub(super) fn float(&mut self, value: f64) {
        // `u128::MAX` rounds up to 2^128, the first whole number that does not fit.
        if value.fract() == 0.0 && value.abs() < u128::MAX as f64 {
            return self.integer(value < 0.0, value.abs() as u128);
        }
        let bits = if value.is_nan() {
            0x7ff8 << 48
        } else {
            value.to_bits()
        };
        self.bytes.push(b'd');
        self.bytes.extend(bits.to_be_bytes());
    }

    #[inline]
    pub(super) fn string(&mut self, value: &str) {
        self.bytes.push(b's');
        self.bytes.extend_from_slice(value.as_bytes());
        self.bytes.push(0xFF);
    }

    pub(super) fn byte_string(&mut self, value: &[u8]) {
        self.counted(b'b', value.len() as u128);
        self.bytes.extend_from_slice(value);
    }

    #[inline]
    fn counted(&mut self, tag: u8, mut count: u128) {
        self.bytes.push(tag);
        while count >= 0x80 {
            self.bytes.push(count as u8 | 0x80);
            count >>= 7;
        }
        self.bytes.push(count as u8);
    }

    #[inline]
    pub(super) fn open(&mut self, shape: Shape) -> Result<OpenContainer, FingerprintError> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(FingerprintError::new(format_args!(
                "the value is nested more than {MAX_DEPTH} levels deep"
            )));
        }
        self.bytes.push(shape.brackets()[0]);
        Ok(OpenContainer {
            shape,
            first_member: self.members.len(),
        })
    }

    #[inline]
    pub(super) fn member(&mut self, member: Member) {
        self.members.push(member);
    }

    pub(super) fn close(&mut self, open: OpenContainer) {
        let Self {
            bytes,
            members,
            depth,
        } = self;
        let own = &mut members[open.first_member..];
        if !own.is_sorted_by(|a, b| a.compare(b, bytes).is_le()) {
            let unsorted = own[0].start..bytes.len();
            own.sort_unstable_by(|a, b| a.compare(b, bytes));
            for member in own {
                bytes.extend_from_within(member.start..member.end);
            }
            bytes.drain(unsorted);
        }
        members.truncate(open.first_member);
        bytes.push(open.shape.brackets()[1]);
        *depth -= 1;
    }
}
