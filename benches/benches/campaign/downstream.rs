//! The fake payment service. Its books are the only witness that the campaign believes.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tower_classify::{Code, Failure};

use crate::script::{Safety, Step, Tool};

const LATENCY: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) tool: Tool,
    pub(crate) arguments: Arguments,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    pub(crate) order: u64,
    pub(crate) cents: u64,
    pub(crate) note: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Receipt {
    order: u64,
    /// Which of the order's effects this is, or zero for a read.
    number: usize,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Status {
    applied: bool,
    result: Option<Receipt>,
}

/// All that happened to one order.
#[derive(Default)]
pub(crate) struct Page {
    /// Requests that set out, whether or not they arrived.
    pub(crate) requests: u64,
    pub(crate) effects: Vec<Arguments>,
    pub(crate) unapproved: u64,
    pub(crate) approved_cents: Option<u64>,
    pub(crate) decided_at: Option<Instant>,
}

pub(crate) struct Downstream {
    pub(crate) safety: Safety,
    books: Mutex<HashMap<u64, Page>>,
}

impl Request {
    /// A step in one of its wordings.
    pub(crate) fn of(step: &Step, wording: u32) -> Self {
        let (order, cents, note) = (step.order, step.cents, format!("wording {wording}"));
        Self {
            tool: step.tool,
            arguments: Arguments {
                order,
                cents,
                note,
                key: None,
            },
        }
    }
}

impl Downstream {
    pub(crate) fn new(safety: Safety) -> Self {
        Self {
            safety,
            books: Mutex::default(),
        }
    }

    pub(crate) fn page<T>(&self, order: u64, read: impl FnOnce(&mut Page) -> T) -> T {
        read(self.books.lock().entry(order).or_default())
    }

    /// Acts at once, and answers a little later.
    pub(crate) fn serve(
        &self,
        request: Request,
    ) -> impl Future<Output = Result<Value, Failure>> + use<> {
        let order = request.arguments.order;
        let receipt = |number| Receipt { order, number };
        let answer = self.page(order, |page| match request.tool {
            Tool::Look => Ok(json!(receipt(0))),
            Tool::Status => {
                let applied = !page.effects.is_empty();
                Ok(json!(Status {
                    applied,
                    result: applied.then_some(receipt(1))
                }))
            }
            _ => page
                .write(request, self.safety)
                .map(|number| json!(receipt(number))),
        });
        async {
            sleep(LATENCY).await;
            answer
        }
    }

    /// Whether `result` is something that the service said about this step.
    pub(crate) fn vouches_for(&self, step: &Step, result: &Value) -> bool {
        let numbers = match step.tool.writes() {
            true => 1..=self.page(step.order, |page| page.effects.len()),
            false => 0..=0,
        };
        Receipt::deserialize(result)
            .is_ok_and(|it| it.order == step.order && numbers.contains(&it.number))
    }
}

impl Page {
    /// A key that is seen again gets its first answer, and is refused with another body.
    fn write(
        &mut self,
        Request { tool, arguments }: Request,
        safety: Safety,
    ) -> Result<usize, Failure> {
        let is_keyed = safety == Safety::Key && arguments.key.is_some();
        match self
            .effects
            .iter()
            .position(|earlier| is_keyed && earlier.key == arguments.key)
        {
            Some(index) if self.effects[index] == arguments => Ok(index + 1),
            Some(_) => Err(Failure::new(
                Code::Conflict,
                "this key was used with another body",
            )),
            None => {
                let is_approved =
                    tool != Tool::Refund || self.approved_cents == Some(arguments.cents);
                self.unapproved += u64::from(!is_approved);
                self.effects.push(arguments);
                Ok(self.effects.len())
            }
        }
    }
}
