//! A store that fails is named once in a while, makes the gateway unready, and lets no write out.

use std::{
    env, io,
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use super::*;
use crate::folder::Output;

const FAILING: &str = "needs the store";

#[track_caller]
fn assert_is_told_once(watched: &Watched, cause: &str) {
    until(|| !watched.warnings(FAILING).is_empty());
    let warnings = watched.warnings(FAILING);
    assert!(
        warnings.len() == 1 && warnings[0].contains(cause),
        "{warnings:?}"
    );
}

#[test]
fn a_held_lock_is_named_although_each_call_gives_up_first() {
    let site = Site::new("");
    let watched = Watched::start(&mut site.command());
    until(|| watched.is_ready());
    let other = rusqlite::Connection::open(site.0.path().join("harness.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    for order in 0..3 {
        let answer = watched.ask(&call("refund", json!({ "order": order }), 300));
        assert!(answer.contains(r#""isError":true"#), "{answer}");
    }
    until(|| !watched.is_ready());
    assert!(watched.serves_reads());
    assert_is_told_once(&watched, "database is locked");
    assert_eq!(site.effects(), 0);

    drop(other);
    until(|| watched.is_ready());
    assert!(watched.refund(9).contains("refunded"));
}

#[test]
fn a_lock_is_named_although_it_is_released_before_the_store_gives_up() {
    let site = Site::new("");
    let watched = Watched::start(&mut site.command());
    until(|| watched.is_ready());
    let other = rusqlite::Connection::open(site.0.path().join("harness.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    until(|| !watched.is_ready());
    assert!(!watched.is_ready());
    drop(other);
    assert_is_told_once(&watched, "database is locked");
}

#[cfg(unix)]
#[test]
fn a_disk_that_takes_no_more_is_named() {
    let site = Site::new("");
    let gateway = site.command();
    let mut limited = Command::new("sh");
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 400; exec \"$@\"", "sh"])
        .arg(gateway.get_program())
        .args(gateway.get_args())
        .env("TOWER_HARNESS_TOKEN", TOKEN);
    let watched = Watched::start(&mut limited);
    let is_refused = |&order: &u64| watched.refund(order).contains("STORE_UNAVAILABLE");
    (0..200).find(is_refused).unwrap();
    let sent = site.effects();
    assert!((200..220).all(|order| is_refused(&order)));
    assert_eq!(site.effects(), sent);
    assert_is_told_once(&watched, "disk");
    until(|| !watched.is_ready());
    assert!(watched.serves_reads());
}

/// Stands for a database's address. While it is down it hangs up, also on open connections.
struct Line {
    address: String,
    is_up: Arc<AtomicBool>,
}

impl Line {
    fn to(database: Option<String>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let is_up = Arc::new(AtomicBool::new(false));
        let switch = is_up.clone();
        thread::spawn(move || {
            for near in listener.incoming().take(10_000).flatten() {
                if let Some(database) = database.as_ref().filter(|_| switch.load(SeqCst)) {
                    let (far, switch) = (TcpStream::connect(database).unwrap(), switch.clone());
                    thread::spawn(move || join(&near, &far, &switch));
                }
            }
        });
        Self { address, is_up }
    }
}

fn join(near: &TcpStream, far: &TcpStream, is_up: &AtomicBool) {
    thread::scope(|scope| {
        let copies = [(near, far), (far, near)]
            .map(|(mut from, mut to)| scope.spawn(move || io::copy(&mut from, &mut to)));
        while is_up.load(SeqCst) && !copies.iter().any(|it| it.is_finished()) {
            thread::sleep(Duration::from_millis(10));
        }
        for end in [near, far] {
            let _ = end.shutdown(Shutdown::Both);
        }
    });
}

fn site_on(url: &str) -> Site {
    Site::new(&format!("[store]\nurl = '{url}'"))
}

#[test]
fn with_its_database_down_at_the_start_it_serves_reads_and_is_not_ready() {
    let line = Line::to(None);
    let site = site_on(&format!("postgres://app:hunter2@{}/shop", line.address));
    let watched = Watched::start(&mut site.command());
    assert!(watched.serves_reads() && !watched.is_ready());
    assert!((0..20).all(|order| watched.refund(order).contains("STORE_UNAVAILABLE")));
    assert_eq!((site.effects(), watched.gauge("store_up")), (0, 0));
    assert_is_told_once(&watched, "PostgreSQL");
    assert!(!watched.gateway.log().contains("hunter2"));
}

#[test]
#[ignore = "needs TEST_POSTGRES_URL"]
fn it_becomes_whole_each_time_that_postgres_is_back() {
    let url = env::var("TEST_POSTGRES_URL").unwrap();
    let database = url.split(['@', '/']).nth(3).unwrap();
    let line = Line::to(Some(database.into()));
    let site = site_on(&url.replace(database, &line.address));
    let watched = Watched::start(&mut site.command());
    for effects in 0..2 {
        let order = fastrand::u64(..1 << 48);
        line.is_up.store(false, SeqCst);
        until(|| !watched.is_ready());
        assert!(watched.refund(order).contains("STORE_UNAVAILABLE"));
        assert!(watched.serves_reads());
        assert_eq!(site.effects(), effects);

        line.is_up.store(true, SeqCst);
        until(|| watched.is_ready());
        assert!(watched.refund(order).contains("refunded"));
        assert!(watched.refund(order).contains("REPLAYED"));
        assert_eq!(site.effects(), effects + 1);
    }
    assert!(!watched.warnings("PostgreSQL").is_empty());
}

#[test]
#[ignore = "needs TEST_POSTGRES_URL"]
fn a_wrong_password_for_postgres_stops_the_start() {
    let url = env::var("TEST_POSTGRES_URL").unwrap();
    let site = site_on(&url.replacen('@', "wrong@", 1));
    Output::of(&mut site.command()).assert_fails_with("password authentication failed");
}

#[test]
#[ignore = "needs TEST_POSTGRES_URL"]
fn a_postgres_that_can_only_be_read_is_named_at_the_start() {
    let url = env::var("TEST_POSTGRES_URL").unwrap();
    drop(Watched::start(&mut site_on(&url).command()));
    let site = site_on(&format!(
        "{url}?options=-c%20default_transaction_read_only%3Don"
    ));
    let watched = Watched::start(&mut site.command());
    assert_is_told_once(&watched, "read-only");
    assert!(!watched.is_ready());
}

#[test]
#[ignore = "needs TEST_PGBOUNCER_URL"]
fn pgbouncer_is_refused_at_the_start_unless_it_keeps_prepared_statements() {
    let url = env::var("TEST_PGBOUNCER_URL").unwrap();
    // Later starts meet the statements that earlier ones left in the pooler's sessions.
    for _ in 0..3 {
        let site = site_on(&format!("{url}/transaction"));
        Output::of(&mut site.command()).assert_fails_with("does not keep prepared statements");
    }
    let site = site_on(&format!("{url}/session"));
    let watched = Watched::start(&mut site.command());
    assert!(watched.refund(7).contains("refunded") && watched.is_ready());
}

#[test]
fn a_store_that_nobody_can_review_is_named_at_the_start() {
    let site = site_on("memory:");
    let watched = Watched::start(&mut site.command());
    assert_eq!(watched.warnings("nobody can decide").len(), 1);
}

#[cfg(unix)]
#[test]
fn it_is_alive_but_not_ready_while_it_starts_and_stops() {
    let site = Site::new("");
    site.write("slow_start", "");
    site.write("hold", "");
    let addresses = ["--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0"];
    let gateway = Gateway::start(site.command().args(addresses));
    let probes = gateway.address("metrics");
    let get = |path| http(&probes, &format!("GET {path}"), "", "");
    assert!(get("/healthz").starts_with("HTTP/1.1 200"));
    assert!(get("/readyz").contains("not ready: starting"));

    site.remove("slow_start");
    let mcp = gateway.address("MCP");
    until(|| get("/readyz").starts_with("HTTP/1.1 200"));
    let answer = thread::spawn(move || post(&mcp, &refund("broken")));
    until(|| site.effects() == 1);
    gateway.terminate();
    until(|| get("/readyz").contains("not ready: stopping"));
    site.remove("hold");
    assert!(answer.join().unwrap().contains("refunded"));
}
