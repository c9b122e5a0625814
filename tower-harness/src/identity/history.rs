//! The recipes that a tool's records were made by. A change of schema or policy adds one.

use std::{collections::HashSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;
use tower_classify::Fingerprint;
use tower_idempotent::{Intent, Ledger, LedgerError, Proof};
use tower_state_store::{
    Bounded, Filter, Key, Query, Record, Store, StoreError,
    records::{self, decode, encode},
};

use super::{Recipe, format_1::Format1};
use crate::Failure;

const SPACE: &str = "ledger_recipe";
/// Each recipe costs every call some work, so past this many those with no records are dropped.
const MANY: usize = 4;
/// Finding those reads the whole ledger.
const SCAN_EVERY: Duration = Duration::from_mins(1);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StoredRecipe {
    Format1(Format1),
    Recipe { id: u64, recipe: Recipe },
}

impl StoredRecipe {
    pub(super) fn recipe(&self) -> &Recipe {
        match self {
            Self::Format1(Format1 { recipe, .. }) | Self::Recipe { recipe, .. } => recipe,
        }
    }

    fn id(&self) -> Option<u64> {
        match self {
            Self::Format1(_) => None,
            Self::Recipe { id, .. } => Some(*id),
        }
    }

    pub(super) fn complete(&self, intent: Intent, arguments: &Value) -> Intent {
        match self {
            Self::Format1(format_1) => format_1.complete(intent, arguments),
            Self::Recipe { id, recipe } => recipe.complete(*id, intent, arguments),
        }
    }

    /// Whether a record that matches by this recipe is the same action by `now`.
    pub(super) fn proof(&self, now: &Recipe) -> Proof {
        let (then, named) = (self.recipe(), &now.shape.root().properties);
        if then
            .free_text
            .difference(&now.free_text)
            .any(|name| named.contains_key(name))
        {
            Proof::Never
        } else if then.forever && !now.forever {
            Proof::InSameRun
        } else {
            Proof::Always
        }
    }

    /// A field that its keys were made of, and that no call can have `now`.
    fn lost_field(&self, now: &Recipe) -> Option<&String> {
        let (then, root) = (self.recipe(), now.shape.root());
        let mut needed = then
            .identity
            .as_ref()
            .unwrap_or(&then.shape.required)
            .iter();
        needed.find(|&name| {
            then.is_identity(name)
                && then.shape.root().properties.contains_key(name)
                && !root.takes_any_name()
                && !root.properties.contains_key(name)
        })
    }
}

/// The other recipes, as they were last read.
#[derive(Default)]
pub(super) struct Known {
    pub(super) revision: u64,
    pub(super) earlier: Vec<StoredRecipe>,
}

pub(super) struct History {
    tool: Arc<str>,
    generation: u32,
    key: Key,
    own: StoredRecipe,
    format_1: Format1,
    ledger: Ledger,
    store: Bounded,
    known: Mutex<Option<Arc<Known>>>,
    last_scan: Mutex<Option<Instant>>,
}

impl History {
    pub(super) fn new(
        tool: Arc<str>,
        generation: u32,
        schema: &Value,
        recipe: &Recipe,
        ledger: &Ledger,
    ) -> Self {
        Self {
            key: key(&(&*tool, generation)),
            tool,
            generation,
            own: StoredRecipe::Recipe {
                id: recipe.id(),
                recipe: recipe.clone(),
            },
            format_1: Format1::new(schema, recipe.clone()),
            store: Bounded::new(ledger.shared_store().clone()),
            ledger: ledger.clone(),
            known: Mutex::default(),
            last_scan: Mutex::default(),
        }
    }

    pub(super) fn own(&self) -> &StoredRecipe {
        &self.own
    }

    /// `None` until the first [`refresh`](Self::refresh).
    pub(super) fn known(&self) -> Option<Arc<Known>> {
        self.known.lock().clone()
    }

    /// Reads the recipes, adds this one if it is new, and gives their revision.
    ///
    /// # Errors
    ///
    /// Also if the tool has records that no call could find any more.
    pub(super) async fn refresh(self: &Arc<Self>) -> Result<u64, Failure> {
        let mut known = self.load().await?;
        if self.lost_field(&known).is_some() && self.may_scan() {
            // If this fails, the tool stays withheld.
            let _ = self.drop_unused().await;
            known = self.load().await?;
        }
        match self.lost_field(&known) {
            None => Ok(known.revision),
            Some(field) => Err(Failure::fatal(format!(
                "`{}` is withheld: its earlier actions are recorded by `{field}`, which its schema no longer has, so a \
                 repeat could not be recognised. A person must restore that argument, wait for those records to expire, \
                 or settle those in doubt and set `generation = {}` in the tool's policy",
                self.tool,
                self.generation.saturating_add(1),
            ))
            .with_next_step("This call was not sent, and no other call of this tool will be. Tell the user.")),
        }
    }

    pub(super) fn lost_field<'a>(&self, known: &'a Known) -> Option<&'a String> {
        known
            .earlier
            .iter()
            .find_map(|it| it.lost_field(self.own.recipe()))
    }

    async fn load(self: &Arc<Self>) -> Result<Arc<Known>, LedgerError> {
        let record = self.store.get(self.key).await?;
        let revision = record.as_ref().map(|record| record.entry.version.0);
        if let Some(known) = self
            .known()
            .filter(|known| Some(known.revision) == revision)
        {
            return Ok(known);
        }
        let has_format_1 =
            record.is_none() && self.generation == 1 && self.store_predates_recipes().await?;
        let (known, is_new) = records::update_from(&self.store, self.key, record, |record| {
            let mut earlier = match record {
                Some(record) => decode(record)?,
                None => Vec::from_iter(
                    has_format_1.then(|| StoredRecipe::Format1(self.format_1.clone())),
                ),
            };
            let is_new = earlier.iter().all(|it| it.id() != self.own.id());
            let entry =
                is_new.then(|| encode(&earlier.iter().chain([&self.own]).collect::<Vec<_>>()));
            let revision = entry
                .as_ref()
                .or(record.map(|it| &it.entry))
                .map_or(0, |it| it.version.0);
            earlier.retain(|it| it.id() != self.own.id());
            Ok::<_, StoreError>((entry, (Arc::new(Known { revision, earlier }), is_new)))
        })
        .await?;
        tracing::debug!(
            tool = &*self.tool,
            earlier = known.earlier.len(),
            "read the tool's recipes"
        );
        *self.known.lock() = Some(known.clone());
        if is_new && known.earlier.len() > MANY && self.may_scan() {
            let this = self.clone();
            tokio::spawn(async move { this.drop_unused().await.ok() });
        }
        Ok(known)
    }

    /// Whether the ledger had records before any recipe was stored. The first answer is kept.
    async fn store_predates_recipes(&self) -> Result<bool, StoreError> {
        let any = Query {
            space: "ledger",
            filter: Filter::All,
            after: None,
            limit: 1,
        };
        let has_records = !self.store.list(any).await?.is_empty();
        records::update(&self.store, key(&()), |record| match record {
            Some(record) => Ok((None, decode(record)?)),
            None => Ok((Some(encode(&has_records)), has_records)),
        })
        .await
    }

    fn may_scan(&self) -> bool {
        let mut last = self.last_scan.lock();
        let is_due = last.is_none_or(|last| last.elapsed() >= SCAN_EVERY);
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }

    /// A process that still uses a dropped recipe adds it again before its next request.
    async fn drop_unused(&self) -> Result<(), LedgerError> {
        let before = self.store.get(self.key).await?;
        let mut used: HashSet<_> = self.ledger.recipes_in_use(&self.tool).await?;
        used.insert(self.own.id());
        let Some(before): Option<Record> = before else {
            return Ok(());
        };
        let mut all: Vec<StoredRecipe> = decode(&before)?;
        if all.extract_if(.., |it| !used.contains(&it.id())).count() > 0 {
            // If the list has changed meanwhile, the scan may not speak for it.
            let _ = self
                .store
                .swap(self.key, before.entry.version, encode(&all))
                .await?;
        }
        Ok(())
    }
}

fn key(name: &impl Serialize) -> Key {
    let hash = Fingerprint::of(name).expect("a name has a fingerprint");
    Key {
        space: SPACE,
        group: hash.to_u64(),
        id: hash.to_u128(),
    }
}
