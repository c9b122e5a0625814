use rmcp::{
    Peer,
    model::{CancelledNotification, CancelledNotificationParam, RequestId},
    service::ServiceRole,
};
use tokio::runtime::Handle;

use super::departure::Departure;

/// Cancels a request when it is dropped, unless the answer has come.
pub(super) struct CancelOnDrop<'a, R: ServiceRole> {
    peer: &'a Peer<R>,
    id: Option<RequestId>,
    departure: Option<Departure>,
}

impl<'a, R: ServiceRole> CancelOnDrop<'a, R> {
    pub(super) fn new(peer: &'a Peer<R>, id: RequestId) -> Self {
        Self {
            peer,
            id: Some(id),
            departure: None,
        }
    }

    /// If the request has not left by then, it is withdrawn and the peer is told nothing.
    pub(super) fn or_withdraw(mut self, departure: Departure) -> Self {
        self.departure = Some(departure);
        self
    }

    pub(super) fn disarm(mut self) {
        self.id = None;
    }
}

impl<R: ServiceRole> Drop for CancelOnDrop<'_, R> {
    fn drop(&mut self) {
        let Some(id) = self.id.take() else { return };
        if self.departure.as_ref().is_some_and(Departure::withdraw) {
            tracing::debug!(%id, "withdrew a request that nobody waits for");
        } else if let Ok(runtime) = Handle::try_current() {
            tracing::debug!(%id, "cancelling a request that nobody waits for");
            let params = CancelledNotificationParam::new(Some(id), None);
            let (peer, cancel) = (self.peer.clone(), CancelledNotification::new(params));
            runtime.spawn(async move { peer.send_notification(cancel.into()).await });
        }
    }
}
