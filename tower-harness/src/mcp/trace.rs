//! Joins a call to its caller's trace, and the server's work to the call.
//!
//! Both go through OpenTelemetry's global propagator. Until a program sets one they do nothing, and
//! a `traceparent` in `_meta` passes through as it came.

use futures_util::{FutureExt, future::BoxFuture};
use http::{HeaderMap, request::Parts};
use opentelemetry::{
    Context,
    context::FutureExt as _,
    global::get_text_map_propagator,
    propagation::{Extractor, Injector},
    trace::TraceContextExt,
};
use rmcp::model::RequestMetaObject;

use super::upstream::Origin;

/// Makes the caller's span the parent of those of `work`. `_meta` comes before the headers, which
/// may speak of a connection that carries many calls.
pub(super) fn under_caller<T>(
    origin: &Origin,
    work: impl Future<Output = T> + Send + 'static,
) -> BoxFuture<'static, T> {
    let parent = extract(&Meta(&origin.meta))
        .or_else(|| extract(&Headers(&origin.extensions.get::<Parts>()?.headers)));
    match parent {
        Some(parent) => work.with_context(parent).boxed(),
        None => work.boxed(),
    }
}

/// Names the current span as the parent of a request to a server.
pub(super) fn pass_on(meta: &mut RequestMetaObject) {
    get_text_map_propagator(|propagator| propagator.inject(&mut Meta(&mut *meta)));
}

fn extract(carrier: &dyn Extractor) -> Option<Context> {
    let context = get_text_map_propagator(|it| it.extract_with_context(&Context::new(), carrier));
    let is_valid = context.span().span_context().is_valid();
    is_valid.then_some(context)
}

struct Meta<T>(T);

impl Extractor for Meta<&RequestMetaObject> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }
}

impl Injector for Meta<&mut RequestMetaObject> {
    fn set(&mut self, key: &str, value: String) {
        if !value.is_empty() {
            self.0.insert(key.to_owned(), value.into());
        }
    }
}

struct Headers<'a>(&'a HeaderMap);

impl Extractor for Headers<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(|name| name.as_str()).collect()
    }
}
