//! Routes whose effects are all in one PostgreSQL transaction.

mod serve;

use std::{fmt, sync::Arc};

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body::Body;
use parking_lot::Mutex;
use tower_classify::{BoxError, Failure, http::Buffered};
use tower_state_store::{SwapStatement, Version};

use super::capture::keep;
use crate::ledger::Delegation;

/// Completes a request's record inside the handler's own transaction, so that the effect and the
/// record are committed together or not at all.
///
/// It is in the extensions of each request under
/// [`in_transaction`](super::ServerIdempotentLayer::in_transaction), and is an axum extractor. A
/// request with no key has one too, which records nothing.
#[derive(Clone)]
pub struct Completion(Option<Arc<Open>>);

struct Open {
    claim: Delegation,
    swap: Arc<dyn SwapStatement>,
    progress: Mutex<Progress>,
}

#[derive(Clone, Copy)]
enum Progress {
    Untouched,
    /// The statement was begun, and is not known to have run.
    Tried,
    /// The statement ran. If the transaction has committed, the record has this version.
    Ran(Version, StatusCode),
}

impl Completion {
    pub(super) const UNKEYED: Self = Self(None);

    /// Records `response` with any driver, and gives it back. Commit straight afterwards.
    ///
    /// `execute` is given an SQL statement and its one parameter, of type `text`, and must run them
    /// in the transaction. With tokio-postgres, that is
    /// `async |sql, value| transaction.execute(sql, &[&value]).await`.
    ///
    /// The statement fails if a repeat has taken the key over, or if the transaction is in another
    /// database than the ledger. PostgreSQL then lets the transaction commit nothing.
    pub async fn record<B, T, E>(
        &self,
        response: Response<B>,
        execute: impl AsyncFnOnce(&str, &str) -> Result<T, E>,
    ) -> Result<Response<Buffered<B>>, Failure>
    where
        B: Body<Data = Bytes> + Unpin,
        E: Into<BoxError>,
    {
        let response = response.map(Buffered::new);
        let Some(open) = &self.0 else {
            // PostgreSQL answers the commit of a failed transaction with no error, but not this.
            let executed = execute("SELECT $1::text", "").await.map(drop);
            let failed = Failure::retryable("the transaction has failed");
            executed.map_err(|error| failed.with_source(error.into()))?;
            return Ok(response);
        };
        *open.progress.lock() = Progress::Tried;
        let (response, result) = keep(response, open.claim.ledger.result_limit()).await;
        let (parameter, version) = open.claim.success(&*open.swap, result);
        let executed = execute(open.swap.sql(), &parameter).await;
        match executed.map(drop).map_err(Into::into) {
            Ok(()) => {
                *open.progress.lock() = Progress::Ran(version, response.status());
                Ok(response)
            }
            Err(error) => Err(open.explain().await.with_source(error)),
        }
    }

    /// [Records](Self::record) `response` in an sqlx transaction, commits that, and gives the
    /// response back.
    ///
    /// If the commit's answer is lost, return the failure. The layer finds out what happened, and
    /// gives the client the recorded response if there is one.
    #[cfg(feature = "sqlx")]
    pub async fn commit<B: Body<Data = Bytes> + Unpin>(
        &self,
        mut transaction: sqlx::PgTransaction<'_>,
        response: Response<B>,
    ) -> Result<Response<Buffered<B>>, Failure> {
        let execute = async |sql: &str, value: &str| {
            let statement = sqlx::query(sqlx::AssertSqlSafe(sql)).bind(value);
            statement.execute(&mut *transaction).await
        };
        let response = self.record(response, execute).await?;
        let committed = transaction.commit().await;
        committed.map_err(|error| Failure::ambiguous("the commit failed").with_source(error))?;
        Ok(response)
    }
}

impl Open {
    /// Why the statement failed.
    async fn explain(&self) -> Failure {
        const NOT_HERE: &str = "the record could not be completed: the transaction must be in the \
             database of the ledger's store, have had no error, and be allowed to update its table";
        match self.claim.look().await {
            Ok(version) if version != Some(self.claim.version) => {
                tracing::debug!(record = %self.claim.key, "the transaction is fenced out");
                Failure::ambiguous("the key has been completed, or taken over by a repeat")
            }
            _ => {
                tracing::warn!(record = %self.claim.key, "{NOT_HERE}");
                Failure::retryable(NOT_HERE)
            }
        }
    }
}

#[cfg(feature = "axum")]
impl<S: Sync> axum::extract::FromRequestParts<S> for Completion {
    type Rejection = (StatusCode, axum::Extension<super::NotRun>, &'static str);

    async fn from_request_parts(
        head: &mut http::request::Parts,
        _: &S,
    ) -> Result<Self, Self::Rejection> {
        head.extensions.get().cloned().ok_or((
            StatusCode::INTERNAL_SERVER_ERROR,
            axum::Extension(super::NotRun),
            "a `Completion` needs `IdempotentLayer::http(..).in_transaction()` on its route",
        ))
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let record = self.0.as_ref().map(|open| open.claim.key);
        f.debug_tuple("Completion").field(&record).finish()
    }
}
