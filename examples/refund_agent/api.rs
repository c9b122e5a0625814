//! A payments and mail API on loopback, which misbehaves as real ones do and keeps honest books.

use std::{
    collections::HashMap,
    future::pending,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    sync::Arc,
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header::RETRY_AFTER},
    response::{Html, IntoResponse, Response},
    routing::{get, post},
};
use examples::loopback;
use futures_util::stream;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::call::{Call, Tool};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    DropReply,
    Hang,
    RateLimit,
    Unavailable,
    LoginPage,
}

impl Fault {
    const ALL: [Self; 5] = [
        Self::DropReply,
        Self::Hang,
        Self::RateLimit,
        Self::Unavailable,
        Self::LoginPage,
    ];

    /// Each fault hits 4% of requests. The draw does not depend on timing, so both stacks meet the
    /// same fault at the same point of an order.
    pub(crate) fn draw(seed: u64, tool: Tool, order: u64, earlier_requests: u32) -> Option<Self> {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let draw = hasher.hash_one((seed, tool, order, earlier_requests)) % 25;
        Self::ALL.get(draw as usize).copied()
    }
}

/// What the server knows of one tool and one order.
#[derive(Default)]
pub(crate) struct Account {
    pub(crate) requests: u32,
    /// One receipt for each time that the effect happened.
    pub(crate) receipts: Vec<Value>,
    /// What happened, in words.
    pub(crate) story: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Books {
    pub(crate) accounts: HashMap<(Tool, u64), Account>,
    pub(crate) requests: u64,
    keys: HashMap<String, (Call, Value)>,
}

impl Books {
    pub(crate) fn note(&mut self, call: &Call, line: String) {
        self.account(call).story.push(line);
    }

    fn account(&mut self, call: &Call) -> &mut Account {
        self.accounts.entry((call.tool, call.order)).or_default()
    }

    /// Has the effect, unless the key is known. Like Stripe, it refuses a key with another body.
    fn commit(&mut self, call: &Call, key: Option<&str>) -> (&'static str, Response) {
        match key.and_then(|key| self.keys.get(key)) {
            Some((first, receipt)) if first == call => {
                ("knows the key, pays nothing", Json(receipt).into_response())
            }
            Some(_) => {
                let error = Json(json!({ "error": { "type": "idempotency_error" } }));
                (
                    "refuses a known key with a new body",
                    (StatusCode::BAD_REQUEST, error).into_response(),
                )
            }
            None => {
                let receipts = &mut self.account(call).receipts;
                let receipt = json!({ "id": format!("{}-{}", call.order, receipts.len() + 1) });
                receipts.push(receipt.clone());
                self.keys
                    .extend(key.map(|key| (key.to_owned(), (call.clone(), receipt.clone()))));
                (
                    if call.tool == Tool::IssueRefund {
                        "PAYS"
                    } else {
                        "MAILS"
                    },
                    Json(receipt).into_response(),
                )
            }
        }
    }
}

#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) url: String,
    seed: u64,
    books: Arc<Mutex<Books>>,
}

impl Api {
    pub(crate) async fn start(seed: u64) -> io::Result<Self> {
        let api = Self {
            url: String::new(),
            seed,
            books: Arc::default(),
        };
        let routes = Router::new()
            .route("/refunds", post(refund))
            .route("/mail", post(mail))
            .route("/mail/{order}", get(mail_status))
            .with_state(api.clone());
        Ok(Self {
            url: loopback::serve(routes).await?,
            ..api
        })
    }

    pub(crate) fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock()
    }

    /// The response, or `None` for a request that hangs.
    fn handle(&self, call: &Call, key: Option<&str>) -> Option<Response> {
        let mut books = self.books();
        books.requests += 1;
        let account = books.account(call);
        let fault = Fault::draw(self.seed, call.tool, call.order, account.requests);
        account.requests += 1;

        let (did, response) = match fault {
            Some(Fault::RateLimit) => (
                "answers 429",
                (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "1")]).into_response(),
            ),
            Some(Fault::Unavailable) => (
                "answers 503",
                StatusCode::SERVICE_UNAVAILABLE.into_response(),
            ),
            Some(Fault::LoginPage) => (
                "answers 200 with a login page",
                Html("<h1>Please sign in</h1>").into_response(),
            ),
            _ => books.commit(call, key),
        };
        let (then, response) = match fault {
            Some(Fault::Hang) => (", then hangs", None),
            Some(Fault::DropReply) => {
                // A body that fails makes the server close the connection.
                let broken = stream::iter([Err::<Bytes, _>(io::Error::other("dropped"))]);
                (
                    ", then drops the reply",
                    Some(Body::from_stream(broken).into_response()),
                )
            }
            _ => ("", Some(response)),
        };
        books.note(call, format!("server  {did}{then}"));
        response
    }
}

async fn or_hang(response: Option<Response>) -> Response {
    match response {
        Some(response) => response,
        None => pending().await,
    }
}

async fn refund(State(api): State<Api>, headers: HeaderMap, Json(call): Json<Call>) -> Response {
    let key = headers
        .get("idempotency-key")
        .and_then(|key| key.to_str().ok());
    or_hang(api.handle(&call, key)).await
}

async fn mail(State(api): State<Api>, Json(call): Json<Call>) -> Response {
    or_hang(api.handle(&call, None)).await
}

/// The receipt of the order's mail, or null if none was sent.
async fn mail_status(State(api): State<Api>, Path(order): Path<u64>) -> Json<Option<Value>> {
    let mut books = api.books();
    books.requests += 1;
    let account = books
        .accounts
        .entry((Tool::SendReceipt, order))
        .or_default();
    account
        .story
        .push("server  answers a status check".to_owned());
    Json(account.receipts.first().cloned())
}
