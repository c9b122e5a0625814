//! What the templates are given. Askama escapes markup; `text` and `json` expose the rest.

use std::{sync::Arc, time::SystemTime};

use askama::Template;
use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use serde_json::Value;

use super::{Listing, ReviewPage, review_page::Tab};
use crate::{Page, PageToken, Request, Risk, Status, Verdict, printable, proposal::excerpt};

pub(super) const MAX_REASON: usize = 2000;
/// Indenting can multiply the size of deeply nested JSON a hundredfold.
const MAX_INDENTED: usize = 32 * 1024;

/// An authenticated request's view of the site.
#[derive(Clone)]
pub(super) struct Visit {
    pub(super) site: Arc<ReviewPage>,
    pub(super) reviewer: String,
}

#[derive(Template)]
#[template(path = "queue.html")]
pub(super) struct QueueView<'a> {
    pub(super) visit: &'a Visit,
    pub(super) page: Page,
    /// The token of this page, or empty for the first.
    pub(super) after: &'a str,
    pub(super) done: &'a str,
}

#[derive(Template)]
#[template(path = "history.html")]
pub(super) struct HistoryView<'a> {
    pub(super) visit: &'a Visit,
    pub(super) page: Page,
    pub(super) after: &'a str,
}

#[derive(Template)]
#[template(path = "request.html")]
pub(super) struct RequestView<'a> {
    pub(super) visit: &'a Visit,
    pub(super) request: Request,
    pub(super) after: &'a str,
    /// The content of the editor, if it is open.
    pub(super) draft: Option<String>,
    pub(super) problem: Option<String>,
}

#[derive(Template)]
#[template(path = "section.html")]
pub(super) struct SectionView<'a> {
    pub(super) visit: &'a Visit,
    pub(super) tab: &'a Tab,
    pub(super) listing: Listing,
    pub(super) after: &'a str,
    pub(super) done: bool,
}

#[derive(Template)]
#[template(path = "problem.html")]
pub(super) struct ProblemView<'a> {
    pub(super) visit: &'a Visit,
    pub(super) problem: String,
    pub(super) back: &'a str,
}

pub(super) fn show(status: StatusCode, view: impl Template) -> Response {
    match view.render() {
        Ok(page) => (status, Html(page)).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

/// Text from a model or a user, whole.
fn text(text: impl ToString) -> String {
    printable(&text.to_string()).into_owned()
}

/// The start of such text, for a list.
fn brief(text: &str) -> String {
    printable(&excerpt(text)).into_owned()
}

/// JSON that reads as what it is, and parses to the same value.
pub(super) fn json(value: &Value) -> String {
    let mut json = value.to_string();
    if json.len() <= MAX_INDENTED {
        json = format!("{value:#}");
    }
    json.split('\n')
        .map(printable)
        .collect::<Vec<_>>()
        .join("\n")
}

/// The address of a request's page, and of its forms.
fn link(request: &Request, after: &str) -> String {
    match after.parse::<PageToken>() {
        Ok(after) => format!("request?id={}&after={after}", request.id),
        Err(_) => format!("request?id={}", request.id),
    }
}

fn timestamp(time: &SystemTime) -> impl std::fmt::Display {
    humantime::format_rfc3339_seconds((*time).max(SystemTime::UNIX_EPOCH))
}

/// Such as "3 min ago" or "in 23 h".
fn relative(time: &SystemTime) -> String {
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
