use std::{future::pending, time::Duration};

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    time::timeout,
};
use tokio_postgres::config::{Config, Host};
use tower_state_store::{PostgresBuilder, PostgresStore, Store};

use super::{Schema, server_url};
use crate::records::{body, entry, eventually, key, put};

fn impatient() -> PostgresBuilder {
    PostgresStore::builder().timeout(Duration::from_secs(3))
}

/// Forwards to the server. When `silence` fires, the connections of that moment stay open and
/// carry nothing, as when a firewall forgets them. Returns the URL that leads through it.
async fn proxy(url: &str, silence: watch::Sender<()>) -> String {
    let config: Config = server_url().parse().unwrap();
    let Host::Tcp(host) = &config.get_hosts()[0] else {
        panic!("the test server must listen on TCP");
    };
    let server = format!("{host}:{}", config.get_ports()[0]);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = url.replace(&server, &listener.local_addr().unwrap().to_string());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let mut far = TcpStream::connect(&server).await.unwrap();
            let mut silence = silence.subscribe();
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    _ = silence.changed() => pending().await,
                    _ = copy_bidirectional(&mut near, &mut far) => {}
                }
            });
        }
    });
    url
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_silent_connection_fails_all_who_wait_and_is_replaced() {
    let silence = watch::Sender::new(());
    let url = proxy(&Schema::new().await.url(), silence.clone()).await;
    let store = impatient().connect(&url).await.unwrap();
    silence.send_replace(());
    // Several groups: none of them waits out a limit of its own.
    let inserts = (0..1000).map(|id| store.insert(key(id), entry("")));
    for answer in futures_util::future::join_all(inserts).await {
        assert!(answer.unwrap_err().to_string().contains("did not answer"));
    }
    put(&store, 0, "again").await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn closed_connections_are_replaced() {
    let schema = Schema::new().await;
    let store = schema.open().await;
    put(&store, 1, "before").await.unwrap();
    let cut = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
        WHERE application_name = '{schema}'";
    assert!(schema.count(cut).await > 0);
    eventually("they are closed", async || schema.count(cut).await == 0).await;
    assert_eq!(body(&store, 1).await.unwrap(), "before");
    put(&store, 2, "after").await.unwrap();
}

#[tokio::test]
async fn connecting_to_a_server_that_never_speaks_gives_up() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("postgres://app@{}/shop", listener.local_addr().unwrap());
    let builder = impatient().timeout(Duration::from_millis(100));
    let result = timeout(Duration::from_secs(60), builder.connect(&url)).await;
    assert!(
        result
            .unwrap()
            .unwrap_err()
            .to_string()
            .contains("did not answer")
    );
}
