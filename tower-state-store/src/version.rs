use std::{
    cell::Cell,
    hash::{BuildHasher, RandomState},
};

/// Tells one write from every other.
///
/// Versions are not counted per record. A count would start again once the record expired, and a
/// stale writer could then swap a record that it never saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version(pub u64);

impl Version {
    /// A version that no other write has, in this process or another.
    pub fn fresh() -> Self {
        thread_local! {
            // Starts from the operating system's randomness, which no test seed can fix.
            static NEXT: Cell<u64> = Cell::new(RandomState::new().hash_one(()));
        }
        Self(NEXT.with(|next| next.replace(next.get().wrapping_add(1))))
    }
}
