//! The review page, with the ledger's records in doubt.

use futures_util::FutureExt;
use tower_approval::web::{Authenticator, BoxFuture, Operator, OperatorError, ReviewPage};
use tower_idempotent::{ActionRecord, Settlement};

use super::{background::LatestHarness, doubts::UNDO};
use crate::{Harness, RecordRef, SettleError};

impl Harness {
    /// A page and a JSON API on which people decide approvals and settle the records in doubt.
    ///
    /// ```
    /// # fn mount(harness: tower_harness::Harness) -> Result<(), tower_harness::policy::PolicyError> {
    /// let page = harness.review_page(harness.policy().reviewers()?);
    /// let router = page.into_router::<()>();
    /// # Ok(())
    /// # }
    /// ```
    pub fn review_page(&self, authenticator: impl Authenticator) -> ReviewPage {
        LatestHarness::new(self).review_page(authenticator)
    }
}

impl LatestHarness {
    pub(crate) fn review_page(self, authenticator: impl Authenticator) -> ReviewPage {
        let harness = self.get();
        let page = ReviewPage::new(harness.approvals(), authenticator).operated_by(self);
        match harness.policy().review.address() {
            Some(address) => page.public_origin(address.origin().ascii_serialization()),
            None => page,
        }
    }
}

impl Operator for LatestHarness {
    fn sent_key(&self, record: &ActionRecord) -> bool {
        let harness = self.get();
        let tools = &harness.policy().tools;
        let undo = || {
            let step = tools.get(record.tool().strip_prefix(UNDO)?)?;
            tools.get(step.undo.as_ref()?)
        };
        let tool = tools.get(record.tool()).or_else(undo);
        tool.is_some_and(|tool| tool.key_argument.is_some())
    }

    fn can_resend(&self, record: &ActionRecord) -> bool {
        self.sent_key(record) && self.get().sender_of(record).is_some()
    }

    fn settle<'a>(
        &'a self,
        id: &'a str,
        settlement: Settlement,
        by: &'a str,
    ) -> BoxFuture<'a, Result<(), OperatorError>> {
        async move { (self.get().settle(&parse(id)?, settlement, by).await).map_err(refusal) }
            .boxed()
    }

    fn resend<'a>(&'a self, id: &'a str, by: &'a str) -> BoxFuture<'a, Result<(), OperatorError>> {
        async move {
            let (harness, record, by) = (self.get(), parse(id)?, by.to_owned());
            // A reviewer who closes the tab must not cut a write short.
            let sent = tokio::spawn(async move { harness.resend(&record, by).await });
            let sent = sent
                .await
                .map_err(|_| OperatorError::Failed("the resend was cut short".into()))?;
            sent.map(drop).map_err(refusal)
        }
        .boxed()
    }
}

fn parse(id: &str) -> Result<RecordRef, OperatorError> {
    id.parse().map_err(OperatorError::Ledger)
}

fn refusal(error: SettleError) -> OperatorError {
    match error {
        SettleError::NotFound => OperatorError::NotFound,
        SettleError::Ledger(error) => OperatorError::Ledger(error),
        SettleError::StillInDoubt(_) => OperatorError::Failed(error.to_string()),
        other => OperatorError::Invalid(other.to_string()),
    }
}
