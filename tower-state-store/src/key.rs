use std::fmt;

/// Names a record. Both numbers are hashes, so a key gives nothing away.
///
/// Keys are ordered by their fields. Records that are written together, such as those of one run,
/// should share a group: they then sit side by side in a database's index and can be listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// What kind of record this is, such as `"ledger"`.
    pub space: &'static str,
    /// What the record belongs to.
    pub group: u64,
    /// Which record of the group it is.
    pub id: u128,
}

impl Key {
    /// Reads the 48 hex digits that `Display` writes.
    pub fn parse(space: &'static str, text: &str) -> Result<Self, ParseKeyError> {
        if text.len() != 48 || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(ParseKeyError(()));
        }
        let (group, id) = text.split_at(16);
        Ok(Self {
            space,
            group: u64::from_str_radix(group, 16).map_err(|_| ParseKeyError(()))?,
            id: u128::from_str_radix(id, 16).map_err(|_| ParseKeyError(()))?,
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = [0; 24];
        bytes[..8].copy_from_slice(&self.group.to_be_bytes());
        bytes[8..].copy_from_slice(&self.id.to_be_bytes());
        f.write_str(const_hex::Buffer::<24>::new().format(&bytes))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{self}", self.space)
    }
}

/// The text is not a record's id.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an id is 48 hex digits")]
pub struct ParseKeyError(());
