//! The requests that a server is working on, and whose they are.

use std::{collections::HashMap, sync::Arc, time::Duration};

use rmcp::model::{ProgressToken, RequestId};
use tokio::time::Instant;

use super::Route;

/// How long a server may go on speaking of a request that is over.
const AFTERMATH: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct InFlight {
    requests: HashMap<RequestId, RoutedRequest>,
    by_token: HashMap<ProgressToken, RequestId>,
    ended: RecentCallers,
    /// Those that ended without an answer, and may still be running.
    given_up: RecentCallers,
}

struct RoutedRequest {
    progress: Option<ProgressToken>,
    route: Route,
}

impl InFlight {
    pub(super) fn begin(&mut self, id: RequestId, progress: Option<ProgressToken>, route: Route) {
        self.by_token
            .extend(progress.clone().map(|token| (token, id.clone())));
        self.requests.insert(id, RoutedRequest { progress, route });
    }

    pub(super) fn end(&mut self, id: &RequestId) {
        // Some servers send a number back as a string.
        let as_number = || Some(RequestId::Number(id.to_string().parse().ok()?));
        let request = self.remove(id).or_else(|| self.remove(&as_number()?));
        if let Some(request) = request {
            self.ended.note(request.route.caller);
        }
    }

    pub(super) fn give_up(&mut self, id: &RequestId) {
        if let Some(request) = self.requests.get(id) {
            self.given_up.note(request.route.caller.clone());
        }
        self.end(id);
    }

    /// For a request that the server never saw, and so cannot speak of.
    pub(super) fn forget(&mut self, id: &RequestId) {
        self.remove(id);
    }

    fn remove(&mut self, id: &RequestId) -> Option<RoutedRequest> {
        let request = self.requests.remove(id)?;
        if let Some(token) = &request.progress {
            self.by_token.remove(token);
        }
        Some(request)
    }

    pub(super) fn for_progress(&self, token: &ProgressToken) -> Option<Route> {
        let request = self.requests.get(self.by_token.get(token)?)?;
        Some(request.route.clone())
    }

    /// A server asks only while it works, but may work on after a cancellation.
    pub(super) fn for_question(&self, origin: Option<&RequestId>) -> Option<Route> {
        match origin {
            Some(id) => Some(self.requests.get(id)?.route.clone()),
            None => self.guess(&self.given_up),
        }
    }

    /// A server may log a request after it has answered.
    pub(super) fn for_log(&self) -> Option<Route> {
        self.guess(&self.ended)
    }

    /// The one client with requests in flight, unless another caller has one among `over`.
    fn guess(&self, over: &RecentCallers) -> Option<Route> {
        let mut routes = self.requests.values().map(|request| &request.route);
        let first = routes.next()?;
        let alone = routes.all(|route| route.session == first.session);
        (alone && !over.has_other_than(&first.caller)).then(|| first.clone())
    }
}

/// The last two callers. Whoever asks, one of them is the last that was somebody else.
#[derive(Default)]
struct RecentCallers([Option<(Option<Arc<str>>, Instant)>; 2]);

impl RecentCallers {
    fn note(&mut self, caller: Option<Arc<str>>) {
        if self.0[0].as_ref().is_some_and(|(last, _)| *last != caller) {
            self.0.swap(0, 1);
        }
        self.0[0] = Some((caller, Instant::now()));
    }

    fn has_other_than(&self, caller: &Option<Arc<str>>) -> bool {
        let mut latest = self.0.iter().flatten();
        latest.any(|(other, at)| other != caller && at.elapsed() < AFTERMATH)
    }
}
