use std::{fmt, sync::Arc, time::Duration};

use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;
use tower_classify::{Code, Failure, Fingerprint};

/// Names a cached answer: whose it is, and to what.
#[derive(Clone, Copy, Debug)]
pub struct CacheKey(Option<Fingerprint>);

impl CacheKey {
    /// A key for one caller's call. `caller` is empty if all callers may see the same answers.
    ///
    /// A call whose arguments have no [`Fingerprint`] is not cached.
    pub fn new(caller: &str, tool: &str, arguments: &(impl Serialize + ?Sized)) -> Self {
        Self(Fingerprint::of(&(caller, tool, arguments)).ok())
    }
}

/// The latest live answers, kept for when the service fails. Clones share them.
pub struct Cache<T> {
    max_age: Duration,
    capacity: usize,
    weigh: fn(&T) -> usize,
    keeps: fn(&T) -> bool,
    copy: fn(&T) -> T,
    entries: Arc<Mutex<CachedAnswers<T>>>,
}

struct CachedAnswers<T> {
    /// In the order in which they were stored.
    map: LinkedHashMap<Fingerprint, CachedAnswer<T>>,
    weight: usize,
    /// Answers to calls that began before this may predate what was cleared.
    cleared: Option<Instant>,
}

struct CachedAnswer<T> {
    /// Absent where the service has since refused the call.
    value: Option<T>,
    asked: Instant,
    weight: usize,
}

impl<T> Cache<T> {
    /// A cache of 1,024 answers, each of which may be served until it is `max_age` old.
    pub fn new(max_age: Duration) -> Self
    where
        T: Clone,
    {
        Self {
            max_age,
            capacity: 1024,
            weigh: |_| 1,
            keeps: |_| true,
            copy: T::clone,
            entries: Arc::new(Mutex::new(CachedAnswers {
                map: LinkedHashMap::new(),
                weight: 0,
                cleared: None,
            })),
        }
    }

    /// Sets the most that the answers may weigh together. The oldest make room.
    #[must_use]
    pub fn capacity(mut self, weight: usize) -> Self {
        self.capacity = weight;
        self
    }

    /// Sets what an answer weighs, such as its bytes. By default, and at the least, it weighs one.
    #[must_use]
    pub fn weigher(mut self, weigh: fn(&T) -> usize) -> Self {
        self.weigh = weigh;
        self
    }

    /// Keeps only the answers that pass this test.
    #[must_use]
    pub fn only(mut self, keeps: fn(&T) -> bool) -> Self {
        self.keeps = keeps;
        self
    }

    /// Forgets every answer, as after a write that has made them wrong.
    pub fn clear(&self) {
        let mut entries = self.entries.lock();
        entries.map.clear();
        (entries.weight, entries.cleared) = (0, Some(Instant::now()));
    }

    pub(crate) fn store(&self, key: CacheKey, value: &T, asked: Instant) {
        if !(self.keeps)(value) {
            return;
        }
        match (self.weigh)(value).max(1) {
            weight if weight > self.capacity => self.revoke(key, asked),
            weight => self.put(key, Some((self.copy)(value)), asked, weight),
        }
    }

    pub(crate) fn revoke(&self, key: CacheKey, asked: Instant) {
        self.put(key, None, asked, 1);
    }

    fn put(&self, key: CacheKey, value: Option<T>, asked: Instant, weight: usize) {
        let Some(key) = key.0 else { return };
        let entries = &mut *self.entries.lock();
        // A slow call must not undo what a later one has learned.
        let latest = entries.map.get(&key).map(|entry| entry.asked);
        if latest.max(entries.cleared) > Some(asked) {
            return;
        }
        let entry = CachedAnswer {
            value,
            asked,
            weight,
        };
        entries.weight -= entries.map.insert(key, entry).map_or(0, |old| old.weight);
        entries.weight += weight;
        while let Some((_, oldest)) = entries.map.front()
            && (entries.weight > self.capacity || asked - oldest.asked > self.max_age)
        {
            entries.weight -= oldest.weight;
            entries.map.pop_front();
        }
    }

    /// The answer and its age, or why there is none.
    pub(crate) fn find(&self, key: CacheKey) -> Result<(T, Duration), Failure> {
        let entries = self.entries.lock();
        let entry = key.0.and_then(|key| entries.map.get(&key));
        match entry.and_then(|entry| Some((entry.value.as_ref()?, entry.asked.elapsed()))) {
            Some((value, age)) if age <= self.max_age => Ok(((self.copy)(value), age)),
            Some(_) => Err(Failure::new(Code::NotFound, "the last answer is too old")),
            None => Err(Failure::new(Code::NotFound, "there is no recent answer")),
        }
    }
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self {
            entries: self.entries.clone(),
            ..*self
        }
    }
}

impl<T> fmt::Debug for Cache<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache")
            .field("max_age", &self.max_age)
            .field("capacity", &self.capacity)
            .finish_non_exhaustive()
    }
}
