use std::{
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use tower_classify::{BoxError, Failure, ToolName, capacity, misuse::CloneService};
use tower_layer::Layer;
use tower_service::Service;

use crate::{Checked, Invalid, Output, OutputError, Schema, report};

/// Checks a model's output, and gives bad output exactly one repair call.
///
/// Put retries inside it, and a fallback model outside it.
///
/// ```
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_classify::Failure;
/// use tower_schema::{Output, OutputLayer, Schema};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let model = ServiceBuilder::new()
///     .layer(OutputLayer::new(
///         Schema::of::<Vec<u32>>()?,
///         |answer: &String| Output::Text(answer),
///         |prompt: String, answer, faults| format!("{prompt}\n{answer}\nCorrect this: {faults}"),
///     ))
///     .service_fn(|prompt: String| async move {
///         let answer = if prompt.contains("Correct") { "[2, 3]" } else { "two and three" };
///         Ok::<_, Failure>(answer.to_owned())
///     });
///
/// let checked = model.oneshot("List two primes.".into()).await?;
/// assert_eq!(checked.value, Some(serde_json::json!([2, 3])));
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct OutputLayer<O, R> {
    schema: Schema,
    output: O,
    repair: R,
    coerces: bool,
    tool: ToolName,
}

impl<O, R> OutputLayer<O, R> {
    /// `output` finds the output in a response. `repair` makes the second request from the first,
    /// its response, and the faults.
    pub fn new<Req, Res>(schema: Schema, output: O, repair: R) -> Self
    where
        O: Fn(&Res) -> Output<'_>,
        R: Fn(Req, &Res, &Invalid) -> Req,
    {
        Self {
            schema,
            output,
            repair,
            coerces: false,
            tool: ToolName::default(),
        }
    }

    /// Turns [coercion](Schema::coerce) on or off. It is off by default.
    #[must_use]
    pub fn coerce(mut self, coerces: bool) -> Self {
        self.coerces = coerces;
        self
    }

    /// Sets the `tool` label of the metrics.
    #[must_use]
    pub fn named(mut self, tool: impl Into<ToolName>) -> Self {
        self.tool = tool.into();
        self
    }

    fn check<Res>(&self, response: &Res) -> Result<Option<serde_json::Value>, OutputError>
    where
        O: Fn(&Res) -> Output<'_>,
    {
        (self.output)(response)
            .check(&self.schema, self.coerces, &self.tool)
            .inspect_err(|error| report::output_refusal(&self.tool, error))
    }
}

impl<S: CloneService, O: Clone, R: Clone> Layer<S> for OutputLayer<O, R> {
    type Service = CheckOutput<S, O, R>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = Arc::new(self.clone());
        CheckOutput { inner, layer }
    }
}

impl<O, R> fmt::Debug for OutputLayer<O, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutputLayer")
            .field("tool", &self.tool)
            .field("coerces", &self.coerces)
            .finish_non_exhaustive()
    }
}

/// A service behind an [`OutputLayer`].
#[derive(Clone, Debug)]
pub struct CheckOutput<S, O, R> {
    inner: S,
    layer: Arc<OutputLayer<O, R>>,
}

impl<S, O, R, Req> Service<Req> for CheckOutput<S, O, R>
where
    S: Service<Req, Response: Send, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    O: Fn(&S::Response) -> Output<'_> + Send + Sync + 'static,
    R: Fn(Req, &S::Response, &Invalid) -> Req + Send + Sync + 'static,
    Req: Clone + Send + 'static,
{
    type Response = Checked<S::Response>;
    type Error = Failure;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Failure>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let (mut inner, layer) = (capacity::take_ready(&mut self.inner), self.layer.clone());
        Box::pin(async move {
            let response = (inner.call(request.clone()).await).map_err(Failure::from_error)?;
            let first = match layer.check(&response) {
                Ok(value) => return Ok(Checked::new(response, value)),
                Err(OutputError::Invalid(faults)) => faults,
                Err(hopeless) => return Err(hopeless.into()),
            };
            let request = (layer.repair)(request, &response, &first);
            let repair = async {
                poll_fn(|cx| inner.poll_ready(cx).map_err(Failure::from_ready_error)).await?;
                inner.call(request).await.map_err(Failure::from_error)
            };
            let outcome = repair.await.map_err(Failure::without_retries);
            let outcome = outcome.and_then(|response| match layer.check(&response) {
                Ok(value) => Ok(Checked {
                    response,
                    value,
                    repaired: Some(first),
                }),
                Err(second) => {
                    let second = Box::new(second);
                    Err(OutputError::Unrepaired { first, second }.into())
                }
            });
            report::repair(&layer.tool, outcome.is_ok());
            outcome
        })
    }
}
