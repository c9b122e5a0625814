use axum::{
    Extension,
    extract::{Path, Query},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tower_idempotent::{Resolution, Settlement};

use super::{Answer, Json, Paging, Refusal, present, read};
use crate::web::{
    operating::{Doubt, Doubts, MAX_AT_ONCE, identity, split},
    view::{Problem, Visit, timestamp},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settle {
    happened: bool,
    #[serde(default, deserialize_with = "present")]
    result: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SettleSeveral {
    ids: Vec<String>,
    happened: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Resend {}

fn describe(doubt: &Doubt) -> Value {
    let record = &doubt.record;
    json!({
        "id": doubt.id,
        "record": record.id(),
        "tool": record.tool(),
        "status": record.status(),
        "run": record.run(),
        "caller": record.caller(),
        "began_at": timestamp(&record.began_at()),
        "cause": doubt.is_open().then(|| doubt.cause()),
        "arguments": doubt.arguments,
        "downstream_key": doubt.key,
        "request": record.approval(),
        "can_resend": doubt.can_resend,
    })
}

fn describe_end(end: &Resolution) -> Value {
    json!({
        "record": end.record,
        "tool": end.tool,
        "run": end.run,
        "caller": end.caller,
        "identity": identity(&end.identity),
        "request": end.approval,
        "happened": end.happened,
        "by": end.by,
        "resent_by": end.resent_by,
        "at": timestamp(&end.at),
    })
}

pub(super) async fn list(Extension(visit): Extension<Visit>, Query(at): Query<Paging>) -> Answer {
    let doubts = visit.site.doubts()?;
    let page = doubts.ledger.in_doubt(at.token()?, at.limit()?).await?;
    let each = (page.records.into_iter()).map(|it| describe(&doubts.describe(it)));
    let next = page.next.map(|token| token.to_string());
    Ok(Json(
        json!({ "doubts": each.collect::<Value>(), "next": next }),
    ))
}

pub(super) async fn history(
    Extension(visit): Extension<Visit>,
    Query(at): Query<Paging>,
) -> Answer {
    let ledger = visit.site.doubts()?.ledger;
    let (page, next) = ledger.settlements(at.token()?, at.limit()?).await?;
    let each: Value = page.iter().map(describe_end).collect();
    let next = next.map(|token| token.to_string());
    Ok(Json(json!({ "settlements": each, "next": next })))
}

pub(super) async fn one(Extension(visit): Extension<Visit>, Path(id): Path<String>) -> Answer {
    Ok(Json(whole(visit.site.doubts()?, &id).await?))
}

async fn whole(doubts: Doubts<'_>, id: &str) -> Result<Value, Problem> {
    let (doubt, ends) = doubts.get(id).await?;
    let expired = || json!({ "record": split(id).0, "status": "expired" });
    let mut whole = doubt.as_ref().map_or_else(expired, describe);
    whole["resolutions"] = ends.iter().map(describe_end).collect();
    Ok(whole)
}

pub(super) async fn settle(
    Extension(visit): Extension<Visit>,
    Path(id): Path<String>,
    body: String,
) -> Answer {
    let (doubts, Settle { happened, result }) = (visit.site.doubts()?, read(&body)?);
    let said = settlement(happened, result)?;
    answer(doubts, &id, doubts.settle(&id, said, &visit.reviewer).await).await
}

pub(super) async fn resend(
    Extension(visit): Extension<Visit>,
    Path(id): Path<String>,
    body: String,
) -> Answer {
    let (doubts, Resend {}) = (visit.site.doubts()?, read(&body)?);
    answer(doubts, &id, doubts.resend(&id, &visit.reviewer).await).await
}

/// The record as it now stands, also with a refusal.
async fn answer(doubts: Doubts<'_>, id: &str, ended: Result<(), Problem>) -> Answer {
    match (ended, whole(doubts, id).await) {
        (Ok(()), now) => Ok(Json(now?)),
        (Err(problem), Ok(now)) => Err(Refusal::from(problem).with("doubt", now)),
        (Err(problem), Err(_)) => Err(problem.into()),
    }
}

/// Each is settled by itself, so one that has changed holds up no other.
pub(super) async fn settle_several(Extension(visit): Extension<Visit>, body: String) -> Answer {
    let (doubts, SettleSeveral { ids, happened }) = (visit.site.doubts()?, read(&body)?);
    if ids.len() > MAX_AT_ONCE {
        return Err(Problem::invalid(format!("give at most {MAX_AT_ONCE} ids")).into());
    }
    let (said, mut settled, mut refused) = (settlement(happened, None)?, Vec::new(), Vec::new());
    for id in ids {
        match doubts.settle(&id, said.clone(), &visit.reviewer).await {
            Ok(()) => settled.push(id),
            Err(problem) => refused.push(Refusal::from(problem).with("id", id.into()).body),
        }
    }
    Ok(Json(json!({ "settled": settled, "refused": refused })))
}

fn settlement(happened: bool, result: Option<Value>) -> Result<Settlement, Problem> {
    match (happened, result) {
        (true, result) => Ok(Settlement::Happened(result)),
        (false, None) => Ok(Settlement::DidNotHappen),
        (false, Some(_)) => Err(Problem::invalid("what did not happen has no `result`")),
    }
}
