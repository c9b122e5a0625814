//! What every page has: its frame, its times, and its ways of saying no.

use std::{sync::Arc, time::SystemTime};

use askama::Template;
use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use futures_util::future::join;
use tower_classify::warning::WarningLimit;
use tower_idempotent::LedgerError;

use super::{ReviewPage, doubts::DOUBTS, markup, place::Place};
use crate::ApprovalError;

pub(super) const PAGE_SIZE: usize = 25;
pub(super) const REFRESH_SECONDS: u64 = 5;
/// A count stops here, so that a long queue costs no more than a short one.
const MOST_COUNTED: usize = 99;

/// An authenticated request's view of the site.
#[derive(Clone)]
pub(super) struct Visit {
    pub(super) site: Arc<ReviewPage>,
    pub(super) reviewer: String,
}

/// What surrounds a page's content.
pub(super) struct Frame {
    pub(super) title: String,
    pub(super) reviewer: String,
    pub(super) links: Vec<Link>,
    /// When the page reloads itself, and from where. The content policy allows no script to do better.
    pub(super) refresh: Option<String>,
    /// The link that stops or starts that, and its label.
    pub(super) toggle: Option<(String, &'static str)>,
}

pub(super) struct Link {
    pub(super) path: &'static str,
    pub(super) title: String,
    pub(super) count: Option<String>,
    pub(super) is_here: bool,
}

impl Visit {
    /// The frame of a page under the tab `here`.
    pub(super) async fn frame(&self, here: &str, title: &str) -> Frame {
        let site = &self.site;
        let doubts = async {
            let ledger = site.doubts().ok()?.ledger;
            let page = ledger.in_doubt(None, MOST_COUNTED + 1).await.ok()?;
            Some(page.records.len())
        };
        let waiting = site.approvals.records.count_pending(MOST_COUNTED + 1);
        let (waiting, doubts) = join(waiting, doubts).await;
        let (waiting, doubts) = (waiting.unwrap_or(0), doubts.unwrap_or(0));
        let label = |count| match count {
            0 => None,
            1..=MOST_COUNTED => Some(count.to_string()),
            _ => Some(format!("{MOST_COUNTED}+")),
        };
        let link = |path, title: &str, count| Link {
            path,
            title: title.into(),
            count: label(count),
            is_here: path == here,
        };
        let mut links = vec![link("queue", "Queue", waiting)];
        links.extend(site.doubts().ok().map(|_| link(DOUBTS, "In doubt", doubts)));
        links.extend(site.sections.iter().map(|it| link(it.path, &it.title, 0)));
        links.push(link("history", "History", 0));
        Frame {
            title: match label(waiting + doubts) {
                Some(count) => format!("({count}) {title}"),
                None => title.into(),
            },
            reviewer: self.reviewer.clone(),
            links,
            refresh: None,
            toggle: None,
        }
    }

    /// The frame of a list that keeps itself up to date. It must have nothing to type in.
    pub(super) async fn live_frame(&self, list: &str, title: &str, place: &Place) -> Frame {
        let is_live = place.paused.is_empty();
        let (paused, label) = match is_live {
            true => ("yes".into(), "Pause updates"),
            false => (String::new(), "Resume updates"),
        };
        let other = Place {
            paused,
            ..place.clone()
        };
        Frame {
            refresh: is_live.then(|| format!("{REFRESH_SECONDS}; url={}", place.on(list))),
            toggle: Some((other.on(list), label)),
            ..self.frame(list, title).await
        }
    }

    /// The page of a problem with the list `list` or one of its cards.
    pub(super) async fn refuse(&self, list: &str, problem: Problem) -> Response {
        let frame = self.frame(list, "Problem").await;
        ProblemView::show(frame, list, problem)
    }

    /// As [`refuse`](Self::refuse), for a list that must come back by itself after an outage.
    pub(super) async fn refuse_list(&self, list: &str, place: &Place, why: Problem) -> Response {
        if !why.status.is_server_error() {
            return self.refuse(list, why).await;
        }
        ProblemView::show(self.live_frame(list, "Problem", place).await, list, why)
    }
}

/// Why something was not shown or done, for the page and the API alike.
#[derive(Clone)]
pub(super) struct Problem {
    pub(super) status: StatusCode,
    pub(super) message: String,
}

impl Problem {
    pub(super) fn new(status: StatusCode, why: impl ToString) -> Self {
        let mut message = why.to_string();
        if let Some(first) = message.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        if !message.ends_with('.') {
            message.push('.');
        }
        Self { status, message }
    }

    pub(super) fn invalid(why: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, why)
    }

    fn of_store(error: &dyn std::error::Error) -> Self {
        // Every open page asks again and again.
        static WARNINGS: WarningLimit = WarningLimit::per_minute(1);
        if let Some(suppressed) = WARNINGS.admit() {
            tracing::warn!(%error, suppressed, "the review page could not reach its store");
        }
        let why = "The store did not answer. It is safe to try again.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, why)
    }
}

impl From<ApprovalError> for Problem {
    fn from(error: ApprovalError) -> Self {
        let status = match &error {
            ApprovalError::InvalidId | ApprovalError::InvalidPage => StatusCode::BAD_REQUEST,
            ApprovalError::NotFound => StatusCode::NOT_FOUND,
            ApprovalError::Conflict(_) => StatusCode::CONFLICT,
            ApprovalError::NotEditable | ApprovalError::InvalidEdit(_) => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            ApprovalError::Store(error) => return Self::of_store(error),
        };
        Self::new(status, error)
    }
}

impl From<LedgerError> for Problem {
    fn from(error: LedgerError) -> Self {
        let status = match &error {
            LedgerError::Store(error) => return Self::of_store(error),
            LedgerError::InvalidId => StatusCode::BAD_REQUEST,
            LedgerError::ResultTooLarge { .. } => StatusCode::UNPROCESSABLE_ENTITY,
            _ => StatusCode::CONFLICT,
        };
        Self::new(status, error)
    }
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemView<'a> {
    frame: Frame,
    message: String,
    back: &'a str,
}

impl<'a> ProblemView<'a> {
    fn show(frame: Frame, back: &'a str, Problem { status, message }: Problem) -> Response {
        let view = Self {
            frame,
            message,
            back,
        };
        show(status, view)
    }
}

pub(super) fn show(status: StatusCode, view: impl Template) -> Response {
    match view.render() {
        Ok(page) => (status, Html(page)).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

pub(super) fn timestamp(time: &SystemTime) -> String {
    humantime::format_rfc3339_seconds((*time).max(SystemTime::UNIX_EPOCH)).to_string()
}

/// Such as "3 min ago" or "in 23 h".
pub(super) fn relative(time: &SystemTime) -> String {
    let (gap, is_past) = match time.elapsed() {
        Ok(gap) => (gap, true),
        Err(ahead) => (ahead.duration(), false),
    };
    let span = match gap.as_secs() {
        0 => return "just now".into(),
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    };
    if is_past {
        format!("{span} ago")
    } else {
        format!("in {span}")
    }
}
