//! The review page, by its requests and responses. A browser drives it in `.ci/checks/review-page`.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use axum::{
    Router,
    body::{Body, to_bytes},
    http::{
        Request, Response,
        request::{Builder, Parts},
    },
};
use serde_json::json;
use tower::ServiceExt;
use tower_approval::{
    ApprovalLayer, Approvals, Risk,
    web::{BasicAuth, BoxFuture, Choice, Item, Listing, ReviewPage, Section},
};
use tower_classify::BoxError;

use crate::bank::*;

/// `on-call:token`
const CREDENTIALS: &str = "Basic b24tY2FsbDp0b2tlbg==";

#[derive(Clone, Default)]
struct Doubts(Arc<Mutex<Vec<Choice>>>);

impl Section for Doubts {
    fn list(&self, after: Option<String>) -> BoxFuture<'_, Result<Listing, BoxError>> {
        let item = Item::new("\"7", format!("<b>after {after:?}"))
            .since(SystemTime::now() - 3 * HOUR)
            .fact("Run", "<i>\u{202e}")
            .details(json!({"note": "</pre>"}))
            .input("Result")
            .button("happened", "It happened");
        let (items, next) = (vec![item], Some("a&b".into()));
        Box::pin(async { Ok(Listing { items, next }) })
    }

    fn act(&self, choice: Choice) -> BoxFuture<'_, Result<(), BoxError>> {
        Box::pin(async move {
            let mut choices = self.0.lock().unwrap();
            if !choices.is_empty() {
                return Err("already <settled>".into());
            }
            choices.push(choice);
            Ok(())
        })
    }
}

struct Site {
    approvals: Approvals,
    doubts: Doubts,
    router: Router,
}

impl Site {
    fn new() -> Self {
        let (approvals, doubts) = (approvals(), Doubts::default());
        let reviewers = BasicAuth::new([("on-call", "token"), ("unset", "")]);
        let page = ReviewPage::new(approvals.clone(), reviewers);
        let page = page.section("in-doubt", "In doubt", doubts.clone());
        let router = Router::new().nest("/ops/review", page.into_router());
        Self {
            approvals,
            doubts,
            router,
        }
    }

    /// Opens a request, and gives the path of its page.
    async fn ask(&self, risk: Risk, refund: Refund) -> String {
        let gate = ApprovalLayer::new(self.approvals.clone(), move |r| {
            action(r, risk).summary(&r.reason)
        })
        .apply_edit(|_, edit| serde_json::from_value(edit))
        .wait(Duration::ZERO);
        let pending = failure(start(&Bank::default().behind(gate), refund).await).await;
        format!(
            "request?id={}",
            pending.message().rsplit(' ').next().unwrap()
        )
    }

    async fn send(&self, request: Builder, form: &str) -> Response<String> {
        let request = request.body(Body::from(form.to_owned())).unwrap();
        let Ok(response) = self.router.clone().oneshot(request).await;
        let (head, body) = response.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        Response::from_parts(head, String::from_utf8(body.into()).unwrap())
    }

    async fn get(&self, path: &str) -> Response<String> {
        self.send(to(path).header("authorization", CREDENTIALS), "")
            .await
    }

    async fn post(&self, path: &str, form: &str) -> Response<String> {
        self.send(form_to(path).header("sec-fetch-site", "same-origin"), form)
            .await
    }
}

fn to(path: &str) -> Builder {
    Request::get(format!("/ops/review/{path}")).header("host", "ops.test")
}

fn form_to(path: &str) -> Builder {
    (to(path).method("POST").header("authorization", CREDENTIALS))
        .header("content-type", "application/x-www-form-urlencoded")
}

#[tokio::test(start_paused = true)]
async fn strangers_see_and_decide_nothing() {
    let site = Site::new();
    let request = site.ask(Risk::Review, refund(10)).await;
    // No header, a wrong token, a reviewer whose token is empty, and no base64 at all.
    for credentials in ["", "Basic b24tY2FsbDp4", "Basic dW5zZXQ6", "Basic !"] {
        for path in ["queue", "history", "in-doubt", &request] {
            for method in ["GET", "POST"] {
                let stranger = to(path).method(method).header("authorization", credentials);
                let response = site.send(stranger, "verdict=approve").await;
                assert_eq!(response.status(), 401);
                assert!(response.headers().contains_key("www-authenticate"));
            }
        }
    }
    the_request(&site.approvals).await;
}

#[tokio::test]
async fn a_closure_authenticates_at_the_root_but_not_with_an_empty_name() {
    for (name, status) in [(Some("on-call"), 303), (Some(" "), 401), (None, 401)] {
        let page = ReviewPage::new(approvals(), move |_: &Parts| name.map(String::from));
        let Ok(response) = page
            .into_router()
            .oneshot(Request::new(Body::empty()))
            .await;
        assert_eq!(response.status(), status);
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_page_itself_can_post_or_show_it() {
    let site = Site::new();
    let request = site.ask(Risk::Confirm, refund(10)).await;
    for (name, value) in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "https://elsewhere.test"),
        ("origin", "https://ops.test:8443"),
        ("origin", "null"),
        ("accept", "text/html"),
    ] {
        for path in [&request, "in-doubt"] {
            let form = "verdict=approve&id=7&button=happened";
            assert_eq!(
                site.send(form_to(path).header(name, value), form)
                    .await
                    .status(),
                403
            );
        }
    }
    let linked = site.get(&format!("{request}&verdict=approve")).await;
    assert_eq!(linked.headers()["x-frame-options"], "DENY");
    the_request(&site.approvals).await;
    assert_eq!(*site.doubts.0.lock().unwrap(), []);

    let own = form_to(&request).header("origin", "http://ops.test");
    assert_eq!(site.send(own, "verdict=approve").await.status(), 303);
    let decided = site
        .approvals
        .history(None, 1)
        .await
        .unwrap()
        .requests
        .remove(0);
    assert_eq!(decided.decision.unwrap().by, "on-call");
}

#[tokio::test(start_paused = true)]
async fn a_stale_page_decides_nothing() {
    let site = Site::new();
    let expired = site.ask(Risk::Review, refund(10)).await;
    tokio::time::sleep(25 * HOUR).await;
    let current = site.ask(Risk::Review, refund(10)).await;
    assert_eq!(site.post(&expired, "verdict=approve").await.status(), 404);

    site.post(&current, "verdict=deny&reason=too+large").await;
    let late = site.post(&current, "verdict=approve").await;
    assert_eq!(late.status(), 409);
    assert!(
        late.body()
            .contains("<strong>Denied</strong> by <bdi>on-call")
    );
    assert!(site.get("history").await.body().contains("too large"));
}

#[tokio::test(start_paused = true)]
async fn a_bad_edit_is_handed_back_and_bad_input_is_an_error() {
    let site = Site::new();
    let request = site.ask(Risk::Review, refund(10)).await;
    let response = site
        .post(&request, "verdict=edit&arguments={my+typing")
        .await;
    assert_eq!(response.status(), 422);
    assert!(response.body().contains("not JSON") && response.body().contains("{my typing"));

    assert_eq!(site.post(&request, "verdict=perhaps").await.status(), 422);
    assert_eq!(
        site.post(&request, &"x".repeat(9 << 20)).await.status(),
        413
    );
    for path in [
        "request",
        "request?id=%0A",
        "queue?after=1",
        "history?after=%22",
    ] {
        assert_eq!(site.get(path).await.status(), 400, "{path}");
    }
    the_request(&site.approvals).await;
}

#[tokio::test(start_paused = true)]
async fn model_written_text_stays_text() {
    let site = Site::new();
    let text = "</textarea><script>\u{202e}\u{7f}\u{200b}\u{e0041}";
    let request = site
        .ask(
            Risk::Review,
            Refund {
                run: text.into(),
                reason: text.into(),
                cents: 1,
            },
        )
        .await;
    let mut pages = Vec::new();
    for path in ["queue", &request, &format!("{request}&edit")] {
        pages.push(site.get(path).await);
    }
    site.approvals
        .deny(&the_request(&site.approvals).await, text, text)
        .await
        .unwrap();
    pages.push(site.get("history").await);
    pages.push(site.post(&request, "verdict=approve").await);
    for page in pages.iter().map(Response::body) {
        assert!(
            !page.contains("<script")
                && !page.contains(['\u{202e}', '\u{7f}', '\u{200b}', '\u{e0041}'])
        );
        assert!(page.contains("script&#62;<mark>\\u"), "{page}");
    }
}

#[test]
fn printable_json_keeps_its_value() {
    let every: String = ('\0'..'\u{3200}').chain('\u{e0000}'..'\u{e0200}').collect();
    let shown = tower_approval::printable(&json!(every).to_string()).into_owned();
    assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), every);
}

#[tokio::test(start_paused = true)]
async fn the_queue_is_paged_and_only_a_confirm_has_one_click() {
    let site = Site::new();
    for cents in 0..26 {
        site.ask(
            if cents < 25 {
                Risk::Review
            } else {
                Risk::Confirm
            },
            refund(cents),
        )
        .await;
    }
    let first = site.get("queue").await.into_body();
    assert_eq!(
        (first.matches("<article").count(), first.contains("<form")),
        (25, false)
    );

    let next = first
        .split(r#"rel="next" href=""#)
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap();
    let second = site.get(next).await.into_body();
    assert_eq!(
        (second.matches("<article").count(), second.contains("<form")),
        (1, true)
    );
    assert!(!second.contains("Next page"));
}

#[tokio::test]
async fn a_section_shares_the_layout_and_learns_who_chose() {
    let site = Site::new();
    assert!(
        site.get("queue")
            .await
            .body()
            .contains(r#"href="in-doubt""#)
    );
    let page = site.get("in-doubt?after=x").await.into_body();
    for shown in [
        "It happened",
        "3 h ago",
        "after Some(",
        "\\u202e",
        "after=a%26b",
    ] {
        assert!(page.contains(shown), "{shown}");
    }
    assert!(!page.contains("<b>") && !page.contains("<i>") && page.matches("</pre>").count() == 1);

    let form = "id=7&button=happened&input=re_1&by=somebody-else";
    assert_eq!(site.post("in-doubt", form).await.status(), 303);
    let Choice {
        id,
        button,
        input,
        by,
        ..
    } = site.doubts.0.lock().unwrap()[0].clone();
    assert_eq!(
        [id, button, input, by],
        ["7", "happened", "re_1", "on-call"]
    );
    assert!(
        site.post("in-doubt", form)
            .await
            .body()
            .contains("Already &#60;settled")
    );
}

#[tokio::test(start_paused = true)]
async fn a_long_number_is_shown_whole_and_never_rounded_by_an_edit() {
    let site = Site::new();
    let request = site
        .ask(Risk::Review, refund(9_007_199_254_740_993_001))
        .await;
    for path in [request.clone(), format!("{request}&edit")] {
        assert!(site.get(&path).await.body().contains("9007199254740993001"));
    }

    let edit = r#"verdict=edit&arguments={"cents":98765432109876543210}"#;
    let refusal = site.post(&request, edit).await;
    assert_eq!(refusal.status(), 422);
    for part in ["/cents would be rounded", "98765432109876543210"] {
        assert!(refusal.body().contains(part), "{}", refusal.body());
    }
    the_request(&site.approvals).await;
}
