//! Telling a user that a layer is in a place where it cannot do its job.

use std::{
    any::type_name,
    io::{Write, stderr},
    sync::{Mutex, PoisonError},
};

/// A `Clone` bound whose compile error says why the layer needs it, and what to do.
///
/// It goes on `Layer`. On `Service` alone, the compiler says only that the stack is no service.
#[diagnostic::on_unimplemented(
    message = "the service `{Self}` must be `Clone` to go inside this layer",
    label = "not `Clone`",
    note = "the layer keeps a clone to send the call later, or to give back the capacity of one that it refuses",
    note = "derive `Clone`, or put tower's `Buffer` around a service that cannot be, such as `RateLimit` or `Balance`"
)]
pub trait CloneService: Clone {}

#[diagnostic::do_not_recommend]
impl<S: Clone> CloneService for S {}

const HTTP: [&str; 3] = ["axum::routing::", "hyper_util::client::", "reqwest::"];
const GRPC: [&str; 2] = ["tonic::service::router::", "tonic::transport::channel::"];

/// Gives `warning` if `S` is an HTTP or gRPC service, whose failures are `Ok` responses.
///
/// No bound can exclude a type, so this goes by its name. It only ever decides a warning.
pub fn warn_over_http<S>(warning: &'static str) {
    if is_one_of::<S>(&HTTP) || is_one_of::<S>(&GRPC) {
        warn_once(warning);
    }
}

/// Gives `warning` if `S` is a gRPC service, whose failures have the HTTP status 200.
pub fn warn_over_grpc<S>(warning: &'static str) {
    if is_one_of::<S>(&GRPC) {
        warn_once(warning);
    }
}

/// Looks through middleware, but not through any that may turn a response into an error.
fn is_one_of<S>(modules: &[&str]) -> bool {
    let passes_responses = |name: &&str| {
        name.starts_with("tower")
            && !name.starts_with("tower::util::")
            && !name.starts_with("tower_classify::")
    };
    let innermost = type_name::<S>()
        .split('<')
        .find(|name| !passes_responses(name));
    innermost.is_some_and(|name| modules.iter().any(|module| name.starts_with(module)))
}

/// Once, because axum applies a layer again for each route and connection.
fn warn_once(warning: &'static str) {
    static GIVEN: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let mut given = GIVEN.lock().unwrap_or_else(PoisonError::into_inner);
    if given.contains(&warning) {
        return;
    }
    given.push(warning);
    drop(given);
    if tracing::event_enabled!(tracing::Level::WARN) {
        tracing::warn!("{warning}");
    } else {
        // Whoever makes this mistake is new, and may have no log yet.
        let _ = writeln!(stderr(), "warning: {warning}");
    }
}
