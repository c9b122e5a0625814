use std::{fmt, sync::Arc};

use axum::{
    Extension, Router,
    extract::DefaultBodyLimit,
    http::{StatusCode, header},
    middleware,
    routing::get,
};

use super::{
    Authenticator, Section, api,
    doubts::{self, DOUBTS},
    guard::guard,
    operating::{Doubts, Operator},
    requests, section_pages,
    view::Problem,
};
use crate::Approvals;

/// Room for the largest arguments, indented and then percent-encoded.
const MAX_FORM: usize = 8 << 20;
const OWN_PATHS: [&str; 3] = ["queue", "history", "request"];

/// The queue and the history of some [`Approvals`], as web pages and as JSON under `api/`.
///
/// ```
/// use tower_approval::{Approvals, web::{BasicAuth, ReviewPage}};
///
/// # let token = "from the environment";
/// let approvals = Approvals::new(tower_state_store::MemoryStore::new());
/// let page = ReviewPage::new(approvals, BasicAuth::new([("on-call", token)]));
/// let app: axum::Router = axum::Router::new().nest_service("/review", page.into_router());
/// ```
pub struct ReviewPage {
    pub(super) approvals: Approvals,
    pub(super) authenticator: Box<dyn Authenticator>,
    pub(super) sections: Vec<Arc<Tab>>,
    pub(super) origin: Option<String>,
    operator: Option<Box<dyn Operator>>,
}

pub(super) struct Tab {
    pub(super) path: &'static str,
    pub(super) title: String,
    pub(super) section: Box<dyn Section>,
}

impl ReviewPage {
    /// Everyone whom `authenticator` names can read and decide every request.
    pub fn new(approvals: Approvals, authenticator: impl Authenticator) -> Self {
        Self {
            approvals,
            authenticator: Box::new(authenticator),
            sections: Vec::new(),
            origin: None,
            operator: None,
        }
    }

    /// Sets the origin that browsers see, such as `http://ops.example:8080`, and takes forms from it.
    ///
    /// This is needed only over plain HTTP, behind a proxy that rewrites `Host`.
    #[must_use]
    pub fn public_origin(mut self, origin: impl Into<String>) -> Self {
        self.origin = Some(origin.into());
        self
    }

    /// Adds the doubts of the approvals' ledger.
    #[doc(hidden)]
    #[must_use]
    pub fn operated_by(mut self, operator: impl Operator) -> Self {
        self.operator = Some(Box::new(operator));
        self
    }

    pub(super) fn doubts(&self) -> Result<Doubts<'_>, Problem> {
        let both = self.approvals.ledger.as_ref().zip(self.operator.as_deref());
        both.map(|(ledger, operator)| Doubts { ledger, operator })
            .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "only a harness's page has doubts"))
    }

    /// Adds a page to the navigation.
    ///
    /// # Panics
    ///
    /// If `path` is taken, or is anything but lowercase letters and hyphens.
    #[must_use]
    pub fn section(
        mut self,
        path: &'static str,
        title: impl Into<String>,
        section: impl Section,
    ) -> Self {
        let is_word =
            !path.is_empty() && path.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'-'));
        let is_taken = OWN_PATHS.contains(&path)
            || path == DOUBTS && self.operator.is_some()
            || self.sections.iter().any(|tab| tab.path == path);
        assert!(
            is_word && !is_taken,
            "{path:?} is not a free path of lowercase letters and hyphens"
        );
        let (title, section) = (title.into(), Box::new(section));
        self.sections.push(Arc::new(Tab {
            path,
            title,
            section,
        }));
        self
    }

    /// The routes, to serve as they are or to mount at any path.
    ///
    /// `nest_service` answers both `/path` and `/path/`; `nest` only the first.
    pub fn into_router<S: Clone + Send + Sync + 'static>(self) -> Router<S> {
        // Every page is one segment below the mount point and links to the others by name alone,
        // so nothing needs to know that point, even behind a proxy that strips a prefix.
        let style = (
            [(header::CONTENT_TYPE, "text/css")],
            include_str!("../../templates/style.css"),
        );
        let mut router = api::routes()
            .route("/", get(requests::enter))
            .route("/style.css", get(style))
            .route("/queue", get(requests::queue))
            .route("/history", get(requests::history))
            .route("/request", get(requests::request).post(requests::decide));
        if self.operator.is_some() {
            router = router.route("/doubts", get(doubts::list).post(doubts::act));
        }
        for tab in &self.sections {
            let routes = get(section_pages::list).post(section_pages::choose);
            router = router.route(
                &format!("/{}", tab.path),
                routes.layer(Extension(tab.clone())),
            );
        }
        router
            .route_layer(DefaultBodyLimit::max(MAX_FORM))
            .route_layer(middleware::from_fn_with_state(Arc::new(self), guard))
    }
}

impl fmt::Debug for ReviewPage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReviewPage")
            .field("approvals", &self.approvals)
            .finish_non_exhaustive()
    }
}
