//! Books a flight, a hotel and a car on SQLite: `cargo run --example trip_saga`.
//!
//! The first trip's process is killed just after the hotel has taken the booking, and another resumes
//! it. The second trip finds no car, and is rolled back.

use std::{
    env, fs,
    future::pending,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::Context;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_harness::{Failure, Harness, OnFailure, Policy, Run, Tool, ToolCall, ToolError};
use tower_state_store::SqliteStore;

/// `cancel` takes a `booking`, which each step's result has, so the undos need no mapping.
const POLICY: &str = r#"
    [tools]
    book_flight = { effect = "write", risk = "auto", identity = ["city"], key_argument = "key", undo = "cancel" }
    book_hotel = { effect = "write", risk = "auto", identity = ["city"], key_argument = "key", undo = "cancel" }
    book_car = { effect = "write", risk = "auto", identity = ["city"], key_argument = "key", undo = "cancel" }
    cancel = { effect = "write", risk = "auto", identity = ["booking"], key_argument = "key" }
"#;

/// What the doomed process prints once it may be killed.
const DOOMED: &str = "[agency] the reply is on its way";

async fn book_trip(run: Run, city: &str) -> Result<(), Failure> {
    for tool in ["book_flight", "book_hotel", "book_car"] {
        let call = ToolCall::new(tool, json!({ "city": city }));
        let output = run.call(call).await.outcome?;
        println!("[trip] {tool}: {}", output.value());
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    if let Some(folder) = env::args_os().nth(1) {
        let trips = harness(folder.as_ref(), true)
            .await?
            .workflow(OnFailure::Resume);
        return Ok(trips
            .run("lisbon", |run| book_trip(run, "Lisbon"))
            .await?
            .result?);
    }
    let folder = tempfile::tempdir()?;
    let harness = harness(folder.path(), false).await?;

    println!("== A crash");
    crash(folder.path())?;

    println!("\n== The resume, once the dead process's lease has lapsed");
    let trips = harness.workflow(OnFailure::Resume);
    for unfinished in harness.sagas().unfinished(None, 100).await?.runs {
        let outcome = trips
            .run(&unfinished, |run| book_trip(run, "Lisbon"))
            .await?;
        println!("{}", outcome.report);
    }

    println!("\n== A failure, and the rollback");
    let trips = harness.workflow(OnFailure::Compensate);
    let outcome = trips.run("venice", |run| book_trip(run, "Venice")).await?;
    if let Err(failure) = outcome.result {
        println!("[trip] failed: {}", failure.message());
    }
    println!("{}", outcome.report);

    println!("\n== The agency's books");
    for line in fs::read_to_string(folder.path().join("books"))?.lines() {
        println!(
            "{}",
            line.split_once(' ').context("the books are damaged")?.1
        );
    }
    Ok(())
}

fn crash(folder: &Path) -> anyhow::Result<()> {
    let mut child = Command::new(env::current_exe()?)
        .arg(folder)
        .stdout(Stdio::piped())
        .spawn()?;
    let output = BufReader::new(child.stdout.take().context("the child has no output")?);
    for line in output
        .lines()
        .map_while(Result::ok)
        .take_while(|line| line != DOOMED)
    {
        println!("{line}");
    }
    child.kill()?;
    println!(
        "The process was killed before it heard from the hotel ({}).",
        child.wait()?
    );
    Ok(())
}

#[derive(Deserialize, JsonSchema)]
struct Book {
    city: String,
    key: String,
}

#[derive(Serialize, JsonSchema)]
struct Booked {
    booking: String,
}

#[derive(Deserialize, JsonSchema)]
struct Cancel {
    booking: String,
    key: String,
}

async fn harness(folder: &Path, is_doomed: bool) -> anyhow::Result<Harness> {
    let agency = Agency(folder.join("books"));
    let booking_tools = ["flight", "hotel", "car"].map(|kind| {
        let agency = agency.clone();
        Tool::new(format!("book_{kind}"), "", move |book: Book| {
            agency
                .clone()
                .book(kind, book, is_doomed && kind == "hotel")
        })
    });
    let cancel = Tool::new("cancel", "", move |cancel: Cancel| {
        let entered = agency.enter(&cancel.key, &format!("cancelled {}", cancel.booking));
        async { entered }
    });
    let harness = Harness::builder(POLICY.parse::<Policy>()?)
        .store(SqliteStore::open(folder.join("harness.db")).await?)
        .ledger(|ledger| ledger.lease(Duration::from_secs(6)))
        .tools(booking_tools)
        .tool(cancel);
    Ok(harness.build().await?)
}

/// A stand-in for a travel agency. Its books are a file, and it honours idempotency keys.
#[derive(Clone)]
struct Agency(PathBuf);

impl Agency {
    async fn book(self, kind: &str, book: Book, hangs: bool) -> Result<Booked, ToolError> {
        if (kind, book.city.as_str()) == ("car", "Venice") {
            return Err(ToolError::rejected("there are no cars in Venice"));
        }
        let booking = format!("{kind}-{}", book.city);
        self.enter(&book.key, &format!("booked {booking}"))?;
        if hangs {
            println!("{DOOMED}");
            pending::<()>().await;
        }
        Ok(Booked { booking })
    }

    fn enter(&self, key: &str, entry: &str) -> Result<(), ToolError> {
        let mut books = fs::File::options()
            .create(true)
            .append(true)
            .open(&self.0)?;
        if fs::read_to_string(&self.0)?.contains(key) {
            println!("[agency] has seen this key: {entry} already");
        } else {
            writeln!(books, "{key} {entry}")?;
            println!("[agency] {entry}");
        }
        Ok(())
    }
}
