use std::{fmt, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use tower_classify::misuse::CloneService;
use tower_idempotent::{DownstreamKey, IdempotentLayer, Intent, Recovery, Replayed};
use tower_layer::Layer;
use tower_service::Service;

use crate::{Sagas, StepService};

type IntentOf<Req> = dyn Fn(&Req) -> Intent + Send + Sync;

/// Makes a service a step of a [`Workflow`](crate::Workflow). It takes the place of an
/// [`IdempotentLayer`], outside retries and timeouts.
///
/// A call is sent only while its run is under way in this process.
pub struct StepLayer<Req, Res> {
    pub(crate) sagas: Sagas,
    pub(crate) name: Arc<str>,
    pub(crate) intent: Arc<IntentOf<Req>>,
    pub(crate) claim: IdempotentLayer<Req, Res>,
}

impl<Req: 'static, Res> StepLayer<Req, Res> {
    /// A step called `name`. `describe` completes each request's intent, with its run and its
    /// identity at least.
    pub fn new(
        sagas: &Sagas,
        name: &str,
        describe: impl Fn(&Req, Intent) -> Intent + Send + Sync + 'static,
    ) -> Self {
        let blank = Intent::new(name.to_owned()).held();
        let intent = Arc::new(move |request: &Req| describe(request, blank.clone()));
        Self {
            sagas: sagas.clone(),
            name: name.into(),
            intent: intent.clone(),
            claim: IdempotentLayer::new(sagas.store.ledger.clone(), move |request| intent(request)),
        }
    }

    /// As [`IdempotentLayer::with_key`].
    #[must_use]
    pub fn with_key(
        mut self,
        put: impl Fn(&mut Req, DownstreamKey) + Send + Sync + 'static,
    ) -> Self {
        self.claim = self.claim.with_key(put);
        self
    }

    /// As [`IdempotentLayer::on_replay`].
    #[must_use]
    pub fn on_replay(
        mut self,
        mark: impl Fn(&mut Res, &Replayed<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.claim = self.claim.on_replay(mark);
        self
    }

    /// As [`IdempotentLayer::recover`]. A rollback settles the step by it too.
    #[must_use]
    pub fn recover(mut self, recovery: Recovery<Req, Res>) -> Self {
        self.claim = self.claim.recover(recovery);
        self
    }
}

impl<S, Req, Res> Layer<S> for StepLayer<Req, Res>
where
    S: Service<Req, Response = Res> + CloneService,
    Req: Serialize,
    Res: Serialize + DeserializeOwned,
{
    type Service = StepService<S, Req, Res>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        StepService { inner, layer }
    }
}

impl<Req, Res> Clone for StepLayer<Req, Res> {
    fn clone(&self) -> Self {
        Self {
            sagas: self.sagas.clone(),
            name: self.name.clone(),
            intent: self.intent.clone(),
            claim: self.claim.clone(),
        }
    }
}

impl<Req, Res> fmt::Debug for StepLayer<Req, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StepLayer")
            .field("name", &self.name)
            .field("claim", &self.claim)
            .finish_non_exhaustive()
    }
}
