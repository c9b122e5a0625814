//! Turns calls into HTTP requests, and responses into text for the model.

use examples::loopback;
use reqwest::{Request, Response, redirect::Policy};
use serde_json::Value;
use tower_classify::Failure;
use tower_idempotent::{Inquiry, Verdict};

use crate::call::{Call, Tool};

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    url: String,
}

impl Client {
    pub(crate) fn new(url: &str) -> reqwest::Result<Self> {
        let http = loopback::reqwest_builder()
            .redirect(Policy::none())
            .build()?;
        Ok(Self {
            http,
            url: url.to_owned(),
        })
    }

    pub(crate) fn http(&self) -> reqwest::Client {
        self.http.clone()
    }

    pub(crate) fn to_request(&self) -> impl Fn(Call) -> Request + Clone + use<> {
        let Self { http, url } = self.clone();
        move |call| {
            let path = match call.tool {
                Tool::IssueRefund => "refunds",
                Tool::SendReceipt => "mail",
            };
            let mut request = http.post(format!("{url}/{path}")).json(&call);
            if let Some(key) = call.key {
                request = request.header("idempotency-key", key);
            }
            request
                .build()
                .expect("the URL, the body and the key are well-formed")
        }
    }

    pub(crate) async fn mail_status(
        self,
        inquiry: Inquiry<Call>,
    ) -> reqwest::Result<Verdict<String>> {
        let url = format!("{}/mail/{}", self.url, inquiry.request.order);
        let receipt: Option<Value> = self.http.get(url).send().await?.json().await?;
        Ok(receipt.map_or(Verdict::NotApplied, |receipt| {
            Verdict::Applied(receipt.to_string())
        }))
    }
}

pub(crate) async fn read_text(response: Response) -> Result<String, Failure> {
    response.text().await.map_err(Failure::from_error)
}
