//! The review page, with the ledger's records in doubt.

use futures_util::FutureExt;
use serde_json::Value;
use tower_approval::web::{Authenticator, BoxFuture, Choice, Item, Listing, ReviewPage, Section};
use tower_classify::BoxError;
use tower_idempotent::{ActionRecord, Settlement};

use crate::{Harness, RecordRef};

const PAGE_SIZE: usize = 25;
const HAPPENED: &str = "happened";
const DID_NOT: &str = "did-not";

impl Harness {
    /// A page on which people decide approvals and settle the records in doubt.
    ///
    /// ```
    /// # fn mount(harness: tower_harness::Harness, token: &str) {
    /// use tower_approval::web::BasicAuth;
    ///
    /// let page = harness.review_page(BasicAuth::new([("on-call", token)]));
    /// let router = page.into_router::<()>();
    /// # }
    /// ```
    pub fn review_page(&self, authenticator: impl Authenticator) -> ReviewPage {
        let doubts = Doubts(self.clone());
        ReviewPage::new(self.approvals(), authenticator).section("doubts", "In doubt", doubts)
    }
}

struct Doubts(Harness);

impl Section for Doubts {
    fn list(&self, after: Option<String>) -> BoxFuture<'_, Result<Listing, BoxError>> {
        async move {
            let after = after.map(|token| token.parse()).transpose()?;
            let page = self.0.ledger().in_doubt(after, PAGE_SIZE).await?;
            Ok(Listing {
                items: page.records.iter().map(card).collect(),
                next: page.next.map(|token| token.to_string()),
            })
        }
        .boxed()
    }

    fn act(&self, choice: Choice) -> BoxFuture<'_, Result<(), BoxError>> {
        async move {
            let settlement = settlement(&choice.button, choice.input.trim())?;
            Ok(self
                .0
                .settle(&choice.id.parse()?, settlement, choice.by)
                .await?)
        }
        .boxed()
    }
}

fn card(record: &ActionRecord) -> Item {
    let mut card = Item::new(RecordRef::from(record), record.tool()).since(record.began_at());
    for (label, value) in [("Run", record.run()), ("Caller", record.caller())] {
        if let Some(value) = value {
            card = card.fact(label, value);
        }
    }
    let arguments = record
        .request()
        .or(record.identity().first().map(|fields| &**fields));
    if let Some(arguments) =
        arguments.and_then(|json| serde_json::from_str::<Value>(json.get()).ok())
    {
        card = card.details(arguments);
    }
    card.fact("Downstream key", record.downstream_key())
        .input("Its result as JSON, if it happened and you have one")
        .button(HAPPENED, "It happened")
        .button(DID_NOT, "It did not")
}

fn settlement(button: &str, result: &str) -> Result<Settlement, String> {
    match (button, result) {
        (HAPPENED, "") => Ok(Settlement::Happened(None)),
        (HAPPENED, json) => {
            let result = serde_json::from_str(json)
                .map_err(|why| format!("the result is not JSON (text needs quotes): {why}"))?;
            tower_schema::numbers::check_text(json).map_err(|why| why.to_string())?;
            Ok(Settlement::Happened(Some(result)))
        }
        (DID_NOT, "") => Ok(Settlement::DidNotHappen),
        (DID_NOT, _) => Err("an action that did not happen has no result: clear the field".into()),
        _ => Err("choose whether it happened".into()),
    }
}
