//! The handlers.

use std::sync::Arc;

use axum::{
    Extension, Form,
    extract::{OriginalUri, Query},
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;

use super::{
    Choice, edit_box,
    review_page::Tab,
    view::{
        HistoryView, MAX_REASON, ProblemView, QueueView, RequestView, SectionView, Visit, json,
        show,
    },
};
use crate::{ApprovalError, PageToken, RequestId, Verdict};

const PAGE_SIZE: usize = 25;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Place {
    id: String,
    /// The page of the list that the reviewer is on, or came from.
    after: String,
    edit: Option<String>,
    done: String,
}

impl Place {
    fn token(&self) -> Result<Option<PageToken>, ApprovalError> {
        (!self.after.is_empty())
            .then(|| self.after.parse())
            .transpose()
    }
}

#[derive(Deserialize)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub(super) enum Submitted {
    Approve,
    Edit {
        arguments: String,
    },
    Deny {
        #[serde(default)]
        reason: String,
    },
}

pub(super) async fn enter(OriginalUri(uri): OriginalUri) -> Redirect {
    // Without a final slash, a relative link would replace the mount point's last segment.
    match uri.path().rsplit('/').next().unwrap_or_default() {
        "" => Redirect::to("queue"),
        mount => Redirect::to(&format!("./{mount}/queue")),
    }
}

pub(super) async fn queue(
    Extension(visit): Extension<Visit>,
    Query(place): Query<Place>,
) -> Response {
    let (visit, after, done) = (&visit, &*place.after, &*place.done);
    let page = async { visit.site.approvals.queue(place.token()?, PAGE_SIZE).await };
    match page.await {
        Ok(page) => show(
            StatusCode::OK,
            QueueView {
                visit,
                page,
                after,
                done,
            },
        ),
        Err(error) => failed(visit, &error),
    }
}

pub(super) async fn history(
    Extension(visit): Extension<Visit>,
    Query(place): Query<Place>,
) -> Response {
    let (visit, after) = (&visit, &*place.after);
    let page = async {
        visit
            .site
            .approvals
            .history(place.token()?, PAGE_SIZE)
            .await
    };
    match page.await {
        Ok(page) => show(StatusCode::OK, HistoryView { visit, page, after }),
        Err(error) => failed(visit, &error),
    }
}

pub(super) async fn request(
    Extension(visit): Extension<Visit>,
    Query(place): Query<Place>,
) -> Response {
    match request_view(&visit, &place).await {
        Ok(view) => show(StatusCode::OK, view),
        Err(error) => failed(&visit, &error),
    }
}

async fn request_view<'a>(
    visit: &'a Visit,
    place: &'a Place,
) -> Result<RequestView<'a>, ApprovalError> {
    let request = visit
        .site
        .approvals
        .get(place.id.parse::<RequestId>()?)
        .await?;
    Ok(RequestView {
        visit,
        after: &place.after,
        draft: (place.edit.is_some() && request.editable).then(|| json(&request.arguments)),
        problem: None,
        request,
    })
}

pub(super) async fn decide(
    Extension(visit): Extension<Visit>,
    Query(place): Query<Place>,
    Form(submitted): Form<Submitted>,
) -> Response {
    match (record(&visit, &place, &submitted).await, submitted) {
        (Ok(next), _) => next.into_response(),
        // The reviewer's typing is kept, to be corrected.
        (Err(error @ ApprovalError::InvalidEdit(_)), Submitted::Edit { arguments }) => {
            match request_view(&visit, &place).await {
                Ok(view) => {
                    let (draft, problem) = (Some(arguments), Some(sentence(&error)));
                    show(
                        StatusCode::UNPROCESSABLE_ENTITY,
                        RequestView {
                            draft,
                            problem,
                            ..view
                        },
                    )
                }
                Err(error) => failed(&visit, &error),
            }
        }
        (Err(error), _) => failed(&visit, &error),
    }
}

/// Records the decision, and leads back to the reviewer's place in the queue.
async fn record(
    visit: &Visit,
    place: &Place,
    submitted: &Submitted,
) -> Result<Redirect, ApprovalError> {
    let after = place.token()?.map(|token| format!("&after={token}"));
    let verdict = match submitted {
        Submitted::Approve => Verdict::Approved,
        Submitted::Edit { arguments } => Verdict::Edited {
            arguments: edit_box::parse(arguments)?,
        },
        Submitted::Deny { reason } => Verdict::Denied {
            reason: reason.trim().chars().take(MAX_REASON).collect(),
        },
    };
    let next = format!(
        "queue?done={}{}",
        verdict.as_str(),
        after.unwrap_or_default()
    );
    let approvals = &visit.site.approvals;
    approvals
        .decide(place.id.parse()?, &visit.reviewer, verdict)
        .await?;
    Ok(Redirect::to(&next))
}

pub(super) async fn section(
    Extension(visit): Extension<Visit>,
    Extension(tab): Extension<Arc<Tab>>,
    Query(place): Query<Place>,
) -> Response {
    let (visit, tab, after, done) = (&visit, &*tab, &*place.after, !place.done.is_empty());
    match tab
        .section
        .list((!after.is_empty()).then(|| after.to_owned()))
        .await
    {
        Ok(listing) => show(
            StatusCode::OK,
            SectionView {
                visit,
                tab,
                listing,
                after,
                done,
            },
        ),
        Err(error) => problem(
            visit,
            StatusCode::SERVICE_UNAVAILABLE,
            sentence(&error),
            tab.path,
        ),
    }
}

pub(super) async fn choose(
    Extension(visit): Extension<Visit>,
    Extension(tab): Extension<Arc<Tab>>,
    Form(choice): Form<Choice>,
) -> Response {
    let by = visit.reviewer.clone();
    match tab.section.act(Choice { by, ..choice }).await {
        Ok(()) => Redirect::to(&format!("{}?done=yes", tab.path)).into_response(),
        Err(error) => problem(&visit, StatusCode::CONFLICT, sentence(&error), tab.path),
    }
}

fn failed(visit: &Visit, error: &ApprovalError) -> Response {
    let status = match error {
        ApprovalError::InvalidId | ApprovalError::InvalidPage => StatusCode::BAD_REQUEST,
        ApprovalError::NotFound => StatusCode::NOT_FOUND,
        ApprovalError::Conflict(_) => StatusCode::CONFLICT,
        ApprovalError::NotEditable | ApprovalError::InvalidEdit(_) => {
            StatusCode::UNPROCESSABLE_ENTITY
        }
        ApprovalError::Store(error) => {
            tracing::warn!(%error, "the review page could not reach its store");
            let why = "The store did not answer. It is safe to try again.".into();
            return problem(visit, StatusCode::SERVICE_UNAVAILABLE, why, "queue");
        }
    };
    problem(visit, status, sentence(error), "queue")
}

fn problem(visit: &Visit, status: StatusCode, problem: String, back: &str) -> Response {
    show(
        status,
        ProblemView {
            visit,
            problem,
            back,
        },
    )
}

fn sentence(error: &impl ToString) -> String {
    let mut text = error.to_string();
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}
