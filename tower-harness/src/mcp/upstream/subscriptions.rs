//! Keeps a server telling the gateway what its clients want to hear, across restarts.

#![expect(deprecated, reason = "the older protocol versions subscribe like this")]

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use rmcp::{
    Peer, RoleClient,
    model::{
        ClientRequest, LoggingLevel, SetLevelRequest, SetLevelRequestParams, SubscribeRequest,
        SubscribeRequestParams, SubscriptionFilter, UnsubscribeRequest, UnsubscribeRequestParams,
    },
    service::{PeerRequestOptions, Subscription},
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{Connection, Upstream};
use crate::mcp::cancel_on_drop::CancelOnDrop;

const ANSWER_TIME: Duration = Duration::from_secs(2);
/// How long a request that is made only once may stay unanswered.
const STALL_TIME: Duration = Duration::from_mins(10);

pub(super) type Watched = watch::Receiver<BTreeMap<String, usize>>;

#[derive(Default)]
pub(super) struct Subscriptions {
    /// The number of clients that watch each resource.
    wanted: watch::Sender<BTreeMap<String, usize>>,
    /// The resources that the server has been asked about.
    asked: watch::Sender<BTreeSet<String>>,
}

impl Subscriptions {
    pub(super) fn watched(&self) -> Watched {
        self.wanted.subscribe()
    }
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
            tell(session, SetLevelRequest::new(everything).into()).await;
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
                    let request = SubscribeRequest::new(SubscribeRequestParams::new(uri));
                    tell(session, request.into()).await;
                }
                for uri in asked.difference(&uris) {
                    let request = UnsubscribeRequest::new(UnsubscribeRequestParams::new(uri));
                    tell(session, request.into()).await;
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

/// Waits a while for the answer, and withdraws the request only much later: it is made only once, and
/// a server that has stalled still needs it when it reads again.
async fn tell(peer: &Peer<RoleClient>, request: ClientRequest) {
    let peer = peer.clone();
    let asking = async move {
        let sent = peer.send_request_with_option(request, PeerRequestOptions::no_options());
        if let Ok(handle) = sent.await {
            let guard = CancelOnDrop::new(&peer, handle.id.clone());
            let _ = handle.await_response().await;
            guard.disarm();
        }
    };
    let _ = timeout(ANSWER_TIME, tokio::spawn(timeout(STALL_TIME, asking))).await;
}

/// Returns a while after the stream has ended. What it carries is taken by `RoutingTransport`.
async fn ended(stream: Option<&mut Subscription>) {
    match stream {
        Some(stream) => while let Ok(Some(_)) = stream.next().await {},
        None => sleep(5 * ANSWER_TIME).await,
    }
    sleep(ANSWER_TIME / 2).await;
}
