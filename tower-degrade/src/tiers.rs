//! The walk through the tiers, once the live one has failed.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;
use tower_classify::{BoxError, Failure, ToolName};
use tower_deadline::{scope, within};
use tower_service::Service;
use tracing::debug;

use crate::{
    Cache, CacheKey, Exhausted, Served, Source, rules,
    share::{TimeLimited, TimeShare},
};

pub(crate) type AnswerFuture<T> = Pin<Box<dyn Future<Output = Result<T, Failure>> + Send>>;
type SendFn<Req, Res> = dyn Fn(Req, Option<Instant>) -> AnswerFuture<Res> + Send + Sync;
type KeyFn<Req> = dyn Fn(&Req) -> CacheKey + Send + Sync;
type StatementFn<Req, Res> = dyn Fn(&Req, &Exhausted) -> Res + Send + Sync;

pub(crate) struct Tiers<Req, Res> {
    pub(crate) is_read: bool,
    pub(crate) tool: ToolName,
    pub(crate) timeout: Option<Duration>,
    pub(crate) cache: Option<(Cache<Res>, Arc<KeyFn<Req>>)>,
    pub(crate) order: Vec<Tier<Req, Res>>,
    pub(crate) statement: Option<Arc<StatementFn<Req, Res>>>,
    /// Present if a tier needs the request.
    pub(crate) copy: Option<fn(&Req) -> Req>,
}

pub(crate) enum Tier<Req, Res> {
    Cache,
    Fallback(Arc<str>, Arc<SendFn<Req, Res>>),
}

impl<Req: Send + 'static, Res> Tier<Req, Res> {
    pub(crate) fn fallback<S>(name: Arc<str>, service: S) -> Self
    where
        S: Service<Req, Response = Res, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + 'static,
    {
        // The lock only spares the service a `Sync` bound.
        let service = Mutex::new(service);
        let send = move |request, end| -> AnswerFuture<Res> {
            let mut service = service.lock().clone();
            Box::pin(async move {
                let ready = poll_fn(|cx| service.poll_ready(cx).map_err(Failure::from_ready_error));
                match end {
                    Some(end) => scope(end, within(ready)).await??,
                    None => ready.await?,
                }
                let mut call = pin!(TimeLimited::new(async move { service.call(request).await }));
                poll_fn(|cx| call.as_mut().poll_until(end, cx)).await
            })
        };
        Self::Fallback(name, Arc::new(send))
    }
}

impl<Req, Res> Tiers<Req, Res> {
    /// The share of the tier before `order[next]`.
    pub(crate) fn share(&self, next: usize) -> TimeShare {
        let is_service = |tier| matches!(tier, &Tier::Fallback(..));
        TimeShare {
            // A write that is cut short is in doubt, and no other sender may follow it.
            leaves_time: self.is_read && self.order[next..].iter().any(is_service),
            limit: self.timeout,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.order.is_empty() && self.statement.is_none()
    }

    pub(crate) async fn walk(
        self: Arc<Self>,
        request: Option<Req>,
        key: Option<CacheKey>,
        live: Failure,
    ) -> Result<Served<Res>, Failure> {
        let mut tried = Exhausted::new(live);
        for (index, tier) in self.order.iter().enumerate() {
            match tier {
                Tier::Cache => match self.cache.as_ref().zip(key).map(|(c, key)| c.0.find(key)) {
                    Some(Ok((value, age))) => {
                        return Ok(self.serve(value, Source::Cache { age }, tried));
                    }
                    Some(Err(miss)) => {
                        debug!(tool = %self.tool, "the cache has no recent answer");
                        tried.add("cache".into(), miss);
                    }
                    None => {}
                },
                Tier::Fallback(name, send) => {
                    let Some(copy) = request.as_ref().zip(self.copy).map(|(r, copy)| copy(r))
                    else {
                        continue;
                    };
                    let name = name.clone();
                    let failure = match send(copy, self.share(index + 1).end()).await {
                        Ok(value) => {
                            return Ok(self.serve(value, Source::Fallback { name }, tried));
                        }
                        Err(failure) => failure,
                    };
                    let goes_on = rules::may_go_on(&failure, self.is_read);
                    debug!(
                        tool = %self.tool,
                        tier = %name,
                        code = %failure.code(),
                        class = %failure.class(),
                        goes_on,
                        "a fallback failed",
                    );
                    if rules::is_gate(&failure) {
                        return Err(failure);
                    }
                    tried.add(name, failure);
                    if !goes_on {
                        break;
                    }
                }
            }
        }
        match self.statement.as_ref().zip(request) {
            Some((state, request)) => {
                Ok(self.serve(state(&request, &tried), Source::Statement, tried))
            }
            None => {
                debug!(tool = %self.tool, "no tier gave an answer");
                Err(tried.into_failure(self.is_read))
            }
        }
    }

    fn serve(&self, value: Res, source: Source, tried: Exhausted) -> Served<Res> {
        debug!(tool = %self.tool, "serving {source}");
        let tier = source.name().to_owned();
        metrics::counter!("tool_fallbacks_total", "tool" => self.tool.label(), "tier" => tier)
            .increment(1);
        Served {
            value,
            source,
            cause: Some(tried.live),
        }
    }
}

impl<Req, Res> Clone for Tiers<Req, Res> {
    fn clone(&self) -> Self {
        let order = self.order.iter().map(|tier| match tier {
            Tier::Cache => Tier::Cache,
            Tier::Fallback(name, send) => Tier::Fallback(name.clone(), send.clone()),
        });
        Self {
            tool: self.tool.clone(),
            cache: self.cache.clone(),
            order: order.collect(),
            statement: self.statement.clone(),
            ..*self
        }
    }
}
