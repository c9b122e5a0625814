//! The review page and its API, on a harness. A browser drives them in `.ci/checks/review-page`.

mod api;
mod doubts;
mod edits;
mod history;
mod lists;

use axum::{
    Router,
    body::{Body, to_bytes},
    http::{Request, request::Builder},
};
use serde_json::Value;
use tower::ServiceExt;
use tower_harness::{Harness, approval::web::BasicAuth};

use super::world::*;

/// A person with a browser, or with a program.
struct Reviewer {
    router: Router,
    token: String,
}

struct Page {
    status: u16,
    location: String,
    html: String,
}

impl Reviewer {
    /// On a process that shares the store, and has no tools.
    async fn apart(world: &World, name: &str) -> Self {
        Self::at(&world.harness("").await, name)
    }

    fn at(harness: &Harness, name: &str) -> Self {
        let token = format!("the-token-of-{name}");
        let page = harness.review_page(BasicAuth::new([(name, &token)]));
        let router = page.into_router();
        Self { router, token }
    }

    async fn send(&self, request: Builder, body: String) -> Page {
        let request = request.header("authorization", format!("Bearer {}", self.token));
        let request = request.body(Body::from(body)).unwrap();
        let Ok(response) = self.router.clone().oneshot(request).await;
        let (head, body) = response.into_parts();
        let location = head.headers.get("location").map(|it| it.to_str().unwrap());
        Page {
            status: head.status.as_u16(),
            location: location.unwrap_or_default().into(),
            html: String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap(),
        }
    }

    async fn get(&self, path: &str) -> Page {
        let path = path.split('#').next().unwrap();
        (self.send(Request::get(format!("/{path}")), String::new())).await
    }

    async fn post(&self, path: &str, form: &[(&str, &str)]) -> Page {
        let mut body = url::form_urlencoded::Serializer::new(String::new());
        let request = Request::post(format!("/{path}"))
            .header("content-type", "application/x-www-form-urlencoded")
            .header("sec-fetch-site", "same-origin");
        self.send(request, body.extend_pairs(form).finish()).await
    }

    async fn read(&self, path: &str) -> Value {
        let page = self.get(&format!("api/{path}")).await;
        assert_eq!(page.status, 200, "{}", page.html);
        serde_json::from_str(&page.html).unwrap()
    }

    async fn tell(&self, path: &str, body: impl ToString) -> (u16, Value) {
        let request = Request::post(format!("/api/{path}"));
        let page = self.send(request, body.to_string()).await;
        (page.status, serde_json::from_str(&page.html).unwrap())
    }
}

impl Page {
    /// What a person reads: no tags, and single spaces.
    fn text(&self) -> String {
        let parts = self.html.split('<').map(|it| it.split_once('>'));
        let text: String = parts.flatten().map(|(_, text)| text).collect();
        let text = text.replace("&#34;", "\"").replace("&#39;", "'");
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn says(&self, words: &str) -> &Self {
        assert!(self.text().contains(words), "{words:?} in {}", self.text());
        self
    }

    #[track_caller]
    fn lacks(&self, words: &str) -> &Self {
        assert!(!self.text().contains(words), "{words:?} in {}", self.text());
        self
    }

    /// The value of each attribute that follows `start`.
    fn values(&self, start: &str) -> Vec<String> {
        let value = |rest: &str| rest.split('"').next().unwrap().replace("&#38;", "&");
        self.html.split(start).skip(1).map(value).collect()
    }
}

/// The address of the page of the one request that waits.
async fn only_page(harness: &Harness) -> String {
    format!("request?id={}", only_request(harness).await.id)
}

/// The one doubt, as a listing names it.
async fn only_doubt(harness: &Harness) -> String {
    let [record] = super::world::doubts(harness).await.try_into().unwrap();
    tower_harness::RecordRef::from(&record).to_string()
}
