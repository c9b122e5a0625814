//! These need the certificates that `scripts/postgres` makes.

use std::{path::PathBuf, process::Command};

use tokio::{io::AsyncWriteExt, net::TcpListener};
use tower_state_store::PostgresStore;

use super::Schema;
use crate::records::put;

async fn server_file(schema: &Schema, name: &str) -> String {
    let row = schema.client.query_one("SHOW data_directory", &[]).await;
    let directory = PathBuf::from(row.unwrap().get::<_, &str>(0));
    directory.join(name).display().to_string()
}

fn openssl(directory: &tempfile::TempDir, name: &str, signer: &[&str]) -> [String; 2] {
    let [certificate, key] =
        ["crt", "key"].map(|end| format!("{}/{name}.{end}", directory.path().display()));
    let output = Command::new("openssl")
        .args(["req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj"])
        .args([
            &format!("/CN={name}"),
            "-out",
            &certificate,
            "-keyout",
            &key,
        ])
        .args(signer)
        .output();
    assert!(output.unwrap().status.success());
    [certificate, key]
}

/// What the server says of the connection: whether it is encrypted, and who the client is.
async fn connect(host: &str, parameters: &str) -> Result<(bool, Option<String>), String> {
    let schema = Schema::new().await;
    let url = format!("{}&{parameters}", schema.url());
    let url = url.replace("@127.0.0.1", &format!("@{host}"));
    let store = PostgresStore::connect(&url).await;
    let store = store.map_err(|error| error.to_string())?;
    put(&store, 1, "").await.unwrap();
    let query = "SELECT ssl, client_dn FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
        WHERE application_name = $1";
    let row = schema
        .client
        .query_one(query, &[&schema.name])
        .await
        .unwrap();
    Ok((row.get(0), row.get(1)))
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_sslmode_checks_what_it_does_in_libpq() {
    let (schema, directory) = (Schema::new().await, tempfile::tempdir().unwrap());
    let ours = server_file(&schema, "../ca.crt").await;
    let itself = server_file(&schema, "server.crt").await;
    let [other, _] = openssl(&directory, "other", &[]);
    let with = |mode, roots: &str| format!("sslmode={mode}&sslrootcert={roots}");
    // The certificate names `localhost`, and not its address.
    let (name, address) = ("localhost", "127.0.0.1");
    let (stranger, misnamed) = (Err("UnknownIssuer"), Err("not valid for name"));
    let cases = [
        (address, String::new(), Ok(true)),
        (address, "sslmode=disable".into(), Ok(false)),
        (address, "sslmode=require".into(), Ok(true)),
        (address, with("require", &other), stranger),
        (address, with("verify-ca", &ours), Ok(true)),
        (address, with("verify-ca", &other), stranger),
        (name, with("verify-full", &ours), Ok(true)),
        (name, with("verify-full", &itself), Ok(true)),
        (address, with("verify-full", &ours), misnamed),
        (address, with("verify-full", &itself), misnamed),
        (name, with("verify-full", &other), stranger),
        (name, "sslmode=verify-full".into(), stranger),
        (name, "sslrootcert=system".into(), stranger),
        ("db.invalid", "hostaddr=127.0.0.1".into(), stranger),
        (
            "db.invalid",
            format!("hostaddr=127.0.0.1&sslrootcert={ours}"),
            misnamed,
        ),
    ];
    for (host, parameters, expected) in cases {
        match (connect(host, &parameters).await, expected) {
            (Ok((is_encrypted, _)), Ok(expected)) if is_encrypted == expected => {}
            (Err(error), Err(expected)) if error.contains(expected) => {}
            (found, _) => panic!("{host} with {parameters}: {found:?}, not {expected:?}"),
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_client_shows_its_certificate() {
    let (schema, directory) = (Schema::new().await, tempfile::tempdir().unwrap());
    let authority = server_file(&schema, "../ca.crt").await;
    let secret = server_file(&schema, "../ca.key").await;
    let [certificate, key] = openssl(&directory, "agent", &["-CA", &authority, "-CAkey", &secret]);
    let seen = connect("127.0.0.1", &format!("sslcert={certificate}&sslkey={key}")).await;
    assert_eq!(seen, Ok((true, Some("/CN=agent".into()))));
}

/// A server of one test's own, which may change its settings.
struct OwnServer(tempfile::TempDir, u16);

impl OwnServer {
    fn new() -> Self {
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        Self(
            tempfile::tempdir().unwrap(),
            free.local_addr().unwrap().port(),
        )
    }

    fn script(&self, command: &str) -> String {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/postgres"));
        script.args([command, "--port", &self.1.to_string(), "--dir"]);
        let output = script.arg(self.0.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn shell(&self, commands: &str) {
        let mut shell = Command::new("sh");
        let output = shell.args(["-ec", commands]).current_dir(&self.0).output();
        assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        self.script("stop");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_version_1_certificate_serves_where_its_signer_and_name_are_not_asked_for() {
    let server = OwnServer::new();
    let url = server.script("start");
    // As in PostgreSQL's manual. OpenSSL 3.2 and later make version 1 only when told to.
    server.shell(
        "openssl req -new -key data/server.key -subj /CN=localhost -out v1.csr
         sign='openssl x509 -req -in v1.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out v1.crt'
         $sign -x509v1 || $sign
         openssl x509 -in v1.crt -text | grep -q 'Version: 1'
         cat v1.crt >data/server.crt",
    );
    let file = |name: &str| server.0.path().join(name).display().to_string();
    let (itself, authority, key) = (file("v1.crt"), file("ca.crt"), file("data/server.key"));
    for version in ["TLSv1.2", "TLSv1.3"] {
        server.shell(&format!(
            "echo \"ssl_max_protocol_version = '{version}'\" >>data/postgresql.conf"
        ));
        server.script("crash");
        server.script("start");
        for (parameters, connects) in [
            ("require".to_owned(), true),
            ("prefer".to_owned(), true),
            (format!("require&sslcert={itself}&sslkey={key}"), true),
            (format!("verify-ca&sslrootcert={itself}"), true),
            (format!("verify-ca&sslrootcert={authority}"), false),
            (format!("verify-full&sslrootcert={itself}"), false),
        ] {
            match PostgresStore::connect(&format!("{url}?sslmode={parameters}")).await {
                Ok(_) if connects => {}
                Err(error) if !connects && error.to_string().contains("version 1") => {}
                found => panic!("{version} with {parameters}: {found:?}"),
            }
        }
    }
}

/// The error from a server on loopback, going by the name `host`, that declines TLS and hangs up.
async fn without_tls(host: &str, parameters: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let url = format!("postgres://app@{host}:{port}/shop?hostaddr=127.0.0.1&{parameters}");
    let decline_tls = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.write_all(b"N").await.unwrap();
        socket.shutdown().await.unwrap();
        socket
    };
    let (result, _socket) = tokio::join!(PostgresStore::connect(&url), decline_tls);
    result.unwrap_err().to_string()
}

#[tokio::test]
async fn require_does_not_fall_back_to_plain_text() {
    let error = without_tls("127.0.0.1", "sslmode=require").await;
    assert!(error.contains("does not support TLS"), "{error}");
}

#[tokio::test]
async fn by_default_only_a_server_on_this_machine_may_go_without_tls() {
    let error = without_tls("db.invalid", "").await;
    assert!(
        error.contains("does not support TLS") && error.contains("sslmode=prefer"),
        "{error}"
    );
    for (host, parameters) in [
        ("db.invalid", "sslmode=prefer"),
        ("localhost", ""),
        ("127.0.0.1", ""),
        ("[::1]", ""),
    ] {
        let error = without_tls(host, parameters).await;
        assert!(!error.contains("TLS"), "{host}: {error}");
    }
}
