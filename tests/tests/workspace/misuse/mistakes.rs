// Not a module: `compile_errors.rs` gives it to the compiler. The first error in each function must
// have all the words of the comment above it.

use std::time::Duration;

use workspace_tests::mistakes::*;

struct Plain;

fn limited() -> impl Service<u32, Response = u32, Error = Failure, Future: Send> + Send {
    service_fn(async |n| Ok(n))
}

async fn take(_: Plain) -> Result<u32, Failure> {
    Ok(1)
}

async fn give(_: u32) -> Result<Plain, Failure> {
    Ok(Plain)
}

//~ RateLimit Clone
async fn retry_over_a_rate_limit() {
    let stack = ServiceBuilder::new().layer(RetryLayer::new()).rate_limit(1, Duration::MAX);
    stack.service_fn(give).oneshot(1).await;
}

//~ Clone Buffer
async fn retry_over_a_service() {
    ServiceBuilder::new().layer(RetryLayer::new()).service(limited()).oneshot(1).await;
}

//~ Plain Clone http
fn retry_of_a_request_in_a_box() {
    let stack = ServiceBuilder::new().layer(RetryLayer::new()).service_fn(take);
    BoxService::<Plain, u32, Failure>::new(stack);
}

//~ Plain Clone
async fn retry_of_a_request() {
    let stack = ServiceBuilder::new().layer(RetryLayer::new()).service_fn(take);
    stack.oneshot(Plain).await;
}

//~ Plain Clone
async fn retry_of_a_request_in_the_usual_stack() {
    let stack = ServiceBuilder::new().layer(DeadlineLayer::inherited()).layer(RetryLayer::new());
    stack.layer(BreakerLayer::new()).service_fn(take).ready().await.unwrap().call(Plain).await;
}

//~ Clone Buffer
async fn circuits_over_a_service() {
    let breaker = BreakerLayer::new().per_key(|n: &u32| *n);
    ServiceBuilder::new().layer(breaker).service(limited()).oneshot(1).await;
}

//~ Clone Buffer
async fn ledger_over_a_service(ledger: Ledger) {
    let layer = IdempotentLayer::new(ledger, |_: &u32| Intent::new("a"));
    ServiceBuilder::new().layer(layer).service(limited()).oneshot(1).await;
}

//~ Plain Serialize
async fn ledger_of_a_response(ledger: Ledger) {
    let layer = IdempotentLayer::new(ledger, |_: &u32| Intent::new("a"));
    ServiceBuilder::new().layer(layer).service_fn(give).oneshot(1).await;
}

//~ Plain Serialize
async fn step_of_a_request(sagas: Sagas) {
    let layer = StepLayer::new(&sagas, "a", |_: &Plain, intent| intent);
    ServiceBuilder::new().layer(layer).service_fn(take).oneshot(Plain).await;
}

//~ Plain Serialize
async fn step_of_a_response(sagas: Sagas) {
    let layer = StepLayer::new(&sagas, "a", |_: &u32, intent| intent);
    ServiceBuilder::new().layer(layer).service_fn(give).oneshot(1).await;
}

//~ Clone Buffer
async fn gate_over_a_service(approvals: Approvals) {
    let layer = ApprovalLayer::new(approvals, |_: &u32| Action::new("a", Risk::Review));
    ServiceBuilder::new().layer(layer).service(limited()).oneshot(1).await;
}

//~ Plain Clone
fn cache_of_a_response() -> Cache<Plain> {
    Cache::new(Duration::MAX)
}

//~ Plain Clone
fn fallback_of_a_request() -> DegradeLayer<Plain, u32> {
    DegradeLayer::reads().fallback("a", service_fn(take))
}

//~ Plain Serialize
async fn schema_of_a_request(schema: Schema) {
    let layer = ArgumentsLayer::serialized(schema);
    ServiceBuilder::new().layer(layer).service_fn(take).oneshot(Plain).await;
}

//~ Plain Serialize
async fn schema_of_a_response(schema: Schema) {
    let layer = ResultLayer::serialized(schema);
    ServiceExt::oneshot(ServiceBuilder::new().layer(layer).service_fn(give), 1).await;
}

//~ Plain Serialize
async fn guard_of_a_response() {
    let layer = LoopGuardLayer::new(LoopGuard::new(), |n: &u32| Call::new("a", n));
    ServiceExt::oneshot(ServiceBuilder::new().layer(layer).service_fn(give), 1).await;
}

//~ Clone Buffer
async fn guard_over_a_service() {
    let layer = LoopGuardLayer::new(LoopGuard::new(), |n: &u32| Call::new("a", n));
    ServiceBuilder::new().layer(layer).service(limited()).oneshot(1).await;
}
