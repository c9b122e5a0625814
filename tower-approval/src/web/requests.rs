//! The pages of requests: the queue, the history, and one by itself.

use std::collections::HashMap;

use askama::Template;
use axum::{
    Extension, Form,
    extract::{OriginalUri, Query},
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};

use futures_util::future::try_join_all;
use tower_idempotent::Status as Recorded;

use super::{
    doubts::{self, DOUBTS},
    editor::Editor,
    fields, markup,
    place::Place,
    story::{self, Related, Story},
    view::{self, Frame, PAGE_SIZE, Problem, REFRESH_SECONDS, Visit, show},
};
use crate::{ApprovalError, CallStatus, PageToken, RequestId, Risk, Verdict};

#[derive(Template)]
#[template(path = "queue.html")]
struct QueueView<'a> {
    frame: Frame,
    place: &'a Place,
    /// Each with the one [before](Story::previous) it.
    stories: Vec<(Story, Option<Story>)>,
    next: Option<PageToken>,
    /// The request that the reviewer has just decided.
    done: Option<Story>,
    /// Whether a card may just have slid under the pointer.
    has_moved: bool,
}

#[derive(Template)]
#[template(path = "history.html")]
struct HistoryView<'a> {
    frame: Frame,
    place: &'a Place,
    stories: Vec<Story>,
    next: Option<PageToken>,
    has_doubts: bool,
}

#[derive(Template)]
#[template(path = "request.html")]
struct RequestView<'a> {
    frame: Frame,
    place: &'a Place,
    story: Story,
    related: Related,
    editor: Option<Editor>,
    /// Whether the reviewer's decision came second.
    was_late: bool,
    has_doubts: bool,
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
    let approvals = &visit.site.approvals;
    let view = async {
        let page = approvals.queue(place.token()?, PAGE_SIZE).await?;
        let last = approvals.history(None, 1).await?.requests.pop();
        let since = last.and_then(|it| it.decision).map(|it| it.at.elapsed());
        let stories = Story::of_all(approvals, page.requests).await?;
        let previous = try_join_all(stories.iter().map(|it| it.previous(approvals))).await?;
        let done = Story::get(approvals, &place.done).await.ok();
        Ok::<_, ApprovalError>(QueueView {
            frame: visit.live_frame("queue", "Queue", &place).await,
            place: &place,
            stories: stories.into_iter().zip(previous).collect(),
            next: page.next,
            done: done.filter(|it| it.request.decision.is_some()),
            has_moved: since
                .is_some_and(|it| it.unwrap_or_default().as_secs() < 2 * REFRESH_SECONDS),
        })
    };
    match view.await {
        Ok(view) => show(StatusCode::OK, view),
        Err(error) => visit.refuse_list("queue", &place, error.into()).await,
    }
}

pub(super) async fn history(
    Extension(visit): Extension<Visit>,
    Query(place): Query<Place>,
) -> Response {
    let (approvals, has_doubts) = (&visit.site.approvals, visit.site.doubts().is_ok());
    if has_doubts && place.of == DOUBTS {
        return doubts::history(&visit, &place).await;
    }
    let view = async {
        let page = approvals.history(place.token()?, PAGE_SIZE).await?;
        Ok::<_, ApprovalError>(HistoryView {
            frame: visit.live_frame("history", "History", &place).await,
            place: &place,
            stories: Story::of_all(approvals, page.requests).await?,
            next: page.next,
            has_doubts,
        })
    };
    match view.await {
        Ok(view) => show(StatusCode::OK, view),
        Err(error) => visit.refuse_list("history", &place, error.into()).await,
    }
}

pub(super) async fn request(
    Extension(visit): Extension<Visit>,
    Query(place): Query<Place>,
) -> Response {
    match request_view(&visit, &place).await {
        Ok(view) => show(StatusCode::OK, view),
        Err(error) => visit.refuse("queue", error.into()).await,
    }
}

async fn request_view<'a>(
    visit: &Visit,
    place: &'a Place,
) -> Result<RequestView<'a>, ApprovalError> {
    let approvals = &visit.site.approvals;
    let story = Story::get(approvals, &place.id).await?;
    let request = &story.request;
    let mode = place.edit.as_ref().filter(|_| request.editable);
    Ok(RequestView {
        frame: visit.frame("", "Request").await,
        place,
        related: Related::to(approvals, request).await?,
        editor: mode.map(|mode| Editor::new(request, mode == "json")),
        was_late: false,
        has_doubts: visit.site.doubts().is_ok(),
        story,
    })
}

pub(super) async fn decide(
    Extension(visit): Extension<Visit>,
    Query(place): Query<Place>,
    Form(form): Form<HashMap<String, String>>,
) -> Response {
    match record(&visit, &place, &form).await {
        Ok(response) => response,
        Err(problem) => visit.refuse("queue", problem).await,
    }
}

/// Records the decision and leads back to the reviewer's place, or shows the request and why not.
async fn record(
    visit: &Visit,
    place: &Place,
    form: &HashMap<String, String>,
) -> Result<Response, Problem> {
    let (approvals, id) = (&visit.site.approvals, place.id.parse::<RequestId>()?);
    let verdict = match form.get("verdict").map(String::as_str) {
        Some("approve") => Verdict::Approved,
        Some("deny") => Verdict::Denied {
            reason: form.get("reason").cloned().unwrap_or_default(),
        },
        Some("edit") => {
            let request = approvals.get(id).await?;
            let mut editor = Editor::submitted(&request, form);
            let read = editor.arguments();
            let faults = read.iter().flat_map(|it| approvals.faults(&request, it));
            let faults: Vec<_> = faults.collect();
            match read {
                _ if !request.editable => return Err(ApprovalError::NotEditable.into()),
                Some(arguments) if faults.is_empty() => Verdict::Edited { arguments },
                // The reviewer's typing is kept, to be corrected.
                _ => {
                    editor.blame(faults);
                    let mut view = request_view(visit, place).await?;
                    (view.editor, view.was_late) = (Some(editor), request.decision.is_some());
                    return Ok(show(StatusCode::UNPROCESSABLE_ENTITY, view));
                }
            }
        }
        _ => return Err(Problem::invalid("choose whether to approve or to deny")),
    };
    match story::decide(approvals, id, &visit.reviewer, verdict).await {
        Ok(_) => Ok(Redirect::to(&place.done_on("queue", id)).into_response()),
        Err(ApprovalError::Conflict(_)) => {
            let mut view = request_view(visit, place).await?;
            view.was_late = true;
            Ok(show(StatusCode::CONFLICT, view))
        }
        Err(error) => Err(error.into()),
    }
}
