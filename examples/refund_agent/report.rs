//! Holds what the model believes against the server's books.

use serde::Serialize;

use crate::{
    api::{Api, Fault},
    call::Tool,
    model::{self, Belief},
};

#[derive(Debug, Default, Serialize)]
pub(crate) struct Tally {
    refunds: u64,
    /// Payments and mails beyond the first of an order.
    duplicates: u64,
    /// Payments and mails that were due and never happened.
    lost: u64,
    /// Answers given to the model as a success that are no receipt in the books.
    garbage: u64,
    requests: u64,
    #[serde(skip)]
    duplicate_payments: u64,
}

impl Tally {
    pub(crate) fn new(api: &Api, beliefs: &[Belief]) -> Self {
        let books = api.books();
        let mut tally = Self {
            requests: books.requests,
            ..Self::default()
        };
        for belief in beliefs {
            tally.refunds += u64::from(!belief.denied);
            for tool in Tool::ALL {
                let account = books.accounts.get(&(tool, belief.order));
                let receipts = account.map_or(&[][..], |account| &account.receipts);
                let due = u64::from(!belief.denied);
                let surplus = (receipts.len() as u64).saturating_sub(due);
                tally.duplicates += surplus;
                tally.duplicate_payments += if tool == Tool::IssueRefund {
                    surplus
                } else {
                    0
                };
                tally.lost += due.saturating_sub(receipts.len() as u64);
                for (_, text) in belief.successes.iter().filter(|(of, _)| *of == tool) {
                    let genuine = receipts
                        .iter()
                        .any(|receipt| text.starts_with(&receipt.to_string()));
                    tally.garbage += u64::from(!genuine);
                }
            }
        }
        tally
    }

    pub(crate) fn is_clean(&self) -> bool {
        self.duplicates + self.lost + self.garbage == 0
    }
}

/// Tells a few calls step by step, each the first to meet some kind of trouble.
pub(crate) fn print_stories(seed: u64, orders: u64, plain: &Api, guarded: &Api) {
    use Tool::{IssueRefund, SendReceipt};
    for (title, tool, trouble) in [
        (
            "the model asks for the refund twice at once",
            IssueRefund,
            (true, None),
        ),
        (
            "the refund gets a 200 with a login page",
            IssueRefund,
            (false, Some(Fault::LoginPage)),
        ),
        (
            "the mail goes out, and its reply is lost",
            SendReceipt,
            (false, Some(Fault::DropReply)),
        ),
    ] {
        let meets = |order| {
            (
                model::sends_two(seed, tool, order),
                Fault::draw(seed, tool, order, 0),
            )
        };
        let Some(order) = (1..=orders).find(|&order| meets(order) == trouble) else {
            continue;
        };
        println!("\nOrder {order}: {title}");
        for (stack, api) in [("plain", plain), ("guarded", guarded)] {
            let books = api.books();
            let story = books
                .accounts
                .get(&(tool, order))
                .into_iter()
                .flat_map(|account| &account.story);
            for (step, line) in story.enumerate() {
                println!("  {:<9}{line}", if step == 0 { stack } else { "" });
            }
        }
    }
}

pub(crate) fn print_table(plain: &Tally, guarded: &Tally) {
    println!(
        "\n{:<34}{:>8}{:>9}",
        "From the server's books", "plain", "guarded"
    );
    let row = |name: &str, count: fn(&Tally) -> u64| {
        println!("{name:<34}{:>8}{:>9}", count(plain), count(guarded));
    };
    row("refunds due", |tally| tally.refunds);
    row("duplicate payments", |tally| tally.duplicate_payments);
    row("duplicate mails", |tally| {
        tally.duplicates - tally.duplicate_payments
    });
    row("lost payments and mails", |tally| tally.lost);
    row("garbage taken for a success", |tally| tally.garbage);
    row("requests", |tally| tally.requests);
}
