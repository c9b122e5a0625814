mod classifier;
mod definition;
pub(crate) mod edits;
mod error;
pub(crate) mod json_text;
pub(crate) mod schemas;
mod service;
mod spec;
mod status;

use std::{borrow::Cow, fmt, future::ready, sync::Arc};

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tower::{Service, ServiceExt, service_fn, util::BoxCloneSyncService};
use tower_schema::Schema;

#[cfg(feature = "rig")]
pub(crate) use self::classifier::Thrown;
#[cfg(feature = "mcp")]
pub(crate) use self::classifier::classified;
pub(crate) use self::{
    classifier::Classifier, definition::field_names, service::ToolService, spec::Spec,
    status::status_tool,
};
pub use self::{definition::ToolDefinition, error::ToolError};
use crate::{Code, Failure, Invocation};

/// Something that a model can call: a definition, and the code that does the work.
#[derive(Clone)]
pub struct Tool {
    pub(crate) definition: ToolDefinition,
    service: BoxCloneSyncService<Invocation, Value, ToolError>,
    trusts_classes: bool,
    pub(crate) payload: Payload,
}

/// What a result says, for a tool whose value wraps that in an envelope.
pub(crate) type Payload = fn(&Value) -> Cow<'_, Value>;

impl Tool {
    /// A tool that is an async function. The schemas come from its argument and result types.
    /// For a closure that captures anything, see [`with_state`](Self::with_state).
    ///
    /// ```
    /// use tower_harness::{Tool, ToolError};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Lookup { order_id: u64 }
    ///
    /// let tool = Tool::new("get_order", "Looks an order up.", async |args: Lookup| {
    ///     match args.order_id {
    ///         7 => Ok("shipped"),
    ///         _ => Err(ToolError::rejected("there is no such order")),
    ///     }
    /// });
    /// ```
    pub fn new<A, R, F, Fut>(name: impl Into<String>, description: impl Into<String>, f: F) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize + JsonSchema,
        F: Fn(A) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R, ToolError>> + Send + 'static,
    {
        Self::with_invocation(name, description, move |arguments, _| f(arguments))
    }

    /// As [`new`](Self::new), for a function that needs a client, a pool or the like. Each call gets
    /// a clone of `state`, since an `async` closure that borrows what it captured is not a `Fn`.
    ///
    /// ```
    /// use std::{collections::HashMap, sync::Arc};
    /// use tower_harness::{Tool, ToolError};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Lookup { order_id: u64 }
    ///
    /// let orders = Arc::new(HashMap::from([(7, "shipped")]));
    /// let tool = Tool::with_state("get_order", "Looks an order up.", orders, async |orders, args: Lookup| {
    ///     orders.get(&args.order_id).copied().ok_or(ToolError::rejected("there is no such order"))
    /// });
    /// ```
    pub fn with_state<S, A, R, F, Fut>(
        name: impl Into<String>,
        description: impl Into<String>,
        state: S,
        f: F,
    ) -> Self
    where
        S: Clone + Send + Sync + 'static,
        A: DeserializeOwned + JsonSchema,
        R: Serialize + JsonSchema,
        F: Fn(S, A) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R, ToolError>> + Send + 'static,
    {
        Self::new(name, description, move |arguments| {
            f(state.clone(), arguments)
        })
    }

    /// As [`new`](Self::new), for a function that also wants the run, the caller or the attachment.
    pub fn with_invocation<A, R, F, Fut>(
        name: impl Into<String>,
        description: impl Into<String>,
        f: F,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize + JsonSchema,
        F: Fn(A, Invocation) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R, ToolError>> + Send + 'static,
    {
        let definition = ToolDefinition::new(name, description, Schema::json_of::<A>())
            .with_result(Schema::json_of_serialized::<R>());
        let f = Arc::new(f);
        let service = service_fn(
            move |call: Invocation| match A::deserialize(call.arguments()) {
                Ok(arguments) => f(arguments, call)
                    .map(|result| to_json(result?))
                    .left_future(),
                Err(error) => ready(Err(unreadable(&error))).right_future(),
            },
        );
        Self::from_service(definition, service)
    }

    /// A tool that is any service, with schemas of your own.
    pub fn from_service<S>(definition: ToolDefinition, service: S) -> Self
    where
        S: Service<Invocation, Response = Value> + Clone + Send + Sync + 'static,
        S::Error: Into<ToolError> + 'static,
        S::Future: Send + 'static,
    {
        let service = BoxCloneSyncService::new(service.map_err(Into::into));
        Self {
            definition,
            service,
            trusts_classes: false,
            payload: |value| Cow::Borrowed(value),
        }
    }

    /// Takes the class of every [`Failure`] from this tool as true of the whole call.
    ///
    /// This is right for a tool that makes one request, such as a classified HTTP client. Without
    /// it, the errors of anything but a read are ambiguous unless a [`ToolError`] says otherwise.
    #[must_use]
    pub fn trust_classes(mut self) -> Self {
        self.trusts_classes = true;
        self
    }

    /// The tool's name, description and schemas.
    pub fn definition(&self) -> &ToolDefinition {
        &self.definition
    }
}

fn to_json(result: impl Serialize) -> Result<Value, ToolError> {
    serde_json::to_value(result).map_err(|error| {
        Failure::new(Code::InvalidResult, "the result has no JSON form")
            .with_source(error)
            .into()
    })
}

/// For arguments that pass the schema, but not the type's own `Deserialize`.
fn unreadable(error: &serde_json::Error) -> ToolError {
    // serde quotes the value, which can be of any length.
    let cause: String = error.to_string().chars().take(200).collect();
    ToolError::nothing_happened(Failure::new(Code::InvalidArguments, cause))
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool")
            .field("definition", &self.definition)
            .finish_non_exhaustive()
    }
}
