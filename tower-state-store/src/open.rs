use std::sync::Arc;

use crate::{MemoryStore, Store, StoreError};

/// Opens the store that a URL names.
///
/// | URL | Store | Feature |
/// |---|---|---|
/// | `memory:` | [`MemoryStore`] | |
/// | `sqlite:PATH` or `sqlite://PATH` | `SqliteStore` | `sqlite` |
/// | `postgres://…` or `postgresql://…` | `PostgresStore` | `postgres` |
pub async fn open(url: &str) -> Result<Arc<dyn Store>, StoreError> {
    let refuse = |message: &str| Err(StoreError::Config(message.into()));
    match url.split_once(':') {
        Some(("memory", "" | "//")) => Ok(Arc::new(MemoryStore::new())),
        Some(("sqlite", path)) if path.contains('?') => {
            refuse("a `sqlite:` URL takes no parameters: give only the file's path")
        }
        #[cfg(feature = "sqlite")]
        Some(("sqlite", path)) => {
            let path = path.strip_prefix("//").unwrap_or(path);
            Ok(Arc::new(crate::SqliteStore::open(path).await?))
        }
        #[cfg(not(feature = "sqlite"))]
        Some(("sqlite", _)) => refuse("this URL needs the `sqlite` feature of tower-state-store"),
        #[cfg(feature = "postgres")]
        Some(("postgres" | "postgresql", _)) => {
            Ok(Arc::new(crate::PostgresStore::connect(url).await?))
        }
        #[cfg(not(feature = "postgres"))]
        Some(("postgres" | "postgresql", _)) => {
            refuse("this URL needs the `postgres` feature of tower-state-store")
        }
        // The URL is not repeated: a mistyped one may hold a password anywhere.
        _ => refuse("a store's URL is `memory:`, `sqlite:PATH` or `postgres://USER@HOST/DATABASE`"),
    }
}

/// Like [`open`], but a PostgreSQL that cannot be reached gives a store that fails until it can be.
pub async fn open_now_or_later(url: &str) -> Result<Arc<dyn Store>, StoreError> {
    #[cfg(feature = "postgres")]
    if let Some(("postgres" | "postgresql", _)) = url.split_once(':') {
        return crate::postgres::connect_now_or_later(url).await;
    }
    open(url).await
}
