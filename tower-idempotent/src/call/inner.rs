use std::{future::poll_fn, mem};

use tower_classify::{BoxError, Failure, capacity};
use tower_service::Service;

/// The inner service of one call, which may have to give its capacity back and get it again.
pub(crate) struct InnerService<S> {
    service: S,
    ready: bool,
}

impl<S: Clone> InnerService<S> {
    /// Takes the instance that was polled ready, and leaves a clone.
    pub(crate) fn take(service: &mut S) -> Self {
        Self {
            service: capacity::take_ready(service),
            ready: true,
        }
    }

    pub(crate) fn unready(service: S) -> Self {
        Self {
            service,
            ready: false,
        }
    }

    /// Frees what `poll_ready` reserved, which a clone does not hold.
    pub(crate) fn release(&mut self) {
        if mem::take(&mut self.ready) {
            capacity::release(&mut self.service);
        }
    }

    pub(crate) async fn ready<Req>(&mut self) -> Result<(), Failure>
    where
        S: Service<Req, Error: Into<BoxError>>,
    {
        if !self.ready {
            let ready = poll_fn(|cx| {
                self.service
                    .poll_ready(cx)
                    .map_err(Failure::from_ready_error)
            });
            Box::pin(tower_deadline::within(ready)).await??;
            self.ready = true;
        }
        Ok(())
    }

    pub(crate) fn call<Req>(&mut self, request: Req) -> S::Future
    where
        S: Service<Req>,
    {
        self.ready = false;
        self.service.call(request)
    }
}
