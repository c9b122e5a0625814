//! Harnesses race through approvals, reopenings and sagas on one store, and are killed at random.
//! This process is their downstream, their reviewer and their operator.

mod books;
mod people;

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::{Instant, sleep},
};
use tower_harness::Harness;
use workspace_tests::stories::{Message, policy};

use self::books::Books;
use super::{
    databases::{Database, Server},
    kills::{kill_at_random, seed, start_workers},
    on_both_databases,
};

on_both_databases!(kills_leave_nothing_twice_lost_or_unapproved);

async fn kills_leave_nothing_twice_lost_or_unapproved(database: Database) {
    campaign(&database.url(), async |_| {}).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nor_do_crashes_of_postgres_and_cut_connections() {
    let server = Server::start().await;
    let books = campaign(&server.url, async |kill| server.disturb(kill).await).await;
    assert!(
        books.lock().failures.contains_key("STORE_UNAVAILABLE"),
        "no outage was felt"
    );
}

async fn campaign(store: &str, before_kill: impl AsyncFn(u64)) -> Arc<Mutex<Books>> {
    let books = Arc::new(Mutex::new(Books::default()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let office = Harness::builder(policy().store(store))
        .build()
        .await
        .unwrap();
    tokio::spawn(listen(listener, books.clone()));
    let people = tokio::spawn(people::work(office.clone(), books.clone()));

    let arguments = ["stories", store, &address];
    let kills = kill_at_random(&arguments, || books.lock().effects(), before_kill).await;
    books.lock().is_closing = true;
    let _workers = start_workers(&arguments);
    let give_up = Instant::now() + Duration::from_secs(120);
    while !books.lock().is_finished() && Instant::now() < give_up {
        sleep(Duration::from_millis(50)).await;
    }
    assert!(
        !people.is_finished(),
        "the reviewer and the operator have left"
    );
    people.abort();

    println!("{kills} kills, {}", books.lock().summary());
    books.lock().audit();
    books
}

async fn listen(listener: TcpListener, books: Arc<Mutex<Books>>) {
    let mut random = Rng::with_seed(seed());
    while let Ok((socket, _)) = listener.accept().await {
        tokio::spawn(serve(socket, books.clone(), random.fork()));
    }
}

async fn serve(socket: TcpStream, books: Arc<Mutex<Books>>, mut random: Rng) {
    let (mut socket, mut line) = (BufReader::new(socket), String::new());
    if socket.read_line(&mut line).await.is_err() || !line.ends_with('\n') {
        return;
    }
    let message = serde_json::from_str(&line).unwrap();
    // A request takes a while on either side of its effect, and goes on if its sender dies.
    let longest = if let Message::Request(..) = message {
        20
    } else {
        0
    };
    sleep(Duration::from_millis(random.u64(0..=longest))).await;
    let answer = books.lock().answer(message, &mut random);
    sleep(Duration::from_millis(random.u64(0..=longest))).await;
    if let Some(answer) = answer {
        let _ = socket.write_all(answer.to_string().as_bytes()).await;
    }
}
