use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use rig_agent::{AgentBuilder, agent::WithToolServerHandle, tool::server::ToolServer};
use rig_core::{DynModel, operation::Completion, serve::adapters::ModelAdapter};

use super::{charges::Charges, hook::Hook, offer, timed::Timed};
use crate::{
    Run,
    format::{Codec, Format, FormatError},
    model::meter::Price,
};

/// rig's label for an agent's own model.
const LABEL: &str = "default";

/// The model calls beyond one for each step: one whose calls are refused, the closing one, and one
/// for the harness to refuse, so that the error names the budget.
const SPARE_TURNS: usize = 3;

/// One of rig's models, from which agents are made. One serves any number of runs.
#[derive(Clone)]
pub struct Model {
    model: DynModel<Completion>,
    price: Option<Price>,
}

impl Model {
    /// Takes any of rig's completion models.
    pub fn new(model: impl Into<DynModel<Completion>>) -> Self {
        Self {
            model: model.into(),
            price: None,
        }
    }

    /// Sets what a million tokens cost, read and written, for a model whose cost rig does not know.
    /// A policy with `max_cost` needs one or the other.
    ///
    /// # Panics
    ///
    /// If a price is negative or not finite.
    #[must_use]
    #[track_caller]
    pub fn price(mut self, input: f64, output: f64) -> Self {
        self.price = Some(Price::new(input, output));
        self
    }

    /// Starts to build an agent that has the harness's tools, and does all of its work in `run`.
    ///
    /// Each prompt [begins a turn](Run::user_input), and each model call is charged to the run. A
    /// run that is stopped ends the prompt with `PromptError::Cancelled`. The builder takes no
    /// further tools, since they would bypass the harness.
    ///
    /// # Errors
    ///
    /// If a tool cannot be described to a model.
    pub fn agent(&self, run: &Run) -> Result<AgentBuilder<WithToolServerHandle>, FormatError> {
        // rig sends definitions as they are, to a provider that is not known here. Of the formats,
        // this one refuses the most.
        let codec = Codec::new(Format::Anthropic, &run.harness().definitions())?;
        let tools = ToolServer::new().dynamic_tools(offer::tools(run, &codec)?);
        let charges = Arc::new(Charges::new(run.clone(), self.price));
        let timed = Timed {
            model: ModelAdapter::new(LABEL, self.model.clone()),
            charges: charges.clone(),
        };
        let steps = run.harness().policy().run.max_steps as usize;
        Ok(AgentBuilder::named_model(LABEL, self.model.clone())
            // Under the same label, this takes the bare model's place.
            .model_route_handler(LABEL, timed)
            .default_max_turns(steps.saturating_add(SPARE_TURNS))
            .add_hook(Hook {
                charges,
                codec,
                conversation: OnceLock::new(),
            })
            .tool_server_handle(tools.run()))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("price", &self.price)
            .finish_non_exhaustive()
    }
}
