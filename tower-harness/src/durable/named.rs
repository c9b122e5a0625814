//! Workflows whose body is known by a name, so that any process can run it again.

use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::Mutex;
use tower_saga::job::{Job, Sequel};

use super::{Workflow, id_of, news::News, report, sequel};
use crate::{Code, Failure, Harness, Outcome, Run, RunId, RunReport};

const LONGEST_NAME: usize = 200;

type Body<I, T> = dyn Fn(Run, I) -> BoxFuture<'static, Result<T, Failure>> + Send + Sync;

/// A [`Workflow`] with a name and a body. Its runs store their input, so a
/// [worker](Self::start_worker) can take one up with no caller. Clones are cheap.
///
/// ```
/// use serde_json::json;
/// use tower_harness::{Failure, Harness, OnFailure, Run, ToolCall};
///
/// async fn book_trip(run: Run, city: String) -> Result<(), Failure> {
///     for tool in ["book_flight", "book_hotel"] {
///         run.call(ToolCall::new(tool, json!({ "city": city }))).await.outcome?;
///     }
///     Ok(())
/// }
///
/// # async fn serve(harness: Harness) -> Result<(), Failure> {
/// let trips = harness.workflow(OnFailure::Resume).named("trip", book_trip);
/// let worker = trips.start_worker()?;
///
/// // If this process dies, or the run stops for a person, a worker goes on with it.
/// let outcome = trips.run("trip-7", "Lisbon".to_owned()).await?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct NamedWorkflow<I, T> {
    pub(super) workflow: Workflow,
    pub(super) name: Arc<str>,
    body: Arc<Body<I, T>>,
    news: Arc<Mutex<News>>,
}

impl Workflow {
    /// Gives the workflow a name and a body, which gets each run's input.
    ///
    /// Every process must mean the same work by one name. A body that can no longer replay the
    /// runs under way needs a new one.
    ///
    /// # Panics
    ///
    /// If the name is empty, is over 200 bytes or has a control character.
    pub fn named<I, T, F, Fut>(self, name: &str, body: F) -> NamedWorkflow<I, T>
    where
        F: Fn(Run, I) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        assert!(
            (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(char::is_control),
            "a workflow's name must have 1 to {LONGEST_NAME} bytes, and no control character"
        );
        NamedWorkflow {
            news: Arc::new(Mutex::new(News::new(&self.undoer.harness))),
            workflow: self,
            name: name.into(),
            body: Arc::new(move |run, input| body(run, input).boxed()),
        }
    }
}

impl<I: Serialize + DeserializeOwned, T> NamedWorkflow<I, T> {
    /// Stores `input` and runs the body here, as [`Workflow::run`] does. If that leaves the run
    /// unfinished, a worker goes on with it.
    ///
    /// It is safe to call again. For a run that has finished, that gives the result and sends nothing.
    ///
    /// # Errors
    ///
    /// Those of [`Workflow::run`]; `CONFLICT` if the run was begun with another input or name; and
    /// `INVALID_ARGUMENTS` if the input cannot be read back from its JSON.
    pub async fn run(
        &self,
        id: impl Into<RunId>,
        input: I,
    ) -> Result<Outcome<T, RunReport>, Failure> {
        self.workflow.sagas().map(drop)?;
        let id = id_of(&self.workflow.undoer.open(&id.into())?);
        let json = to_raw_value(&input).map_err(|error| unusable("written as JSON", error))?;
        // The first go gets what every later one will.
        let input = read(&json)?;
        tower_deadline::within(async { self.news.lock().await.subscribe().await }).await??;
        let job = Job::begin(self.harness().sagas(), &id, &self.name, &json).await?;
        self.go(job, Ok(input)).await
    }

    pub(super) async fn resume(
        &self,
        job: Job,
        input: &RawValue,
    ) -> Result<Outcome<T, RunReport>, Failure> {
        self.go(job, read(input)).await
    }

    async fn go(
        &self,
        job: Job,
        input: Result<I, Failure>,
    ) -> Result<Outcome<T, RunReport>, Failure> {
        let tool = OnceLock::new();
        let go = async {
            let (input, tool, has_retries) = (input?, &tool, job.has_retries());
            let body = move |run: Run| async move {
                let state = run.state.clone();
                let result = (self.body)(run, input).await;
                if let Err(failure) = &result {
                    tool.get_or_init(|| state.setbacks.tool_of(failure));
                    if has_retries {
                        state.setbacks.refund(state.progress());
                    }
                }
                result
            };
            self.workflow.go(job.id(), Some(&job), body).await
        };
        match go.await {
            Ok(Outcome { result, report }) => {
                let tool = tool.get().and_then(Option::as_deref);
                let failure = result.as_ref().err().map(|failure| (failure, tool));
                let (sequel, problem) = sequel::of(self.harness(), &job, &report, failure).await;
                job.end(sequel, problem).await;
                let report = report::of(&report);
                Ok(Outcome { result, report })
            }
            // The store may mend, or a worker with a newer program may come.
            Err(failure) => {
                let problem = Some(sequel::describe(&failure));
                job.end(Sequel::Retry(Duration::ZERO), problem).await;
                Err(failure)
            }
        }
    }
}

impl<I, T> NamedWorkflow<I, T> {
    /// As [`Workflow::roll_back`]. If that leaves anything to do, a worker goes on with it.
    pub async fn roll_back(&self, id: impl Into<RunId>) -> Result<RunReport, Failure> {
        self.workflow.roll_back(id).await
    }

    pub(super) fn harness(&self) -> &Harness {
        &self.workflow.undoer.harness
    }
}

fn read<I: DeserializeOwned>(json: &RawValue) -> Result<I, Failure> {
    serde_json::from_str(json.get()).map_err(|error| unusable("read from its JSON", error))
}

/// serde's own text may quote the input, so it is only the source.
fn unusable(how: &str, error: serde_json::Error) -> Failure {
    let message = format!("the run's input cannot be {how}");
    Failure::new(Code::InvalidArguments, message).with_source(error)
}

impl<I, T> Clone for NamedWorkflow<I, T> {
    fn clone(&self) -> Self {
        Self {
            workflow: self.workflow.clone(),
            name: self.name.clone(),
            body: self.body.clone(),
            news: self.news.clone(),
        }
    }
}

impl<I, T> fmt::Debug for NamedWorkflow<I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NamedWorkflow")
            .field("name", &self.name)
            .field("on_failure", &self.workflow.on_failure)
            .finish_non_exhaustive()
    }
}
