use std::{
    fmt,
    task::{Context, Poll},
    time::Duration,
};

use tower_classify::{BoxError, Failure, capacity::Releasable};
use tower_service::Service;

use crate::{
    DeadlineLayer, RequestDeadline, ResponseFuture, ambient::Ambient, limit::Limit, moment::Moment,
    readiness::ReadinessWait, start,
};

const AMPLE: Duration = Duration::from_secs(1);

/// The service of [`DeadlineLayer`].
pub struct Deadline<S, D = ()> {
    inner: Releasable<S>,
    options: DeadlineLayer<D>,
    wait: Option<Box<ReadinessWait>>,
}

impl<S, D> Deadline<S, D> {
    pub(crate) fn new(inner: S, options: DeadlineLayer<D>) -> Self {
        Self {
            inner: Releasable::new(inner),
            options,
            wait: None,
        }
    }

    /// When a call begins. An enclosing layer's reading will do if the time left dwarfs its age.
    #[inline]
    fn start(&self, limit: Limit) -> Moment {
        let is_ample = |start: &Moment| {
            let deadline = limit.deadline(*start);
            self.wait.is_none() && start.plus(AMPLE) <= deadline.min(Ambient::get().deadline)
        };
        start::take().filter(is_ample).unwrap_or_else(Moment::now)
    }

    /// Goes on waiting for a service that is not ready, or gives up on it.
    fn poll_wait<Request>(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>>
    where
        S: Service<Request, Error: Into<BoxError>>,
    {
        let wait = self
            .wait
            .get_or_insert_with(|| Box::new(ReadinessWait::start()));
        if !wait.on_pending(self.options.limit, cx) {
            return Poll::Pending;
        }
        // Layers further in get no `call` for this wait, so show them that it is over.
        let _entered = Ambient::get().tightened(Moment::now()).enter();
        match self.inner.get_mut().poll_ready(cx) {
            Poll::Ready(Err(error)) => Poll::Ready(Err(Failure::from_ready_error(error))),
            // An error of ours would condemn the service, so it is the call that fails.
            _ => Poll::Ready(Ok(())),
        }
    }
}

impl<S, D, Request> Service<Request> for Deadline<S, D>
where
    S: Service<Request>,
    S::Error: Into<BoxError>,
    D: RequestDeadline<Request>,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        if let Poll::Ready(ready) = self.inner.get_mut().poll_ready(cx) {
            if let Some(wait) = &mut self.wait {
                wait.on_ready();
            }
            return Poll::Ready(ready.map_err(Failure::from_ready_error));
        }
        self.poll_wait(cx)
    }

    // Inlined so that the future is built in its caller's, and not copied at every layer.
    #[inline(always)]
    fn call(&mut self, request: Request) -> Self::Future {
        let limit = self.options.per_request.limit(&request);
        let limit = limit.map_or(self.options.limit, |it| Limit::After(it.into()));
        let now = self.start(limit);
        let own = match &self.wait {
            None => limit.deadline(now),
            Some(wait) => {
                let deadline = wait.deadline(limit, now);
                self.wait = None;
                deadline
            }
        };
        let own = own.min(self.options.per_request.deadline(&request).into());
        let ambient = Ambient::get().tightened(own);
        let name = &self.options.name;
        if ambient.deadline <= now {
            self.inner.release();
            return ResponseFuture::new(None, own, ambient.deadline, name);
        }
        let _entered = (ambient.enter(), start::offer(now));
        ResponseFuture::new(
            Some(self.inner.get_mut().call(request)),
            own,
            ambient.deadline,
            name,
        )
    }
}

impl<S: Clone, D: Clone> Clone for Deadline<S, D> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            options: self.options.clone(),
            wait: None,
        }
    }
}

impl<S: fmt::Debug, D> fmt::Debug for Deadline<S, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deadline")
            .field("inner", &self.inner)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
