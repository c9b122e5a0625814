//! What Python asks of a harness.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use pyo3::{exceptions::PyValueError, prelude::*};
use serde_json::{Value, json};
use tower_harness::{
    Effect, Failure, Harness, Host, Run, ToolCall,
    approval::{Request, RequestId},
    ledger::until,
    numbers,
};

use crate::{
    attempt::{Attempt, not_sent},
    call::{Call, Mode},
    catalog::{Catalog, Contents},
    errors::Error,
    hub::Hub,
    lock, notes,
    outcome::{self, Answer},
    session::{Built, Session},
};

#[pyclass(frozen, module = "tower_harness._native")]
pub(crate) struct Engine {
    session: Arc<Session>,
    catalog: Py<Catalog>,
}

/// A call as Python describes it.
#[derive(FromPyObject)]
struct Order {
    owner: u64,
    name: String,
    arguments: String,
    run_id: Option<String>,
    caller: Option<String>,
    turn: Option<String>,
    call_id: Option<String>,
    waits: bool,
    only_asks: bool,
    is_async: bool,
    is_inline: bool,
    has_attachment: bool,
    /// The attempt whose function makes this call.
    parent: Option<Attempt>,
}

impl Order {
    fn into_call(self, host: Call) -> ToolCall {
        let mut call = ToolCall::from_text(self.name, self.arguments);
        call = self.run_id.into_iter().fold(call, ToolCall::in_run);
        call = self.caller.into_iter().fold(call, ToolCall::by_caller);
        call = self.call_id.into_iter().fold(call, ToolCall::with_id);
        call = (self.turn.iter()).fold(call, |call, turn| call.in_turn(turn));
        if !self.waits {
            call = call.without_waiting();
        }
        call.hosted_by(host, self.has_attachment)
    }
}

async fn answer(session: &Session, contents: &Contents, order: Order, host: &Call) {
    let built = match session.built(contents).await {
        Ok(built) => built,
        Err(error) => return host.answer(Answer::Unbuilt(error)),
    };
    if let Some(faults) = built.withheld.get(&order.name) {
        return host.answer(Answer::Unbuilt(Error::Policy(faults.join("\n"))));
    }
    let harness = &built.harness;
    let reads =
        (harness.policy().tools.get(&order.name)).is_some_and(|it| it.effect == Effect::Read);
    let (only_asks, call) = (order.only_asks, order.into_call(host.clone()));
    if only_asks {
        return host.answer(Answer::Request(harness.request_approval(call).await));
    }
    // A write goes on when its caller has left, to record what became of it.
    tokio::select! {
        biased;
        result = harness.answer(call) => host.answer(Answer::Result(result)),
        _ = async { host.departure().await }, if reads => host.fail(not_sent()),
    }
}

impl Engine {
    fn ask<T, F>(
        &self,
        py: Python<'_>,
        question: impl FnOnce(Arc<Built>) -> F + Send + 'static,
    ) -> PyResult<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send,
    {
        let (session, contents) = (self.session.clone(), self.catalog.get().contents());
        let work = async move { question(session.built(&contents).await?).await };
        Ok(self.session.hub.block_on(py, work)??)
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(hub: &Hub, catalog: Py<Catalog>, owner: u64, background: bool) -> Self {
        let session = Arc::new(Session::new(hub.shared.clone(), owner, background));
        Self { session, catalog }
    }

    fn start(&self, mut order: Order) -> Call {
        let (session, contents) = (self.session.clone(), self.catalog.get().contents());
        let mode = match (order.is_async, order.is_inline) {
            (true, _) => Mode::Async,
            (false, true) => Mode::Inline,
            (false, false) => Mode::Blocking,
        };
        // A task that a function has started and left behind is no part of its attempt.
        let parent = order.parent.take().filter(|it| !it.state().has_ended());
        let deadline = parent.and_then(|it| it.state().deadline);
        let (hub, owner) = (&self.session.hub, order.owner);
        let call = Call::new(hub.clone(), session.owner, owner, mode);
        lock(&hub.calls).insert(owner, call.clone());
        let host = call.clone();
        hub.runtime.spawn(async move {
            let answered = until(deadline, answer(&session, &contents, order, &host));
            if AssertUnwindSafe(answered).catch_unwind().await.is_err() {
                host.fail(Failure::ambiguous("the harness crashed"));
            }
            lock(&session.hub.calls).remove(&owner);
        });
        call
    }

    /// Opens the store, and raises with the faults of every tool that has some.
    fn check(&self, py: Python<'_>) -> PyResult<()> {
        self.ask(py, async |built| {
            let faults: Vec<_> = built.withheld.values().flatten().cloned().collect();
            match faults.is_empty() {
                true => Ok(()),
                false => Err(Error::Policy(faults.join("\n"))),
            }
        })
    }

    fn close(&self, py: Python<'_>, patience: u64) -> PyResult<()> {
        let session = self.session.clone();
        self.session.hub.block_on(py, async move {
            let (hub, patience) = (&session.hub, Duration::from_secs(patience));
            hub.end_calls(Some(session.owner), patience).await;
            session.close().await;
            drop(hub.stores.pause().await);
        })
    }

    fn definitions(&self, py: Python<'_>) -> PyResult<Vec<(String, String, String)>> {
        self.ask(py, async |built| {
            let all = built.harness.definitions().into_iter();
            Ok((all.map(|it| (it.name, it.description, it.parameters.to_string()))).collect())
        })
    }

    /// Does `verb` to a run. `finish` gives its report as JSON, and `admit` may give a failure.
    #[pyo3(signature = (id, caller, verb, tokens=0, cost=0.0))]
    fn run(
        &self,
        py: Python<'_>,
        id: String,
        caller: Option<String>,
        verb: String,
        tokens: u64,
        cost: f64,
    ) -> PyResult<RunAnswer> {
        self.ask(py, async move |built| {
            let done = async {
                let run = open_run(&built.harness, id, caller)?;
                match verb.as_str() {
                    "admit" => run.admit()?,
                    "cancel" => run.cancel(),
                    "charge" => run.charge(tokens, cost),
                    "user_input" => run.user_input(),
                    _ => return Ok(Some(report(&run).await)),
                }
                Ok(None)
            };
            Ok(match done.await {
                Ok(report) => RunAnswer::Done(report),
                Err(failure) => RunAnswer::Refused(outcome::Failure(failure)),
            })
        })
    }

    fn pending(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.ask(py, async |built| {
            let requests = built.harness.approvals().pending().await?;
            Ok(requests.iter().map(describe).collect())
        })
    }

    fn request(&self, py: Python<'_>, id: &str) -> PyResult<String> {
        let id: RequestId = id.parse().map_err(Error::from)?;
        self.ask(py, async move |built| {
            Ok(describe(&built.harness.approvals().get(id).await?))
        })
    }

    fn approve(&self, py: Python<'_>, id: &str, by: String, edit: Option<&str>) -> PyResult<()> {
        let id: RequestId = id.parse().map_err(Error::from)?;
        let edit = edit.map(exact).transpose()?;
        self.ask(py, async move |built| {
            let approvals = built.harness.approvals();
            Ok(match edit {
                Some(arguments) => approvals.edit(id, by, arguments).await,
                None => approvals.approve(id, by).await,
            }?)
        })
    }

    fn deny(&self, py: Python<'_>, id: &str, by: String, reason: String) -> PyResult<()> {
        let id: RequestId = id.parse().map_err(Error::from)?;
        self.ask(py, async move |built| {
            Ok(built.harness.approvals().deny(id, by, reason).await?)
        })
    }

    fn remember(&self, py: Python<'_>, name: String, note: String) -> PyResult<()> {
        self.ask(py, async move |built| {
            Ok(notes::write(built.harness.store(), &name, &note).await?)
        })
    }

    fn recall(&self, py: Python<'_>, name: String) -> PyResult<Option<String>> {
        self.ask(py, async move |built| {
            Ok(notes::read(built.harness.store(), &name).await?)
        })
    }
}

#[derive(IntoPyObject)]
enum RunAnswer {
    Done(Option<String>),
    Refused(outcome::Failure),
}

fn open_run(harness: &Harness, id: String, caller: Option<String>) -> Result<Run, Failure> {
    match caller {
        Some(caller) => harness.run_as(caller, id),
        None => harness.run(id),
    }
}

async fn report(run: &Run) -> String {
    let report = run.finish().await;
    let mut json = json!(report);
    json["text"] = report.to_string().into();
    json.to_string()
}

fn describe(request: &Request) -> String {
    let mut json = json!(request);
    json["notice"] = json!(request.notice.as_ref().map(ToString::to_string));
    json.to_string()
}

fn exact(json: &str) -> PyResult<Value> {
    let refuse = |why: &dyn ToString| PyValueError::new_err(why.to_string());
    let value = serde_json::from_str(json).map_err(|why| refuse(&why))?;
    numbers::check_text(json).map_err(|why| refuse(&why))?;
    Ok(value)
}
