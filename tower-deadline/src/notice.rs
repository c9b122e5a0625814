use std::time::Duration;

use tokio::{runtime::Handle, time::timeout};

/// Notices to a peer that has hung must not pile up.
const NOTICE_LIMIT: Duration = Duration::from_secs(30);

/// Awaits `work`. If that is dropped unfinished, runs `notice` on a task of its own, for at most
/// 30 s, so that a slow notice never holds up the caller.
///
/// ```
/// # use std::time::Duration;
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let (tell_server, server) = tokio::sync::oneshot::channel();
/// let reply = tower_deadline::on_cancel(std::future::pending::<()>(), async {
///     let _ = tell_server.send("cancel request 7");
/// });
///
/// assert!(tokio::time::timeout(Duration::from_secs(1), reply).await.is_err());
/// assert_eq!(server.await, Ok("cancel request 7"));
/// # }
/// ```
pub fn on_cancel<F, N>(work: F, notice: N) -> impl Future<Output = F::Output>
where
    F: Future,
    N: Future<Output = ()> + Send + 'static,
{
    // Armed before the first poll, since the request may be on its way already.
    let mut notice = Notice(Some(notice));
    async move {
        let output = work.await;
        notice.disarm();
        output
    }
}

struct Notice<N: Future<Output = ()> + Send + 'static>(Option<N>);

impl<N: Future<Output = ()> + Send + 'static> Notice<N> {
    fn disarm(&mut self) {
        self.0 = None;
    }
}

impl<N: Future<Output = ()> + Send + 'static> Drop for Notice<N> {
    fn drop(&mut self) {
        if let (Some(notice), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(async { timeout(NOTICE_LIMIT, notice).await });
        }
    }
}
