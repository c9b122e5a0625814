//! A Restate service that charges an order at a bank which takes no idempotency key.
//!
//! usage: restate-example POLICY ADDRESS BANK_URL
//!
//! Restate runs a `ctx.run` block again if its worker dies before the result is in the journal, so
//! `alone` can charge twice. `with_ledger` makes the same request through a harness, and cannot.
//! `.ci/checks/restate` shows both against the real server.

mod bank;

use std::env;

use anyhow::bail;
use restate_sdk::prelude::*;
use serde_json::{Value, json};
use tower_harness::{Class, Code, Failure, Harness, Policy, Tool, ToolCall};

use crate::bank::{Bank, Order};

struct Checkout {
    bank: Bank,
    harness: Harness,
}

#[service]
impl Checkout {
    #[handler]
    async fn alone(&self, ctx: Context<'_>, order: String) -> Result<Json<Value>, HandlerError> {
        let charge = || async { Ok(Json(self.bank.charge(Order { order }).await?)) };
        Ok(ctx.run(charge).await?)
    }

    #[handler]
    async fn with_ledger(
        &self,
        ctx: Context<'_>,
        order: String,
    ) -> Result<Json<Value>, HandlerError> {
        let charge = || async {
            // Every attempt must name the same run, and so finds the record of the one before.
            let call = ToolCall::new("charge", json!({ "order": order })).in_run(&order);
            let outcome = self.harness.answer(call).await.outcome;
            Ok(Json(outcome.map_err(for_restate)?.into_value()))
        };
        Ok(ctx.run(charge).await?)
    }
}

/// Restate retries every error but a terminal one. A retry is always safe, but not always of use.
fn for_restate(failure: Failure) -> HandlerError {
    if failure.class() == Class::Fatal || failure.code() == Code::ResultUnavailable {
        TerminalError::new(failure.to_string()).into()
    } else {
        failure.into()
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [policy, address, bank] = &arguments[..] else {
        bail!("usage: restate-example POLICY ADDRESS BANK_URL");
    };
    let bank = Bank::new(bank);
    let charge = async |bank: Bank, order| Ok(bank.charge(order).await?);
    let find = async |bank: Bank, order| Ok(bank.find_charge(order).await?);
    let harness = Harness::builder(Policy::from_file(policy)?)
        .tool(Tool::with_state("charge", "", bank.clone(), charge))
        .tool(Tool::with_state("find_charge", "", bank.clone(), find))
        .build()
        .await?;

    let endpoint = Endpoint::builder().bind(Checkout { bank, harness }).build();
    HttpServer::new(endpoint)
        .listen_and_serve(address.parse()?)
        .await;
    Ok(())
}
