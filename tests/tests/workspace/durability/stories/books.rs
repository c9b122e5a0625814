//! What really happened to each order. Nothing here is read from the ledger.

use std::{
    collections::{BTreeMap, HashSet},
    sync::LazyLock,
};

use fastrand::Rng;
use serde_json::{Value, json};
use tower_approval::{Request, RequestId, Risk};
use tower_harness::Policy;
use workspace_tests::stories::{Job, Message, STORIES, Story, policy};

/// Few enough that several workers often have the same job.
const MOST_OPEN: usize = 40;

/// One effect in so many gets no answer, so that doubts do not depend on the luck of a kill.
const LOST_ANSWERS: usize = 11;

#[derive(Debug, Default)]
struct Order {
    effects: Vec<String>,
    /// The tool of each request that was approved.
    approvals: Vec<String>,
    calls_ended: usize,
    last_failure: String,
}

#[derive(Default)]
pub(super) struct Books {
    /// No new order is begun.
    pub(super) is_closing: bool,
    pub(super) failures: BTreeMap<String, usize>,
    pub(super) settlements: usize,
    orders: Vec<Order>,
    open: Vec<usize>,
    keys: HashSet<String>,
    approved: HashSet<RequestId>,
    effects: usize,
    resends: usize,
    status_checks: usize,
    unapproved: Vec<String>,
    lost: Vec<String>,
}

fn count(tools: &[impl AsRef<str>], tool: &str) -> usize {
    tools.iter().filter(|it| it.as_ref() == tool).count()
}

fn order_in(arguments: &Value) -> usize {
    arguments["order"].as_u64().unwrap() as usize
}

impl Books {
    pub(super) fn effects(&self) -> usize {
        self.effects
    }

    pub(super) fn is_finished(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn note_approval(&mut self, request: &Request) {
        if self.approved.insert(request.id) {
            self.orders[order_in(&request.arguments)]
                .approvals
                .push(request.tool.clone());
        }
    }

    /// Whether the latest attempt at a `hold` or a `release` has happened.
    pub(super) fn has_happened(&self, order: usize, tool: &str) -> bool {
        let effects = &self.orders[order].effects;
        match tool {
            "hold" => effects.last().is_some_and(|last| last == tool),
            _ => count(effects, tool) > 0,
        }
    }

    /// `None` if the answer is lost.
    pub(super) fn answer(&mut self, message: Message, random: &mut Rng) -> Option<Value> {
        match message {
            Message::Next => return Some(json!(self.next(random))),
            Message::Request(tool, arguments) => return self.serve(tool, &arguments),
            Message::Ended(job) => self.end(job),
            Message::Failed(job, why) => {
                *self.failures.entry(why.clone()).or_default() += 1;
                self.orders[job.order].last_failure = why;
            }
        }
        Some(Value::Null)
    }

    fn next(&mut self, random: &mut Rng) -> Option<Job> {
        if !self.is_closing && self.open.len() < MOST_OPEN {
            self.open.push(self.orders.len());
            self.orders.push(Order::default());
        }
        let &order = random.choice(&self.open)?;
        let call = self.orders[order].calls_ended;
        Some(Job { order, call })
    }

    fn serve(&mut self, tool: String, arguments: &Value) -> Option<Value> {
        static POLICY: LazyLock<Policy> = LazyLock::new(policy);
        let number = order_in(arguments);
        let order = &mut self.orders[number];
        if tool == "find_charge" {
            self.status_checks += 1;
            return Some(json!({ "applied": count(&order.effects, "charge") > 0, "result": {} }));
        }
        if arguments["key"]
            .as_str()
            .is_some_and(|key| !self.keys.insert(key.to_owned()))
        {
            self.resends += 1;
            return Some(json!({}));
        }
        let is_gated = POLICY.tools[&tool].risk != Risk::Auto;
        if is_gated && count(&order.effects, &tool) >= count(&order.approvals, &tool) {
            self.unapproved
                .push(format!("{tool} of order {number}: {order:?}"));
        }
        order.effects.push(tool);
        self.effects += 1;
        (!self.effects.is_multiple_of(LOST_ANSWERS)).then(|| json!({}))
    }

    /// A success must have had its effect by the time that it is reported.
    fn end(&mut self, job: Job) {
        let (story, order) = (Story::of(job.order), &mut self.orders[job.order]);
        let is_over = story.saga.is_some() || job.call + 1 == story.calls.len();
        let lengths = story.endings.iter().map(|ending| ending.len());
        let is_true = match is_over {
            true => {
                story.endings.iter().any(|ending| order.effects == *ending)
                    || order.effects.len() > lengths.max().unwrap()
            }
            false => order.effects.len() > job.call,
        };
        if !is_true {
            self.lost.push(format!("{job:?}: {order:?}"));
        }
        order.calls_ended = order.calls_ended.max(job.call + 1);
        if is_over {
            self.open.retain(|&open| open != job.order);
        }
    }

    /// The orders whose effects are not on the way to any ending of their story.
    fn strays(&self) -> Vec<String> {
        let is_on_course = |number, effects: &[String]| {
            let mut endings = Story::of(number).endings.iter();
            endings.any(|ending| {
                ending
                    .get(..effects.len())
                    .is_some_and(|start| effects == start)
            })
        };
        let orders = self.orders.iter().enumerate();
        let strays = orders.filter(|(number, order)| !is_on_course(*number, &order.effects));
        strays.map(|it| format!("{it:?}")).collect()
    }

    pub(super) fn summary(&self) -> String {
        format!(
            "{} orders, {} effects, {} approvals, {} resends, {} status checks, {} settled: \
             {} with a duplicate, {} lost, {} unapproved, {} stuck, {:?}",
            self.orders.len(),
            self.effects,
            self.approved.len(),
            self.resends,
            self.status_checks,
            self.settlements,
            self.strays().len(),
            self.lost.len(),
            self.unapproved.len(),
            self.open.len(),
            self.failures,
        )
    }

    pub(super) fn audit(&self) {
        assert_eq!(self.strays(), [""; 0], "these had an effect too many");
        assert_eq!(self.lost, [""; 0], "these ended without their effects");
        assert_eq!(self.unapproved, [""; 0], "these ran unapproved");
        let stuck = self
            .open
            .iter()
            .map(|&order| format!("{order}: {:?}", self.orders[order]));
        assert_eq!(Vec::from_iter(stuck), [""; 0], "these never ended");
        assert!(
            self.orders.len() >= STORIES.len() && self.resends > 0,
            "too little happened"
        );
    }
}
