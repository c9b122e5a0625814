use anyhow::Result;

/// Interrupt, and on Unix terminate and hang-up too. A repeat does not cut the shutdown short.
pub(super) struct StopSignals {
    #[cfg(unix)]
    signals: [tokio::signal::unix::Signal; 3],
}

#[cfg(unix)]
impl StopSignals {
    pub(super) fn new() -> Result<Self> {
        use tokio::signal::unix::{SignalKind as Kind, signal};
        let signals = [
            signal(Kind::interrupt())?,
            signal(Kind::terminate())?,
            signal(Kind::hangup())?,
        ];
        Ok(Self { signals })
    }

    pub(super) async fn received(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.signals;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}

#[cfg(not(unix))]
impl StopSignals {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {})
    }

    pub(super) async fn received(&mut self) {
        let _ = tokio::signal::ctrl_c().await;
    }
}
