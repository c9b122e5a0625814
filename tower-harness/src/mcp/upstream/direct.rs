//! Tool calls to a child process, which pass rmcp's session by.
//!
//! Through the session, a request changes tasks three times, which costs more than the harness does.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use parking_lot::Mutex;
use rmcp::{
    ServiceError,
    model::{ClientRequest, GetMeta, JsonRpcMessage, ProgressToken, RequestId, ServerResult},
};
use tokio::{process::ChildStdin, sync::oneshot, task::yield_now};
use tokio_util::sync::CancellationToken;

use super::{Route, in_flight::InFlight};
use crate::{
    Failure,
    mcp::{fault, lines::Outbox},
};

/// The session counts its own requests from zero. These ids lie far above, and still fit an `i32`.
const FIRST_ID: u32 = 1 << 30;

pub(super) struct Direct {
    outbox: Outbox<ChildStdin>,
    in_flight: Arc<Mutex<InFlight>>,
    closed: CancellationToken,
    sent: AtomicU32,
}

impl Direct {
    pub(super) fn new(
        outbox: Outbox<ChildStdin>,
        in_flight: Arc<Mutex<InFlight>>,
        closed: CancellationToken,
    ) -> Self {
        let sent = AtomicU32::new(0);
        Self {
            outbox,
            in_flight,
            closed,
            sent,
        }
    }

    pub(super) fn next_id(&self) -> RequestId {
        RequestId::Number((FIRST_ID + self.sent.fetch_add(1, Relaxed) % FIRST_ID).into())
    }

    /// Queues the request at once. The future sends it, and must be polled until it is dropped: it
    /// may be writing for others too.
    pub(super) fn send(
        &self,
        id: &RequestId,
        mut request: ClientRequest,
        route: Route,
    ) -> impl Future<Output = Result<ServerResult, Failure>> + use<'_> {
        let (reply, answer) = oneshot::channel();
        let progress = ProgressToken(id.clone());
        request.get_meta_mut().set_progress_token(progress.clone());
        let is_busy = {
            let mut in_flight = self.in_flight.lock();
            in_flight.begin(id.clone(), Some(progress), route, Some(reply));
            in_flight.len() > 1
        };
        let message = JsonRpcMessage::request(request, id.clone());
        let sending = self.outbox.send_message::<rmcp::RoleClient>(message);
        let id = id.clone();
        async move {
            if is_busy {
                // The calls that are ready now can then share the write.
                yield_now().await;
            }
            tokio::select! {
                biased;
                Ok(answer) = answer => answer.map_err(fault::of_request),
                Err(error) = sending => {
                    self.in_flight.lock().give_up(&id);
                    Err(fault::of_pipe(&error))
                }
                () = self.closed.cancelled() => Err(fault::of_request(ServiceError::TransportClosed)),
            }
        }
    }
}
