use std::fmt;

use tower_state_store::Key;

/// The idempotency key for the downstream: 32 hex digits that give nothing away.
///
/// It stays the same through retries and resends. After a certain failure it is new, since the
/// downstream may have stored that failure under the old one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DownstreamKey {
    pub(crate) record: Key,
    pub(crate) attempt: u64,
}

impl DownstreamKey {
    pub(crate) fn new(record: Key, attempt: u64) -> Self {
        Self { record, attempt }
    }

    /// The id of the record that the key belongs to.
    #[doc(hidden)]
    pub fn record_id(&self) -> String {
        self.record.to_string()
    }
}

impl fmt::Display for DownstreamKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = (self.record.id ^ u128::from(self.attempt)).to_be_bytes();
        f.write_str(const_hex::Buffer::<16>::new().format(&bytes))
    }
}

impl fmt::Debug for DownstreamKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DownstreamKey({self})")
    }
}
