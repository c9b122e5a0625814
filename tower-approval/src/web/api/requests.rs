use axum::{
    Extension,
    extract::{Path, Query},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Json, Paging, Refusal, present, read};
use crate::{
    ApprovalError, Approvals, CallStatus, Page, Request, RequestId, Verdict,
    web::{
        story::{self, Related, Story},
        view::{Visit, timestamp},
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Approve {
    #[serde(default, deserialize_with = "present")]
    arguments: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Deny {
    #[serde(default)]
    reason: String,
}

/// A request as the API and the commands give it.
#[doc(hidden)]
pub fn describe(request: &Request, call: Option<&CallStatus>) -> Value {
    let decision = request.decision.as_ref();
    let reason = decision.and_then(|decision| match &decision.verdict {
        Verdict::Denied { reason } => Some(reason),
        _ => None,
    });
    json!({
        "id": request.id,
        "tool": request.tool,
        "risk": request.risk,
        "status": request.status,
        "run": request.run,
        "caller": request.caller,
        "summary": request.summary,
        "notice": request.notice.as_ref().map(ToString::to_string),
        "arguments": request.arguments,
        "editable": request.editable,
        "requested_at": timestamp(&request.requested_at),
        "expires_at": timestamp(&request.expires_at),
        "verdict": decision.map(|decision| decision.verdict.as_str()),
        "decided_by": decision.map(|decision| &decision.by),
        "decided_at": decision.map(|decision| timestamp(&decision.at)),
        "edited_arguments": request.edit(),
        "reason": reason,
        "call": call.map(CallStatus::as_str),
        "call_detail": call.map(ToString::to_string),
    })
}

fn told(story: &Story) -> Value {
    describe(&story.request, story.call.as_ref())
}

pub(super) async fn queue(Extension(visit): Extension<Visit>, Query(at): Query<Paging>) -> Answer {
    let approvals = &visit.site.approvals;
    listed(approvals, approvals.queue(at.token()?, at.limit()?).await?).await
}

pub(super) async fn history(
    Extension(visit): Extension<Visit>,
    Query(at): Query<Paging>,
) -> Answer {
    let approvals = &visit.site.approvals;
    let page = approvals.history(at.token()?, at.limit()?).await?;
    listed(approvals, page).await
}

async fn listed(approvals: &Approvals, page: Page) -> Answer {
    let stories = Story::of_all(approvals, page.requests).await?;
    let requests: Vec<_> = stories.iter().map(told).collect();
    let next = page.next.map(|token| token.to_string());
    Ok(Json(json!({ "requests": requests, "next": next })))
}

pub(super) async fn one(Extension(visit): Extension<Visit>, Path(id): Path<String>) -> Answer {
    let approvals = &visit.site.approvals;
    let story = Story::get(approvals, &id).await?;
    let Related { requests, records } = Related::to(approvals, &story.request).await?;
    let records = records.iter().map(|it| {
        let began_at = timestamp(&it.began_at());
        json!({ "record": it.id(), "status": it.status(), "run": it.run(), "began_at": began_at })
    });
    let mut whole = told(&story);
    whole["schema"] = story.request.schema().into();
    whole["related_requests"] = requests.iter().map(told).collect();
    whole["related_records"] = records.collect();
    Ok(Json(whole))
}

pub(super) async fn approve(
    Extension(visit): Extension<Visit>,
    Path(id): Path<String>,
    body: String,
) -> Answer {
    let Some(arguments) = read::<Approve>(&body)?.arguments else {
        return decide(&visit, &id, Verdict::Approved).await;
    };
    let approvals = &visit.site.approvals;
    let request = approvals.get(id.parse::<RequestId>()?).await?;
    let faults = match request.editable && request.decision.is_none() {
        true => approvals.faults(&request, &arguments),
        false => Vec::new(),
    };
    if faults.is_empty() {
        return decide(&visit, &id, Verdict::Edited { arguments }).await;
    }
    let each = (faults.iter()).map(|it| json!({ "field": it.field, "message": it.message }));
    Err(Refusal::from(ApprovalError::of_faults(&faults)).with("faults", each.collect()))
}

pub(super) async fn deny(
    Extension(visit): Extension<Visit>,
    Path(id): Path<String>,
    body: String,
) -> Answer {
    let Deny { reason } = read(&body)?;
    decide(&visit, &id, Verdict::Denied { reason }).await
}

async fn decide(visit: &Visit, id: &str, verdict: Verdict) -> Answer {
    let approvals = &visit.site.approvals;
    match story::decide(approvals, id.parse()?, &visit.reviewer, verdict).await {
        Ok(request) => Ok(Json(told(&Story::of(approvals, request).await?))),
        Err(error @ ApprovalError::Conflict(_)) => {
            let first = told(&Story::get(approvals, id).await?);
            Err(Refusal::from(error).with("request", first))
        }
        Err(error) => Err(error.into()),
    }
}
