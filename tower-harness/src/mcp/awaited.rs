use rmcp::{
    Peer,
    model::{CancelledNotification, CancelledNotificationParam, RequestId},
    service::ServiceRole,
};
use tokio::runtime::Handle;

/// Cancels a request when it is dropped, unless the answer has come.
pub(super) struct Awaited<'a, R: ServiceRole> {
    peer: &'a Peer<R>,
    id: Option<RequestId>,
}

impl<'a, R: ServiceRole> Awaited<'a, R> {
    pub(super) fn new(peer: &'a Peer<R>, id: RequestId) -> Self {
        Self { peer, id: Some(id) }
    }

    pub(super) fn answered(mut self) {
        self.id = None;
    }
}

impl<R: ServiceRole> Drop for Awaited<'_, R> {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.id.take(), Handle::try_current()) {
            let params = CancelledNotificationParam::new(Some(id), None);
            let (peer, cancel) = (self.peer.clone(), CancelledNotification::new(params));
            runtime.spawn(async move { peer.send_notification(cancel.into()).await });
        }
    }
}
