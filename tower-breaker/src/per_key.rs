use std::{collections::HashMap, fmt, hash::Hash, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use tower_classify::misuse::CloneService;

use crate::{
    Change, Circuit,
    change::Hook,
    circuit::LayerState,
    options::{Circuits, Guards, Options},
};

/// The circuits of [`BreakerLayer::per_key`](crate::BreakerLayer::per_key).
pub struct PerKey<K, F> {
    key: F,
    table: Arc<Mutex<CircuitTable<K>>>,
}

/// Makes the hook of one key's circuit.
type HookOf<K> = Arc<dyn Fn(&K) -> Hook + Send + Sync>;

struct CircuitTable<K> {
    entries: HashMap<K, TrackedCircuit>,
    swept: Option<Instant>,
    layer: Arc<LayerState>,
    hook_of: Option<HookOf<K>>,
}

struct TrackedCircuit {
    circuit: Circuit,
    used: Instant,
}

impl<K, F> PerKey<K, F> {
    #[track_caller]
    pub(crate) fn new(key: F, options: Options) -> Self {
        Self::with_hooks(key, options, None)
    }

    /// Fresh circuits, each of which tells `hook` of its changes.
    pub(crate) fn on_change(
        self,
        options: Options,
        hook: impl Fn(&K, Change) + Send + Sync + 'static,
    ) -> Self
    where
        K: Clone + Send + Sync + 'static,
    {
        let hook = Arc::new(hook);
        let hook_of = move |key: &K| {
            let (hook, key) = (hook.clone(), key.clone());
            Hook(Arc::new(move |change| hook(&key, change)))
        };
        Self::with_hooks(self.key, options, Some(Arc::new(hook_of)))
    }

    #[track_caller]
    fn with_hooks(key: F, options: Options, hook_of: Option<HookOf<K>>) -> Self {
        assert!(
            !options.unready_while_open,
            "`unready_while_open` cannot work with a circuit for each key, because `poll_ready` \
             sees no request: give each endpoint a `BreakerLayer` of its own",
        );
        let table = CircuitTable {
            entries: HashMap::new(),
            swept: None,
            layer: LayerState::new(options),
            hook_of,
        };
        let table = Arc::new(Mutex::new(table));
        Self { key, table }
    }
}

impl<K: Hash + Eq, F> PerKey<K, F> {
    pub(crate) fn circuit_of<Request>(&self, request: &Request) -> Circuit
    where
        F: Fn(&Request) -> K,
    {
        self.circuit((self.key)(request))
    }

    pub(crate) fn circuit(&self, key: K) -> Circuit {
        let now = Instant::now();
        self.table.lock().circuit(key, now)
    }
}

impl<K: Hash + Eq> CircuitTable<K> {
    fn circuit(&mut self, key: K, now: Instant) -> Circuit {
        let expiry = self.layer.options.key_expiry;
        if now - *self.swept.get_or_insert(now) >= expiry {
            self.swept = Some(now);
            self.entries.retain(|_, e| !e.has_expired(expiry, now));
        }
        if let Some(entry) = self.entries.get_mut(&key) {
            if !entry.has_expired(expiry, now) {
                entry.used = now;
                return entry.circuit.clone();
            }
            self.entries.remove(&key);
        }
        if self.entries.len() >= self.layer.options.max_keys {
            self.make_room();
        }
        let circuit = match &self.hook_of {
            Some(hook_of) => Circuit::with_hook(self.layer.clone(), Some(hook_of(&key))),
            None => Circuit::new(self.layer.clone()),
        };
        let entry = TrackedCircuit {
            circuit: circuit.clone(),
            used: now,
        };
        self.entries.insert(key, entry);
        circuit
    }

    /// Drops the eighth of the circuits that matter least. A batch, so that a flood of new keys does
    /// not scan the table on each call.
    fn make_room(&mut self) {
        let mut entries: Vec<_> = self.entries.drain().collect();
        entries.sort_by_cached_key(|(_, entry)| (entry.worth(), entry.used));
        let dropped = entries.len().div_ceil(8);
        self.entries.extend(entries.into_iter().skip(dropped));
    }
}

impl TrackedCircuit {
    fn has_expired(&self, expiry: Duration, now: Instant) -> bool {
        now - self.used >= expiry && !self.circuit.is_in_use() && self.circuit.wait().is_none()
    }

    fn worth(&self) -> u8 {
        match (self.circuit.is_closed(), self.circuit.is_in_use()) {
            (true, false) => 0,
            (true, true) => 1,
            (false, _) if !self.circuit.is_held_open() => 2,
            (false, _) => 3,
        }
    }
}

impl<K, F> Circuits for PerKey<K, F> {
    #[track_caller]
    fn rebuild(self, options: Options) -> Self {
        let hook_of = self.table.lock().hook_of.clone();
        Self::with_hooks(self.key, options, hook_of)
    }
}

impl<S: CloneService, K, F: Clone> Guards<S> for PerKey<K, F> {}

impl<K, F: Clone> Clone for PerKey<K, F> {
    fn clone(&self) -> Self {
        Self {
            key: self.key.clone(),
            table: self.table.clone(),
        }
    }
}

impl<K, F> fmt::Debug for PerKey<K, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerKey")
            .field("circuits", &self.table.lock().entries.len())
            .finish_non_exhaustive()
    }
}
