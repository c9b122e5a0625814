//! Looking at records, and settling those in doubt.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use tower_state_store::{Filter, Key, records::MAX_PAGE};

use super::{Found, Ledger, Page, PageToken, target::group_of};
use crate::{
    ActionRecord, Intent, LedgerError,
    body::{OPEN, SPACE},
    transition::Status,
};

/// What an operator found out about an action in doubt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Settlement {
    /// It happened. A repeat gets this result, or `RESULT_UNAVAILABLE` if there is none.
    Happened(Option<Value>),
    /// It did not happen and never will. A repeat runs.
    DidNotHappen,
}

impl Ledger {
    /// What is known of an intent, whatever its `must_match` fields. It changes nothing.
    ///
    /// `None` means that a call would run: it was never sent, certainly failed, or was reopened.
    pub async fn status(&self, intent: Intent) -> Result<Option<ActionRecord>, LedgerError> {
        let target = self.target(intent)?;
        let found = self.in_time(self.look(&target, None)).await?;
        // An action that is meant to repeat is in no call's way, and has happened all the same.
        let counts =
            |it: &Found| it.stands() || target.repeats() && it.body.state != Status::NotDone;
        Ok(found.filter(counts).map(ActionRecord::new))
    }

    /// The [id](ActionRecord::id) that an intent's record has, or would have.
    pub fn id_of(&self, intent: Intent) -> Result<String, LedgerError> {
        Ok(self.target(intent)?.key.to_string())
    }

    /// The record with this [id](ActionRecord::id). The id of a call that was edited gives the
    /// record of the call that was sent.
    pub async fn get(&self, id: &str) -> Result<Option<ActionRecord>, LedgerError> {
        let Some(found) = self.read(Key::parse(SPACE, id)?).await? else {
            return Ok(None);
        };
        Ok(self.follow(found).await?.map(ActionRecord::new))
    }

    /// The actions in doubt, oldest first, with those whose owner died. A page holds 1 to 1,000.
    pub async fn in_doubt(
        &self,
        after: Option<PageToken>,
        limit: usize,
    ) -> Result<Page, LedgerError> {
        let wanted = |found: &Found| found.body.state == Status::InDoubt;
        self.page(Filter::Tag(OPEN.into()), after, limit, wanted)
            .await
    }

    /// The actions in this run's scope, of every caller, in no useful order.
    pub async fn in_run(
        &self,
        run: &str,
        after: Option<PageToken>,
        limit: usize,
    ) -> Result<Page, LedgerError> {
        let wanted = |found: &Found| found.body.action.run.as_deref() == Some(run);
        self.page(Filter::Group(group_of(run)), after, limit, wanted)
            .await
    }

    /// The recipes that the records of `tool` were made by. It reads the whole ledger.
    #[doc(hidden)]
    pub async fn recipes_in_use(&self, tool: &str) -> Result<HashSet<Option<u64>>, LedgerError> {
        let (mut recipes, mut after) = (HashSet::new(), None);
        loop {
            let page = self
                .page(Filter::All, after, MAX_PAGE, |found| {
                    *found.body.action.tool == *tool
                })
                .await?;
            recipes.extend(page.records.iter().map(|it| it.found.body.action.recipe));
            after = page.next;
            if after.is_none() {
                return Ok(recipes);
            }
        }
    }

    /// Counts the actions in doubt, and sets `tool_records_in_doubt` from the store.
    ///
    /// Nothing else sets that gauge, so call this before each scrape. It reads every open record.
    pub async fn count_in_doubt(&self) -> Result<usize, LedgerError> {
        let (mut by_tool, mut after) = (HashMap::new(), None);
        loop {
            let page = self.in_doubt(after, MAX_PAGE).await?;
            for record in page.records {
                *by_tool.entry(record.tool().to_owned()).or_default() += 1;
            }
            after = page.next;
            if after.is_none() {
                return Ok(self.0.in_doubt.replace(by_tool));
            }
        }
    }

    /// Ends a doubt on the word of the operator `by`, if the record is still as it was read.
    pub async fn settle(
        &self,
        record: &ActionRecord,
        settlement: Settlement,
        by: impl Into<String>,
    ) -> Result<(), LedgerError> {
        let mut found = record.found.clone();
        if found.body.state != Status::InDoubt {
            return Err(LedgerError::NotInDoubt);
        }
        if settlement == Settlement::DidNotHappen && !found.lease_left().is_zero() {
            return Err(LedgerError::StillHeld(found.lease_left()));
        }
        found.body.settled_by = Some(by.into());
        found.body.request = None;
        match settlement {
            Settlement::Happened(result) => {
                let limit = self.0.max_result_size;
                let kept = |result| {
                    self.keepable(&result)
                        .ok_or(LedgerError::ResultTooLarge { limit })
                };
                found.body.succeed(result.map(kept).transpose()?);
            }
            Settlement::DidNotHappen => found.body.state = Status::NotDone,
        }
        self.end_doubt(&mut found)
            .await?
            .then_some(())
            .ok_or(LedgerError::Changed)
    }
}
