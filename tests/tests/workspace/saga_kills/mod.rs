//! Kills a real process at every point of a trip: before and after each request reaches the
//! downstream, and before each write to the store. This process is the downstream and the reviewer,
//! and keeps the books.

mod worker;

use std::{
    collections::{BTreeSet, HashSet},
    env,
    time::Duration,
};

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
    process::Command,
    time::timeout,
};
use tower_approval::Approvals;

use crate::durability::databases::Database;

/// The cancellation reopens the flight, and the payment needs a review.
const BOOKED: &str = "book_flight cancel_flight book_flight book_hotel book_car pay";

#[derive(Default)]
struct Agency {
    declines_payment: bool,
    approvals: usize,
    effects: Vec<String>,
    keys: HashSet<String>,
}

impl Agency {
    /// The hotel and the bank take no keys, and can be asked instead. The others honour keys.
    fn serve(&mut self, tool: &str, arguments: &Value) -> Value {
        let applied = |tool: &str| self.effects.iter().any(|effect| effect == tool);
        let result = json!({ "booking": tool.replace("book_", "") });
        assert!(
            tool != "pay" || self.approvals > 0,
            "nobody approved the payment"
        );
        match tool {
            "find_hotel" => {
                json!({ "applied": applied("book_hotel"), "result": { "booking": "hotel" } })
            }
            "find_payment" => json!({ "applied": applied("pay") }),
            "find_cancellation" => json!({ "applied": applied("cancel_hotel") }),
            "pay" if self.declines_payment => Value::Null,
            _ => {
                if let Some(kind) = tool.strip_prefix("cancel_") {
                    assert_eq!(arguments["booking"], kind);
                }
                if (arguments["key"].as_str()).is_none_or(|key| self.keys.insert(key.into())) {
                    self.effects.push(tool.to_owned());
                }
                result
            }
        }
    }

    async fn review(&mut self, database: &Database) -> Value {
        let approvals = Approvals::new(database.open().await);
        for request in approvals.pending().await.unwrap() {
            approvals.approve(&request, "bo").await.unwrap();
            self.approvals += 1;
        }
        Value::Null
    }

    /// Runs a worker until it reports how its run ended, or is killed at its `kill_at`th point.
    async fn host(&mut self, database: &Database, plan: &str, kill_at: usize) -> Ending {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let job = json!([listener.local_addr().unwrap(), database.url(), plan]);
        let mut worker = Command::new(env::current_exe().unwrap())
            .args(["--exact", "--ignored", "saga_kills::worker::trip"])
            .env(worker::JOB, job.to_string())
            .stdout(std::process::Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut points = 0..;
        let mut is_due = || points.next() == Some(kill_at);
        let (ending, _connection) = loop {
            let accepted = timeout(Duration::from_secs(120), listener.accept()).await;
            let mut connection = BufReader::new(accepted.expect("the worker is silent").unwrap().0);
            let mut line = String::new();
            connection.read_line(&mut line).await.unwrap();
            let (what, arguments): (String, Value) = serde_json::from_str(&line).unwrap();
            if what == "ended" {
                break (Ending::Reported(arguments), connection);
            }
            if is_due() {
                break (Ending::Killed(format!("before {what}")), connection);
            }
            let answer = match &*what {
                "write" => None,
                "review" => Some(self.review(database).await),
                tool => Some(self.serve(tool, &arguments)),
            };
            if answer.is_some() && is_due() {
                break (Ending::Killed(format!("after {what}")), connection);
            }
            connection
                .write_all(json!(answer).to_string().as_bytes())
                .await
                .unwrap();
        };
        worker.kill().await.unwrap();
        ending
    }
}

enum Ending {
    Killed(String),
    Reported(Value),
}

/// Kills a worker and resumes its run. Gives the point and the books, or `None` if the run ended first.
async fn kill_once(
    database: Database,
    plan: &str,
    status: &str,
    kill_at: usize,
) -> Option<(String, String)> {
    let mut agency = Agency {
        declines_payment: plan == "compensate",
        ..Agency::default()
    };
    let Ending::Killed(point) = agency.host(&database, plan, kill_at).await else {
        return None;
    };
    // An hour passes, so that the leases lapse and the hotel's "no" counts. With the writer's
    // uptime left in, it would rightly be taken for a step of the calendar.
    let hour = match database {
        Database::Sqlite(_) => "3600000000",
        Database::Postgres { .. } => "interval '1 hour'",
    };
    database
        .execute(&format!(
            r#"UPDATE tower_state SET written_at = written_at - {hour},
                   body = replace(body, '"uptime":', '"_":')"#
        ))
        .await;

    let Ending::Reported(ended) = agency.host(&database, plan, usize::MAX).await else {
        unreachable!("this worker is never killed");
    };
    let expected = json!({ "status": status, "unfinished": 0 });
    assert_eq!(ended, expected, "point {kill_at}, {point}");
    Some((point, agency.effects.join(" ")))
}

/// Gives the points at which a worker was killed, and the books that each resume left.
async fn kill_everywhere(
    new_database: impl AsyncFn() -> Database,
    plan: &str,
    status: &str,
) -> (BTreeSet<String>, BTreeSet<String>) {
    let (mut points, mut books) = (BTreeSet::new(), BTreeSet::new());
    // A resume mostly waits, so several run at once.
    let mut kills = stream::iter(0..500)
        .map(async |kill_at| kill_once(new_database().await, plan, status, kill_at).await)
        .buffered(4);
    while let Some((point, left)) = kills.next().await.expect("the trip never ended") {
        points.insert(point);
        books.insert(left);
    }
    (points, books)
}

fn around(tools: &str) -> BTreeSet<String> {
    let points = tools
        .split(' ')
        .flat_map(|tool| [format!("before {tool}"), format!("after {tool}")]);
    points.chain(["before write".to_owned()]).collect()
}

async fn assert_resumes(new_database: impl AsyncFn() -> Database) {
    let (points, books) = kill_everywhere(new_database, "resume", "finished").await;
    assert_eq!(points, around(&format!("{BOOKED} review")));
    assert_eq!(Vec::from_iter(books), [BOOKED]);
}

async fn assert_compensates(new_database: impl AsyncFn() -> Database) {
    let (points, books) = kill_everywhere(new_database, "compensate", "rolled_back").await;
    assert_eq!(
        points,
        around(&format!("{BOOKED} review cancel_hotel cancel_car"))
    );
    let rebooked = "book_flight cancel_flight book_flight";
    let expected = [
        String::new(),
        "book_flight cancel_flight".to_owned(),
        format!("{rebooked} book_hotel book_car cancel_car cancel_hotel cancel_flight"),
        format!("{rebooked} book_hotel cancel_hotel cancel_flight"),
        format!("{rebooked} cancel_flight"),
    ];
    assert_eq!(Vec::from_iter(books), expected);
}

#[tokio::test]
async fn a_run_that_resumes_ends_fully_booked_wherever_it_is_killed() {
    assert_resumes(async || Database::sqlite()).await;
}

#[tokio::test]
async fn a_run_that_compensates_ends_fully_undone_wherever_it_is_killed() {
    assert_compensates(async || Database::sqlite()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_run_that_resumes_ends_fully_booked_on_postgres() {
    assert_resumes(Database::postgres).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_run_that_compensates_ends_fully_undone_on_postgres() {
    assert_compensates(Database::postgres).await;
}
