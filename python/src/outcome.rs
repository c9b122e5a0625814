//! A call's answer, as Python reads it.

use pyo3::prelude::*;
use tower_harness::{Code, ToolOutput, ToolResult};

use crate::{call::Returned, errors::Error};

pub(crate) enum Answer {
    Result(ToolResult),
    /// For a call that only asks: the request that it would wait for.
    Request(Option<String>),
    /// The harness, or this tool of it, could not be built.
    Unbuilt(Error),
}

#[pyclass(frozen, module = "tower_harness._native")]
pub(crate) struct Outcome {
    #[pyo3(get)]
    owner: u64,
    answer: Answer,
    returned: Option<Returned>,
}

impl Outcome {
    pub(crate) fn new(owner: u64, answer: Answer, returned: Option<Returned>) -> Self {
        Self {
            owner,
            answer,
            returned,
        }
    }

    fn result(&self) -> Option<&ToolResult> {
        match &self.answer {
            Answer::Result(result) => Some(result),
            _ => None,
        }
    }

    fn output(&self) -> Option<&ToolOutput> {
        self.result()?.outcome.as_ref().ok()
    }
}

#[pymethods]
impl Outcome {
    /// Raises if the harness could not be built.
    fn failure(&self) -> PyResult<Option<Failure>> {
        match &self.answer {
            Answer::Result(result) => Ok(result.outcome.as_ref().err().cloned().map(Failure)),
            Answer::Request(_) => Ok(None),
            Answer::Unbuilt(error) => Err(error.clone().into()),
        }
    }

    /// Raises if the harness could not be built.
    fn request(&self) -> PyResult<Option<&str>> {
        match &self.answer {
            Answer::Request(id) => Ok(id.as_deref()),
            _ => self.failure().map(|_| None),
        }
    }

    /// The attempt whose return value is the result: the tool's own, or a fallback's.
    #[getter]
    fn attempt(&self) -> Option<u64> {
        let (output, returned) = (self.output()?, self.returned.as_ref()?);
        let is_source = returned.tool == self.result()?.name || output.is_degraded();
        (is_source && !output.is_replay()).then_some(returned.attempt)
    }

    /// The result as JSON, if it has that form.
    #[getter]
    fn json(&self) -> Option<String> {
        let output = self.output().filter(|it| !it.is_description())?;
        Some(output.value().to_string())
    }

    #[getter]
    fn text(&self) -> String {
        self.result().map(ToolResult::text).unwrap_or_default()
    }

    #[getter]
    fn notes(&self) -> Vec<String> {
        self.output()
            .into_iter()
            .flat_map(ToolOutput::notes)
            .collect()
    }

    #[getter]
    fn replayed(&self) -> bool {
        self.output().is_some_and(ToolOutput::is_replay)
    }

    #[getter]
    fn degraded(&self) -> bool {
        self.output().is_some_and(ToolOutput::is_degraded)
    }

    #[getter]
    fn edited_arguments(&self) -> Option<String> {
        Some(self.output()?.edited_arguments()?.to_string())
    }
}

#[pyclass(frozen, module = "tower_harness._native")]
pub(crate) struct Failure(pub(crate) tower_harness::Failure);

#[pymethods]
impl Failure {
    #[staticmethod]
    fn invalid_arguments(message: String) -> Self {
        Self(tower_harness::Failure::new(Code::InvalidArguments, message).never_sent())
    }

    #[staticmethod]
    fn result_unavailable(message: String) -> Self {
        Self(tower_harness::Failure::new(
            Code::ResultUnavailable,
            message,
        ))
    }

    #[getter]
    fn code(&self) -> &'static str {
        self.0.code().as_str()
    }

    #[getter]
    fn class_(&self) -> &'static str {
        self.0.class().as_str()
    }

    #[getter]
    fn message(&self) -> &str {
        self.0.message()
    }

    #[getter]
    fn text(&self) -> String {
        self.0.to_string()
    }

    #[getter]
    fn retry_after(&self) -> Option<f64> {
        self.0.retry_after().map(|wait| wait.as_secs_f64())
    }

    #[getter]
    fn request_id(&self) -> Option<&str> {
        self.0.request_id()
    }
}
