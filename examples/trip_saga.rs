//! Books a flight, a hotel and a car on SQLite: `cargo run --example trip_saga`.
//!
//! The first trip's process is killed just after the hotel has taken the booking. The second stops
//! overnight for an approval. A worker finishes both. The third finds no car, and is rolled back.

use std::{
    env, fs,
    future::pending,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use anyhow::Context;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{sync::mpsc, time::timeout};
use tower_harness::{
    Failure, Harness, NamedWorkflow, OnFailure, Outcome, Policy, Run, RunReport, Tool, ToolCall,
    ToolError,
};
use tower_state_store::SqliteStore;

/// `cancel` takes a `booking`, which each step's result has, so the undos need no mapping.
const POLICY: &str = r#"
    approval.wait = "0s"

    [tools]
    book_flight = { effect = "write", risk = "auto", identity = ["city"], key_argument = "key", undo = "cancel" }
    book_hotel = { effect = "write", risk = "auto", identity = ["city"], key_argument = "key", undo = "cancel" }
    book_suite = { effect = "write", risk = "review", identity = ["city"], key_argument = "key", undo = "cancel" }
    book_car = { effect = "write", risk = "auto", identity = ["city"], key_argument = "key", undo = "cancel" }
    cancel = { effect = "write", risk = "auto", identity = ["booking"], key_argument = "key" }
"#;

/// What the doomed process prints once it may be killed.
const DOOMED: &str = "[agency] the reply is on its way";

#[derive(Serialize, Deserialize)]
struct Trip {
    city: String,
    /// A `hotel`, or a `suite`.
    room: String,
}

async fn book_trip(run: Run, trip: Trip) -> Result<(), Failure> {
    for kind in ["flight", &trip.room, "car"] {
        let call = ToolCall::new(format!("book_{kind}"), json!({ "city": trip.city }));
        let output = run.call(call).await.outcome?;
        println!("[trip] {kind}: {}", output.value());
    }
    Ok(())
}

/// What a user does. Each trip is asked for just once.
async fn ask_for(trips: &NamedWorkflow<Trip, ()>, city: &str, room: &str) -> Result<(), Failure> {
    let (id, city, room) = (city.to_lowercase(), city.to_owned(), room.to_owned());
    tell(trips.run(id, Trip { city, room }).await?);
    Ok(())
}

fn tell(outcome: Outcome<(), RunReport>) {
    if let Err(failure) = outcome.result {
        println!("[trip] stopped: {}", failure.code());
    }
    println!("{}", outcome.report);
}

fn trips(harness: &Harness) -> NamedWorkflow<Trip, ()> {
    harness.workflow(OnFailure::Resume).named("trip", book_trip)
}

/// Has a worker up until it has had a go at one run. A service would keep it for good.
async fn work(harness: &Harness) -> anyhow::Result<()> {
    let (outcomes, mut next) = mpsc::unbounded_channel();
    let worker =
        trips(harness).start_worker_with(move |_, outcome| drop(outcomes.send(outcome)))?;
    let outcome = timeout(Duration::from_secs(60), next.recv()).await?;
    tell(outcome.context("the worker has gone")?);
    worker.stop().await;
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    if let [_, folder, city, room] = &env::args().collect::<Vec<_>>()[..] {
        let harness = harness(folder.as_ref(), true).await?;
        return Ok(ask_for(&trips(&harness), city, room).await?);
    }
    let folder = tempfile::tempdir()?;
    let harness = harness(folder.path(), false).await?;

    println!("== A crash");
    let ended = in_another_process(folder.path(), "Lisbon", "hotel")?;
    println!("The process was killed before it heard from the hotel ({ended}).");
    println!("\n== A worker notices, and goes on");
    work(&harness).await?;

    println!("\n== The evening: a suite needs approval");
    let ended = in_another_process(folder.path(), "Kyoto", "suite")?;
    println!("The process has ended ({ended}), and nothing runs overnight.");
    println!("\n== The morning: a manager approves, and a worker goes on");
    for request in harness.approvals().pending().await? {
        println!("[manager] approves {}", request.tool);
        harness.approvals().approve(&request, "manager").await?;
    }
    work(&harness).await?;

    println!("\n== A failure, and the rollback");
    let all_or_nothing = harness.workflow(OnFailure::Compensate);
    ask_for(
        &all_or_nothing.named("package", book_trip),
        "Venice",
        "hotel",
    )
    .await?;

    println!("\n== The agency's books");
    for line in fs::read_to_string(folder.path().join("books"))?.lines() {
        println!(
            "{}",
            line.split_once(' ').context("the books are damaged")?.1
        );
    }
    Ok(())
}

/// Asks for a trip in a process that is killed if it comes to book a hotel.
fn in_another_process(folder: &Path, city: &str, room: &str) -> anyhow::Result<ExitStatus> {
    let mut child = Command::new(env::current_exe()?)
        .arg(folder)
        .args([city, room])
        .stdout(Stdio::piped())
        .spawn()?;
    let output = BufReader::new(child.stdout.take().context("the child has no output")?);
    for line in output.lines() {
        match &*line? {
            DOOMED => child.kill()?,
            line => println!("{line}"),
        }
    }
    Ok(child.wait()?)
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
    let booking_tools = ["flight", "hotel", "suite", "car"].map(|kind| {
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
