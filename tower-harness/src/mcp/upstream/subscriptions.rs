//! Keeps a server telling the gateway what its clients want to hear, across restarts.

#![expect(deprecated, reason = "the older protocol versions subscribe like this")]

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use rmcp::{
    model::{
        LoggingLevel, SetLevelRequestParams, SubscribeRequestParams, SubscriptionFilter,
        UnsubscribeRequestParams,
    },
    service::Subscription,
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{Connection, Upstream};

const ANSWER_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Subscriptions {
    /// The number of clients that watch each resource.
    wanted: watch::Sender<BTreeMap<String, usize>>,
    /// The resources that the server has been asked about.
    asked: watch::Sender<BTreeSet<String>>,
}

/// One client's interest in a resource.
pub(in crate::mcp) struct Watch {
    upstream: Arc<Upstream>,
    uri: String,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.upstream
            .subscriptions
            .wanted
            .send_if_modified(|wanted| {
                let watchers = wanted.remove(&self.uri).unwrap_or(1) - 1;
                if watchers > 0 {
                    wanted.insert(self.uri.clone(), watchers);
                }
                watchers == 0
            });
    }
}

impl Upstream {
    /// Returns once the server has been asked, so that the next update is not missed.
    pub(in crate::mcp) async fn watch(self: &Arc<Self>, uri: &str) -> Watch {
        self.subscriptions.wanted.send_if_modified(|wanted| {
            let watchers = wanted.entry(uri.to_owned()).or_default();
            *watchers += 1;
            *watchers == 1
        });
        let watch = Watch {
            upstream: self.clone(),
            uri: uri.to_owned(),
        };
        let mut asked = self.subscriptions.asked.subscribe();
        let _ = timeout(ANSWER_TIME, asked.wait_for(|asked| asked.contains(uri))).await;
        watch
    }

    pub(super) async fn subscribe(&self, connection: &Connection) -> Infallible {
        let session = &connection.session;
        let offered = session.peer_info().map(|info| info.capabilities.clone());
        let offered = offered.unwrap_or_default();
        if !connection.is_modern && offered.logging.is_some() {
            // Each client's own level is applied on the way back.
            let everything = SetLevelRequestParams::new(LoggingLevel::Debug);
            let peer = session.peer().clone();
            tell(async move { peer.set_level(everything).await }).await;
        }

        let mut wanted = self.subscriptions.wanted.subscribe();
        let mut asked = BTreeSet::<String>::new();
        let mut stream = None;
        loop {
            let uris: BTreeSet<_> = wanted.borrow_and_update().keys().cloned().collect();
            let mut filter = SubscriptionFilter::builder()
                .tools_list_changed()
                .prompts_list_changed()
                .resources_list_changed()
                .build();
            filter.resource_subscriptions =
                (!uris.is_empty()).then(|| uris.iter().cloned().collect());
            let filter = filter.supported_by(&offered);
            let listens = connection.is_modern && filter != SubscriptionFilter::new();
            if listens {
                // The old stream ends only when the new one is open.
                let opened = timeout(ANSWER_TIME, session.listen(filter)).await;
                stream = opened.ok().and_then(Result::ok);
                // The tools may have changed while nobody listened.
                if stream.is_some() {
                    self.stale.notify_one();
                }
            } else if !connection.is_modern {
                for uri in uris.difference(&asked) {
                    let (peer, params) = (session.peer().clone(), SubscribeRequestParams::new(uri));
                    tell(async move { peer.subscribe(params).await }).await;
                }
                for uri in asked.difference(&uris) {
                    let (peer, params) =
                        (session.peer().clone(), UnsubscribeRequestParams::new(uri));
                    tell(async move { peer.unsubscribe(params).await }).await;
                }
            }
            asked = uris;
            self.subscriptions.asked.send_replace(asked.clone());
            tokio::select! {
                _ = wanted.changed() => {}
                () = ended(stream.as_mut()), if listens => {}
            }
        }
    }
}

/// Waits a while for the answer, but never withdraws the request: it is made only once, and a server
/// that has stalled still needs it when it reads again.
async fn tell(request: impl Future<Output: Send> + Send + 'static) {
    let _ = timeout(ANSWER_TIME, tokio::spawn(request)).await;
}

/// Returns a while after the stream has ended. What it carries is taken by `RoutingTransport`.
async fn ended(stream: Option<&mut Subscription>) {
    match stream {
        Some(stream) => while let Ok(Some(_)) = stream.next().await {},
        None => sleep(5 * ANSWER_TIME).await,
    }
    sleep(ANSWER_TIME / 2).await;
}
