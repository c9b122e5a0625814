//! Which action a call is. The ledger, the gate, the undo and `reopened_by` all ask here.

mod branches;
mod form;
mod format_1;
mod history;
mod recipe;
mod relations;
mod shape;
mod spelling;

use std::{iter, sync::Arc, time::Duration};

use serde_json::Value;
use tower_classify::Fingerprint;
use tower_idempotent::{Intent, Ledger};

use self::history::{History, StoredRecipe};
pub(crate) use self::{
    branches::branches,
    recipe::{Likeness, Recipe},
    relations::Relations,
};
use crate::{Code, Failure, Invocation, ToolDefinition, policy::ToolPolicy};

/// Makes the intents of a tool that has an identity, by its recipe and by its earlier ones.
pub(crate) struct Keys {
    tool: Arc<str>,
    generation: u32,
    window: Duration,
    history: Arc<History>,
}

impl Keys {
    pub(crate) fn new(
        tool: &ToolDefinition,
        policy: &ToolPolicy,
        recipe: &Recipe,
        window: Duration,
        ledger: &Ledger,
    ) -> Self {
        let (name, generation) = (Arc::<str>::from(tool.name.as_str()), policy.generation);
        let history = Arc::new(History::new(
            name.clone(),
            generation,
            &tool.parameters,
            recipe,
            ledger,
        ));
        Self {
            tool: name,
            generation,
            window,
            history,
        }
    }

    fn recipe(&self) -> &Recipe {
        self.history.own().recipe()
    }

    /// Refuses arguments that lack an identity field.
    pub(crate) fn check(&self, arguments: &Value) -> Result<(), Failure> {
        self.recipe().missing(arguments).map_or(Ok(()), |field| {
            let message =
                format!("`{field}` says which action this is, so it must be given and not null");
            Err(Failure::new(Code::InvalidArguments, message))
        })
    }

    /// Reads the tool's recipes, and gives their revision. An intent knows those that were last read.
    pub(crate) async fn refresh(&self) -> Result<u64, Failure> {
        tower_deadline::within(self.history.refresh()).await?
    }

    /// Whether intents can be made with no [`refresh`](Self::refresh) before the one that follows a claim.
    pub(crate) fn is_ready(&self) -> bool {
        self.history
            .known()
            .is_some_and(|known| self.history.lost_field(&known).is_none())
    }

    pub(crate) fn intent(&self, call: &Invocation, sequence: Option<u64>) -> Intent {
        let (arguments, recipe) = (call.arguments(), self.recipe());
        let by = |stored: &StoredRecipe, arguments| {
            let scope =
                relations::scope(stored.recipe().forever, call.run().is_some(), self.window);
            let mut intent = owned_by(Intent::new(self.tool.clone()), call).within(scope);
            if self.generation != 1 {
                intent = intent.identity(&self.generation);
            }
            let intent = stored.complete(intent, arguments);
            sequence.into_iter().fold(intent, Intent::sequence)
        };
        let known = self.history.known().unwrap_or_default();
        // An earlier call may have spelled out what is only now a default.
        let mut spelled_out = (!known.earlier.is_empty()).then(|| arguments.clone());
        if let Some(spelled_out) = &mut spelled_out {
            recipe.shape.fill(Some(0), spelled_out, |_| true);
        }
        let spellings =
            iter::once(arguments).chain(spelled_out.as_ref().filter(|it| *it != arguments));
        let mut earlier = Vec::new();
        for arguments in spellings {
            let fitting = known
                .earlier
                .iter()
                .filter(|it| it.recipe().missing(arguments).is_none());
            earlier.extend(fitting.map(|it| (by(it, arguments), it.proof(recipe))));
        }
        let exact = recipe.exact.iter().filter(|name| recipe.is_identity(name));
        by(self.history.own(), arguments).or_earlier(
            known.revision,
            earlier,
            exact.cloned().collect(),
        )
    }

    /// The intent of a write that is meant to repeat. A durable run tells its calls apart by step.
    pub(crate) fn intent_of_repeat(&self, call: &Invocation) -> Intent {
        let context = &call.parts.context;
        if context.step.is_some() {
            return self.intent(call, context.step);
        }
        let (recipe, arguments) = (self.recipe(), call.arguments());
        let has_left = context.is_withdrawn.clone();
        self.intent(call, context.sequence).repeatable(
            recipe.with_words(recipe.same(arguments), arguments),
            self.window,
            call.named_turn(),
            has_left.unwrap_or_else(|| Arc::new(|| false)),
        )
    }

    /// What [`Recipe::alike`] gave for these arguments under the earlier recipes.
    pub(crate) fn alike_before(&self, arguments: &Value) -> Vec<Fingerprint> {
        let known = self.history.known().unwrap_or_default();
        known
            .earlier
            .iter()
            .map(|it| it.recipe().alike(arguments))
            .collect()
    }
}

/// Puts the call's run and caller in an intent.
pub(crate) fn owned_by(mut intent: Intent, call: &Invocation) -> Intent {
    if let Some(run) = call.run() {
        intent = intent.in_run(run);
    }
    match call.caller() {
        Some(caller) => intent.caller(caller),
        None => intent,
    }
}
