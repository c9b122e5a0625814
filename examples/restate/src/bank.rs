//! The bank's client.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Order {
    pub order: String,
}

#[derive(Clone)]
pub struct Bank {
    client: reqwest::Client,
    url: String,
}

impl Bank {
    pub fn new(url: &str) -> Self {
        Self {
            client: reqwest::Client::new(),
            url: url.to_owned(),
        }
    }

    /// Charges the order, however often it has been charged before, and gives the receipt.
    pub async fn charge(&self, order: Order) -> reqwest::Result<Value> {
        self.post("charge", order).await
    }

    /// Gives `{ "applied": true, "result": RECEIPT }`, or `{ "applied": false }`.
    pub async fn find_charge(&self, order: Order) -> reqwest::Result<Value> {
        self.post("find_charge", order).await
    }

    async fn post(&self, path: &str, order: Order) -> reqwest::Result<Value> {
        let request = self.client.post(format!("{}/{path}", self.url));
        let response = request.json(&order).send().await?;
        response.error_for_status()?.json().await
    }
}
