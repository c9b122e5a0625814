use std::{fmt, sync::Arc};

use axum::{Extension, Router, extract::DefaultBodyLimit, http::header, middleware, routing::get};

use super::{Authenticator, Section, guard::guard, pages};
use crate::Approvals;

/// Room for the largest arguments, indented and then percent-encoded.
const MAX_FORM: usize = 8 << 20;
const OWN_PATHS: [&str; 3] = ["queue", "history", "request"];

/// The queue and the history of some [`Approvals`], as web pages.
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
        }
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
        let is_taken =
            OWN_PATHS.contains(&path) || self.sections.iter().any(|tab| tab.path == path);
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
        let mut router = Router::new()
            .route("/", get(pages::enter))
            .route("/style.css", get(style))
            .route("/queue", get(pages::queue))
            .route("/history", get(pages::history))
            .route("/request", get(pages::request).post(pages::decide));
        for tab in &self.sections {
            let routes = get(pages::section).post(pages::choose);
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
