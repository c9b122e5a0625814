//! A downstream that misbehaves on request, and keeps books of what it really did.

use std::{collections::HashMap, future::pending, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{sync::Notify, time::sleep};
use tower_harness::{Code, Failure, Invocation, ToolError};

/// What a tool does with each request.
#[derive(Clone, Debug, Default)]
pub(super) enum Act {
    #[default]
    Work,
    /// The effect happens, and no answer comes.
    Lose,
    /// The request never arrives.
    Miss,
    /// The effect happens at once, and the answer comes after this long.
    AnswerAfter(Duration),
    /// The effect happens after this long, even if the caller has left.
    ArriveAfter(Duration),
    Reject,
    /// Nothing happens, and a later try may work.
    Refuse,
    InternalError,
    /// The tool reports an error of its own, which proves nothing.
    OwnError,
    /// Nothing happens, and this is the answer.
    Say(Value),
}

#[derive(Default)]
struct Books {
    acts: HashMap<String, Act>,
    requests: Vec<String>,
    effects: Vec<(String, Value)>,
}

/// It honours the argument `key`. A tool named `X_applied` looks for an effect of `X`.
#[derive(Clone, Default)]
pub(super) struct Downstream {
    books: Arc<Mutex<Books>>,
    committed: Arc<Notify>,
}

impl Downstream {
    pub(super) fn set(&self, tool: &str, act: Act) {
        self.books.lock().acts.insert(tool.to_owned(), act);
    }

    /// Makes every tool work again.
    pub(super) fn mend(&self) {
        self.books.lock().acts.clear();
    }

    pub(super) fn requests(&self, tool: &str) -> usize {
        let books = self.books.lock();
        books.requests.iter().filter(|name| *name == tool).count()
    }

    /// The arguments of each effect of `tool`.
    pub(super) fn effects(&self, tool: &str) -> Vec<Value> {
        let books = self.books.lock();
        let own = books.effects.iter().filter(|(name, _)| name == tool);
        own.map(|(_, arguments)| arguments.clone()).collect()
    }

    /// The tool of each effect, in order.
    pub(super) fn history(&self) -> Vec<String> {
        let books = self.books.lock();
        books.effects.iter().map(|(name, _)| name.clone()).collect()
    }

    pub(super) async fn next_effect(&self) {
        self.committed.notified().await;
    }

    pub(super) async fn serve(self, call: Invocation) -> Result<Value, ToolError> {
        let act = {
            let mut books = self.books.lock();
            books.requests.push(call.name().to_owned());
            books.acts.get(call.name()).cloned().unwrap_or_default()
        };
        match act {
            Act::Work => match call.name().strip_suffix("_applied") {
                Some(tool) => Ok(self.look_for(tool, call.arguments())),
                None => {
                    let result = self.commit(&call);
                    // Lets a test that awaits the effect act before the outcome is recorded.
                    sleep(Duration::from_millis(1)).await;
                    Ok(result)
                }
            },
            Act::Lose => {
                self.commit(&call);
                pending().await
            }
            Act::Miss => pending().await,
            Act::AnswerAfter(time) => {
                let result = self.commit(&call);
                sleep(time).await;
                Ok(result)
            }
            Act::ArriveAfter(time) => Ok(tokio::spawn(async move {
                sleep(time).await;
                self.commit(&call)
            })
            .await?),
            Act::Reject => Err(ToolError::rejected("sold out")),
            Act::Refuse => Err(ToolError::unavailable("connection refused")),
            Act::InternalError => Err(Failure::ambiguous("internal error").into()),
            Act::OwnError => Err(Failure::new(Code::ToolError, "no such folder").into()),
            Act::Say(answer) => Ok(answer),
        }
    }

    fn look_for(&self, tool: &str, question: &Value) -> Value {
        let effects = self.effects(tool);
        let applied = effects.iter().any(|it| it["order"] == question["order"]);
        json!({ "applied": applied, "result": { "ticket": 1 } })
    }

    fn commit(&self, call: &Invocation) -> Value {
        let (effects, arguments) = (&mut self.books.lock().effects, call.arguments());
        let key = arguments.get("key");
        let seen = |(_, earlier): &(_, Value)| key.is_some() && earlier.get("key") == key;
        let index = effects.iter().position(seen).unwrap_or_else(|| {
            effects.push((call.name().to_owned(), arguments.clone()));
            effects.len() - 1
        });
        self.committed.notify_waiters();
        json!({ "ticket": index + 1 })
    }
}
