//! The pages of doubts: those that are open, those that were settled, and one by itself.

use askama::Template;
use axum::{
    Extension, Form,
    extract::Query,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use tower_idempotent::{PageToken, Resolution, Settlement};

use super::{
    editor::check_numbers,
    fields, markup,
    operating::{self, Doubt, MAX_AT_ONCE},
    place::Place,
    view::{self, Frame, PAGE_SIZE, Problem, Visit, show},
};

pub(super) const DOUBTS: &str = "doubts";
/// In place of a record's id, where several were settled.
const SEVERAL: &str = "several";

#[derive(Template)]
#[template(path = "doubts.html")]
struct ListView<'a> {
    frame: Frame,
    place: &'a Place,
    doubts: Vec<Doubt>,
    next: Option<PageToken>,
    /// What the reviewer has just done.
    done: Option<String>,
}

#[derive(Template)]
#[template(path = "doubt.html")]
struct DoubtView<'a> {
    frame: Frame,
    place: &'a Place,
    doubt: Option<Doubt>,
    resolutions: Vec<Resolution>,
    problem: Option<String>,
    /// The result that the reviewer typed.
    typed: &'a str,
}

#[derive(Template)]
#[template(path = "confirm.html")]
struct ConfirmView<'a> {
    frame: Frame,
    place: &'a Place,
    doubts: Vec<Doubt>,
    happened: bool,
}

#[derive(Template)]
#[template(path = "settled.html")]
struct HistoryView<'a> {
    frame: Frame,
    place: &'a Place,
    resolutions: Vec<Resolution>,
    next: Option<PageToken>,
}

pub(super) async fn list(
    Extension(visit): Extension<Visit>,
    Query(place): Query<Place>,
) -> Response {
    let page = match place.id.is_empty() {
        true => list_page(&visit, &place).await,
        false => doubt_page(&visit, &place, None, "").await,
    };
    match page {
        Ok(page) => page,
        Err(problem) => visit.refuse_list(DOUBTS, &place, problem).await,
    }
}

async fn list_page(visit: &Visit, place: &Place) -> Result<Response, Problem> {
    let doubts = visit.site.doubts()?;
    let page = doubts.ledger.in_doubt(place.token()?, PAGE_SIZE).await?;
    let done = match place.done.as_str() {
        "" => None,
        SEVERAL => Some("They are settled.".into()),
        id => {
            let ended = doubts.ledger.resolutions(id).await.unwrap_or_default();
            ended.last().map(operating::finding)
        }
    };
    let view = ListView {
        frame: match place.select {
            Some(_) => visit.frame(DOUBTS, "In doubt").await,
            None => visit.live_frame(DOUBTS, "In doubt", place).await,
        },
        place,
        doubts: (page.records.into_iter().map(|it| doubts.describe(it))).collect(),
        next: page.next,
        done,
    };
    Ok(show(StatusCode::OK, view))
}

async fn doubt_page(
    visit: &Visit,
    place: &Place,
    problem: Option<Problem>,
    typed: &str,
) -> Result<Response, Problem> {
    let (doubt, resolutions) = visit.site.doubts()?.get(&place.id).await?;
    let status = problem.as_ref().map_or(StatusCode::OK, |it| it.status);
    let view = DoubtView {
        frame: visit.frame("", "Doubt").await,
        place,
        doubt,
        resolutions,
        problem: problem.map(|it| it.message),
        typed,
    };
    Ok(show(status, view))
}

pub(super) async fn history(visit: &Visit, place: &Place) -> Response {
    let view = async {
        let ledger = visit.site.doubts()?.ledger;
        let (resolutions, next) = ledger.settlements(place.token()?, PAGE_SIZE).await?;
        Ok::<_, Problem>(HistoryView {
            frame: visit.live_frame("history", "History", place).await,
            place,
            resolutions,
            next,
        })
    };
    match view.await {
        Ok(view) => show(StatusCode::OK, view),
        Err(problem) => visit.refuse_list("history", place, problem).await,
    }
}

pub(super) async fn act(
    Extension(visit): Extension<Visit>,
    Query(place): Query<Place>,
    Form(form): Form<Vec<(String, String)>>,
) -> Response {
    match record(&visit, &place, &form).await {
        Ok(response) => response,
        Err(problem) => visit.refuse(DOUBTS, problem).await,
    }
}

async fn record(
    visit: &Visit,
    place: &Place,
    form: &[(String, String)],
) -> Result<Response, Problem> {
    let (doubts, by) = (visit.site.doubts()?, &visit.reviewer);
    let all = |name: &str| -> Vec<&str> {
        let named = form.iter().filter(|field| field.0 == name);
        named.map(|field| field.1.trim()).collect()
    };
    let one = |name: &str| all(name).pop().unwrap_or_default();
    let (ids, button, typed) = (all("id"), one("button"), one("input"));
    if !(1..=MAX_AT_ONCE).contains(&ids.len()) {
        return Err(Problem::invalid("tick the doubts that you want to settle"));
    }
    let said = settlement(button, typed);
    // A wrong "it did not" makes a duplicate, and a slip with several makes several.
    if one("confirmed").is_empty()
        && let Ok(said) = &said
        && (*said == Settlement::DidNotHappen || ids.len() > 1)
        && let Some(page) = ask_to_confirm(visit, place, &ids, said).await?
    {
        return Ok(page);
    }
    if let [id] = ids[..] {
        let ended = match said {
            _ if button == "resend" => doubts.resend(id, by).await,
            Ok(said) => doubts.settle(id, said, by).await,
            Err(problem) => Err(problem),
        };
        let Err(problem) = ended else {
            let done = place.done_on(DOUBTS, operating::split(id).0);
            return Ok(Redirect::to(&done).into_response());
        };
        let place = place.card(operating::split(id).0, place.index());
        return doubt_page(visit, &place, Some(problem), typed).await;
    }
    let (said, mut left) = (said?, Vec::new());
    for id in &ids {
        left.extend(doubts.settle(id, said.clone(), by).await.err());
    }
    let Some(first) = left.first() else {
        return Ok(Redirect::to(&place.done_on(DOUBTS, SEVERAL)).into_response());
    };
    let (settled, all, why) = (ids.len() - left.len(), ids.len(), &first.message);
    let why = format!("{settled} of the {all} were settled. Of the first that was not: {why}");
    Err(Problem::new(first.status, why))
}

/// `None` if the only record has changed, which trying to settle it will explain.
async fn ask_to_confirm(
    visit: &Visit,
    place: &Place,
    ids: &[&str],
    said: &Settlement,
) -> Result<Option<Response>, Problem> {
    let mut doubts = Vec::new();
    for id in ids {
        let (now, _) = visit.site.doubts()?.get(id).await?;
        let seen = operating::split(id).1;
        let is_same = |it: &Doubt| seen.is_none_or(|seen| seen == it.record.revision());
        match now.filter(|it| it.is_open() && is_same(it)) {
            Some(doubt) => doubts.push(doubt),
            None if ids.len() == 1 && seen.is_some() => return Ok(None),
            None => {
                let why = "nothing was settled, since one of these has changed: look again";
                return Err(Problem::new(StatusCode::CONFLICT, why));
            }
        }
    }
    let view = ConfirmView {
        frame: visit.frame("", "Are you sure?").await,
        place,
        doubts,
        happened: *said != Settlement::DidNotHappen,
    };
    Ok(Some(show(StatusCode::OK, view)))
}

fn settlement(button: &str, result: &str) -> Result<Settlement, Problem> {
    match (button, result) {
        ("happened", "") => Ok(Settlement::Happened(None)),
        ("happened", json) => {
            let result = serde_json::from_str(json).map_err(|why| {
                Problem::invalid(format_args!(
                    "the result is not JSON (text needs quotes): {why}"
                ))
            })?;
            check_numbers(json).map_err(Problem::invalid)?;
            Ok(Settlement::Happened(Some(result)))
        }
        ("did-not", "") => Ok(Settlement::DidNotHappen),
        ("did-not", _) => Err(Problem::invalid(
            "an action that did not happen has no result: clear the field",
        )),
        _ => Err(Problem::invalid("choose whether it happened")),
    }
}
