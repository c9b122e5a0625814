//! The order of the layers around a model.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::FutureExt;
use serde::Serialize;
use tokio::time::Instant;
use tower::{ServiceBuilder, ServiceExt, service_fn, util::BoxCloneSyncService};
use tower_breaker::BreakerLayer;
use tower_classify::Fingerprint;
use tower_deadline::DeadlineLayer;
use tower_degrade::DegradeLayer;
use tower_schema::{Checked, Invalid, Output, OutputLayer};

use super::{
    Model, Turn,
    feed::{self, Feed},
    meter::Meter,
    options::Expected,
};
use crate::{
    Class, Code, Failure, Run,
    format::{Finish, Reply},
    policy::ModelPolicy,
};

type Boxed<Req, Res> = BoxCloneSyncService<Req, Res, Failure>;

/// Where an attempt that streams reports to, before it has a reply.
#[derive(Clone)]
pub(super) struct Attempt {
    pub(super) meter: Meter,
    pub(super) feed: Feed,
    /// Whether an event has come in the latest attempt.
    pub(super) has_events: Arc<AtomicBool>,
}

impl Attempt {
    fn begin(&self) -> Self {
        self.has_events.store(false, Relaxed);
        self.feed.begin(&self.meter.model);
        self.clone()
    }

    /// A stream that outlasts its share of the run's time may only be long, or slowly consumed.
    fn excuse(&self, failure: Failure) -> Failure {
        let is_late = tower_deadline::current().is_some_and(|end| end <= Instant::now());
        match failure.code() == Code::Timeout && is_late && self.has_events.load(Relaxed) {
            true => failure.stopped_by_caller(),
            false => failure,
        }
    }
}

pub(super) fn replayed<Req: Clone + Serialize + Send + 'static>(
    model: &Model<Req>,
    run: &Run,
    feed: &Feed,
) -> Boxed<Req, Turn> {
    let (live, name) = (whole(model, run, feed), model.name.clone());
    let Some(saga) = run.state.saga.clone() else {
        return live;
    };
    Boxed::new(service_fn(move |request: Req| {
        let turn = Fingerprint::of(&("model", &*name, &request))
            .map(|name| saga.checkpoint(&name, live.clone().oneshot(request)));
        async move { turn?.await }.boxed()
    }))
}

fn whole<Req: Clone + Send + 'static>(
    model: &Model<Req>,
    run: &Run,
    feed: &Feed,
) -> Boxed<Req, Turn> {
    let mut fallbacks = DegradeLayer::reads().named(label(model));
    for other in &model.fallbacks {
        let output = other.output.as_ref().or(model.output.as_ref());
        fallbacks = fallbacks.fallback(other.name.clone(), checked(other, output, run, feed));
    }
    let (name, ended, timed) = (model.name.clone(), run.clone(), run.clone());
    let stack = ServiceBuilder::new()
        .map_response(move |served| Turn::new(&name, served))
        .map_err(move |failure| blame_run(&ended, failure))
        .layer(
            DeadlineLayer::inherited()
                .named(label(model))
                .per_request(move |_: &Req| Some(timed.deadline())),
        )
        // The fallbacks take a fatal failure for the request's, but another model may serve these.
        .map_err(|failure| reclass_unfit(failure, Class::Fatal))
        .layer(fallbacks)
        .map_err(|failure| reclass_unfit(failure, Class::Retryable))
        .service(checked(model, model.output.as_ref(), run, feed));
    let (stack, state) = (Boxed::new(stack), run.state.clone());
    Boxed::new(service_fn(move |request| {
        let (stack, state) = (stack.clone(), state.clone());
        async move {
            state.admit_turn()?;
            let _working = state.progress().work();
            stack.oneshot(request).await
        }
    }))
}

fn checked<Req: Clone + Send + 'static>(
    model: &Model<Req>,
    output: Option<&Expected<Req>>,
    run: &Run,
    feed: &Feed,
) -> Boxed<Req, Checked<Reply>> {
    let attempts = attempts(model, run, feed);
    let Some((schema, repair)) = output.cloned() else {
        return Boxed::new(attempts.map_response(|reply| Checked::new(reply, None)));
    };
    let repair = move |request, reply: &Reply, faults: &Invalid| {
        let complaint = format!("That is not valid. {faults} Reply with the corrected JSON alone.");
        repair(request, reply, &complaint)
    };
    let layer = OutputLayer::new(schema, output_of, repair).named(label(model));
    Boxed::new(ServiceBuilder::new().layer(layer).service(attempts))
}

fn attempts<Req: Clone + Send + 'static>(
    model: &Model<Req>,
    run: &Run,
    feed: &Feed,
) -> Boxed<Req, Reply> {
    let policy = &run.harness().policy().model;
    let meter = Meter {
        run: run.clone(),
        model: model.name.clone(),
        price: model.price,
    };
    let attempt = Attempt {
        meter: meter.clone(),
        feed: feed.clone(),
        has_events: Arc::default(),
    };
    let (state, ended, feed) = (run.state.clone(), attempt.clone(), feed.clone());
    let retry = model.retry.clone().max_attempts(policy.max_attempts);
    let timeout = DeadlineLayer::new(policy.timeout).named(label(model));
    let stack = ServiceBuilder::new()
        // Outside the retries, or a blip that a few runs meet at once would shut them all out.
        .layer(model.breaker.get_or_init(|| breaker(model, policy)))
        .layer(retry.named(label(model)))
        .filter(move |request: Req| state.afford_attempt().map(|()| request))
        .map_result(move |reply: Result<Reply, Failure>| meter.charge_reply(reply?))
        .map_err(move |failure| ended.excuse(failure))
        .layer(timeout.renewed_by_progress())
        .map_future(move |reply| after_restart(feed.clone(), reply))
        // Innermost, so that the consumer hears only of attempts that are made.
        .map_request(move |request: Req| (request, attempt.begin()))
        .service(model.service.clone());
    Boxed::new(stack)
}

async fn after_restart<F: Future>(feed: Feed, reply: F) -> F::Output {
    if feed.has_deltas() {
        feed::hand_over().await;
    }
    reply.await
}

fn breaker<Req>(model: &Model<Req>, policy: &ModelPolicy) -> BreakerLayer {
    BreakerLayer::new()
        .consecutive_failures(policy.breaker_failures)
        .cooldown(policy.breaker_cooldown)
        // A user who stops a long reply says nothing about the model.
        .slow_call(Duration::MAX)
        .named(label(model))
}

/// Sets the class of a failure that says that the model is retired, or that its context is full.
fn reclass_unfit(failure: Failure, class: Class) -> Failure {
    match failure.code() {
        Code::NotFound | Code::TooLarge => failure.with_class(class),
        _ => failure,
    }
}

fn output_of(reply: &Reply) -> Output<'_> {
    match reply.finish {
        _ if !reply.is_final() => Output::NotFinal,
        Finish::Complete => Output::Text(&reply.text),
        Finish::Refused => Output::Refused,
        _ => Output::CutOff,
    }
}

/// A call that the run's deadline cut short has spent a budget, and is not worth sending again.
fn blame_run(run: &Run, failure: Failure) -> Failure {
    if failure.code() != Code::Timeout {
        return failure;
    }
    match run.state.afford_attempt() {
        Err(spent) => spent.with_source(failure),
        Ok(()) => failure,
    }
}

/// The `tool` label of a model's metrics.
fn label<Req>(model: &Model<Req>) -> String {
    format!("model:{}", model.name)
}
