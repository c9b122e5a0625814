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

    /// Sends the request, and gives the wait for its answer.
    pub(super) async fn send(
        &self,
        id: &RequestId,
        mut request: ClientRequest,
        route: Route,
    ) -> Result<impl Future<Output = Result<ServerResult, ServiceError>>, Failure> {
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
        if is_busy {
            // The calls that are ready now can then share the write.
            yield_now().await;
        }
        sending.await.map_err(|error| fault::of_pipe(&error))?;
        Ok(async {
            tokio::select! {
                biased;
                Ok(answer) = answer => answer,
                () = self.closed.cancelled() => Err(ServiceError::TransportClosed),
            }
        })
    }
}
