use tower_state_store::{StoreError, open};

use crate::{
    records::{body, put},
    sqlite::File,
};

#[tokio::test]
async fn each_memory_url_is_a_store_of_its_own() {
    put(&open("memory:").await.unwrap(), 1, "").await.unwrap();
    assert_eq!(body(&open("memory:").await.unwrap(), 1).await, None);
}

#[tokio::test]
async fn both_spellings_of_a_sqlite_url_name_the_file() {
    let file = File::new();
    put(&file.open().await, 1, "found").await.unwrap();
    for scheme in ["sqlite:", "sqlite://"] {
        let store = open(&format!("{scheme}{}", file.path.display()))
            .await
            .unwrap();
        assert_eq!(body(&store, 1).await.unwrap(), "found");
    }
}

#[tokio::test]
async fn a_bad_url_is_explained_without_its_password() {
    let cases = [
        ("", "`sqlite:PATH`"),
        ("state.db", "`sqlite:PATH`"),
        ("sqlite:", "path"),
        ("sqlite::memory:", "`memory:`"),
        ("sqlite:state.db?mode=rwc", "no parameters"),
        ("postgress://app:hunter2@127.0.0.1/shop", "`postgres://"),
        ("postgres:app:hunter2@127.0.0.1/shop", "`postgres://`"),
        ("postgres://app:a@hunter2@127.0.0.1/shop", "%40"),
        ("postgres://app:hunter2@127.0.0.1:port/shop", "`port`"),
        ("postgres://app:hunter2@/shop", "no host"),
        ("postgres://app:a@127.0.0.1?hunter2=@127.0.0.1/shop", "%40"),
        (
            "postgres://app:hunter2@127.0.0.1/shop?target_session_attrs=standby",
            "=primary",
        ),
        (
            "postgres://app:hunter2@127.0.0.1/shop?colour=red",
            "`colour`",
        ),
        (
            "postgres://app:hunter2@127.0.0.1/shop?sslmode=yes",
            "verify-full",
        ),
        (
            "postgres://app:hunter2@127.0.0.1/shop?sslmode=verify-ca",
            "sslrootcert",
        ),
        (
            "postgres://app:hunter2@127.0.0.1/shop?sslcert=a.crt",
            "sslkey",
        ),
        (
            "postgres://app:hunter2@127.0.0.1/shop?sslrootcert=no%20such",
            "no such for TLS",
        ),
    ];
    for (url, advice) in cases {
        let error = open(url).await.unwrap_err();
        assert!(matches!(error, StoreError::Config(_)), "{url}: {error}");
        assert!(error.to_string().contains(advice), "{url}: {error}");
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{url}");
    }
}

#[tokio::test]
async fn no_password_is_quoted_whatever_it_holds() {
    let pieces = [
        "hunter2", "@", "?", "&", "=", "/", ":", "#", "%", "%ff", "é",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let password = String::from_iter((0..5).filter_map(|_| random.choice(pieces)));
        // The mode is refused before anything is connected to.
        let url = format!("postgres://app:{password}@127.0.0.1/shop?sslmode=yes");
        let error = open(&url).await.unwrap_err();
        assert!(matches!(error, StoreError::Config(_)), "{url}: {error}");
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{url}");
    }
}
