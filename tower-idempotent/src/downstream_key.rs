use std::fmt;

use tower_state_store::Key;

/// The idempotency key for the downstream: 32 hex digits that give nothing away.
///
/// It stays the same through retries and resends. After a certain failure it is new, since the
/// downstream may have stored that failure under the old one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DownstreamKey([u8; 16]);

impl DownstreamKey {
    pub(crate) fn new(record: Key, attempt: u64) -> Self {
        Self((record.id ^ u128::from(attempt)).to_be_bytes())
    }
}

impl fmt::Display for DownstreamKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(const_hex::Buffer::<16>::new().format(&self.0))
    }
}

impl fmt::Debug for DownstreamKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DownstreamKey({self})")
    }
}
