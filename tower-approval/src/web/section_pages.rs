//! The pages of a [`Section`](super::Section).

use std::sync::Arc;

use askama::Template;
use axum::{
    Extension, Form,
    extract::Query,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};

use super::{
    Choice, Listing, fields, markup,
    place::Place,
    review_page::Tab,
    view::{self, Frame, Problem, Visit, show},
};

#[derive(Template)]
#[template(path = "section.html")]
struct SectionView<'a> {
    frame: Frame,
    place: &'a Place,
    tab: &'a Tab,
    listing: Listing,
}

pub(super) async fn list(
    Extension(visit): Extension<Visit>,
    Extension(tab): Extension<Arc<Tab>>,
    Query(place): Query<Place>,
) -> Response {
    let after = Some(place.after.clone()).filter(|after| !after.is_empty());
    let problem = match tab.section.list(after).await {
        Ok(listing) => {
            let view = SectionView {
                frame: visit.frame(tab.path, &tab.title).await,
                place: &place,
                tab: &tab,
                listing,
            };
            return show(StatusCode::OK, view);
        }
        Err(error) => Problem::new(StatusCode::SERVICE_UNAVAILABLE, error),
    };
    visit.refuse(tab.path, problem).await
}

pub(super) async fn choose(
    Extension(visit): Extension<Visit>,
    Extension(tab): Extension<Arc<Tab>>,
    Query(place): Query<Place>,
    Form(choice): Form<Choice>,
) -> Response {
    let by = visit.reviewer.clone();
    let problem = match tab.section.act(Choice { by, ..choice }).await {
        Ok(()) => return Redirect::to(&place.done_on(tab.path, "yes")).into_response(),
        Err(error) => Problem::new(StatusCode::CONFLICT, error),
    };
    visit.refuse(tab.path, problem).await
}
