//! An agent's model under the run's deadline, with each reply charged.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use rig_core::{
    effect::{EffectId, EffectKind, HandlerDescriptor, Outcome, family},
    error::{ErrorKind, ErrorReport},
    message::Origin,
    operation::Completion,
    serve::{Dispatch, Reply, Serve, adapters::ModelAdapter},
    streaming::{Item, Relayed, StreamEvent, StreamEvents},
};
use tokio::time::{timeout, timeout_at};

use super::charges::Charges;
use crate::{Code, Failure, Run, Stop, model::meter::size_of_request};

pub(super) struct Timed {
    pub(super) model: ModelAdapter<Completion>,
    pub(super) charges: Arc<Charges>,
}

impl Serve for Timed {
    type Family = family::Completion;

    fn descriptor(&self) -> HandlerDescriptor {
        self.model.descriptor()
    }

    async fn serve(&self, kind: EffectKind, dispatch: Dispatch) -> Reply {
        let (charges, call) = (self.charges.clone(), dispatch.id());
        let asked = match dispatch.is_stream() {
            true => size_of_request(&kind),
            false => 0,
        };
        match in_time(&charges.run, self.model.serve(kind, dispatch)).await {
            Ok(Reply::Outcome(Ok(Outcome::Completion(reply)))) => {
                let charged = charges.charge(call, &reply).map_err(report);
                Reply::Outcome(charged.map(|()| Outcome::Completion(reply)))
            }
            Ok(Reply::Stream(events)) => {
                let streamed = Streamed {
                    events,
                    charges,
                    call,
                    asked,
                    origin: None,
                    uncharged: None,
                };
                Reply::Stream(stream::unfold(Some(streamed), Streamed::next).boxed())
            }
            Ok(other) => other,
            Err(failure) => Reply::Outcome(Err(report(failure))),
        }
    }
}

/// Waits for a reply, or for a stream's next event.
async fn in_time<T>(run: &Run, answer: impl Future<Output = T>) -> Result<T, Failure> {
    let _working = run.state.progress().work();
    let limit = run.harness().policy().model.timeout;
    match timeout_at(run.deadline(), timeout(limit, answer)).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(_)) => Err(Failure::new(
            Code::Timeout,
            format!("the model sent nothing for {limit:?}"),
        )),
        Err(_) => {
            run.state.check_time();
            Err(Stop::Time.into())
        }
    }
}

fn report(failure: Failure) -> ErrorReport {
    let is_timeout = failure.code() == Code::Timeout;
    let kind = if is_timeout {
        ErrorKind::Timeout
    } else {
        ErrorKind::Denied
    };
    ErrorReport::new(kind, failure.message())
        .with_code(failure.code().to_string())
        .with_retryable(is_timeout)
}

struct Streamed {
    events: StreamEvents,
    charges: Arc<Charges>,
    call: EffectId,
    /// The bytes of the request.
    asked: usize,
    origin: Option<Origin>,
    /// The bytes of the reply so far, from its first event until it is charged.
    uncharged: Option<usize>,
}

impl Streamed {
    async fn next(this: Option<Self>) -> Option<(Result<Relayed, ErrorReport>, Option<Self>)> {
        let mut this = this?;
        let event = match in_time(&this.charges.run, this.events.next()).await {
            Ok(None) => return None,
            Ok(Some(Ok(event))) => this.count(&event).map(|()| event).map_err(report),
            Ok(Some(Err(error))) => Err(error),
            Err(failure) => Err(report(failure)),
        };
        let rest = event.is_ok().then_some(this);
        Some((event, rest))
    }

    fn count(&mut self, event: &Relayed) -> Result<(), Failure> {
        match event {
            Relayed::Origin(origin) => self.origin = Some(origin.clone()),
            Relayed::Item(Item::Event(event)) => *self.uncharged.get_or_insert(0) += size(event),
            Relayed::Item(_) => {}
            Relayed::Done(reply) => {
                self.uncharged.take_if(|_| reply.usage.is_reported());
                self.charge_estimate();
                self.charges.charge(self.call, reply)?;
            }
        }
        Ok(())
    }

    fn charge_estimate(&mut self) {
        if let Some(written) = self.uncharged.take() {
            (self.charges).charge_unfinished(self.origin.as_ref(), self.asked, written);
        }
    }
}

// A provider bills for a stream that breaks off, and reports the tokens only at its end.
impl Drop for Streamed {
    fn drop(&mut self) {
        self.charge_estimate();
    }
}

/// The bytes that an event adds to the reply.
fn size(event: &StreamEvent) -> usize {
    match event {
        StreamEvent::Text { text, .. }
        | StreamEvent::Reasoning { text, .. }
        | StreamEvent::Arguments { json: text, .. } => text.len(),
        StreamEvent::Start { .. } | StreamEvent::End { .. } => 0,
    }
}
