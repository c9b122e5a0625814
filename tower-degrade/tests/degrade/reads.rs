use std::{error::Error, task::Poll};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use tower::{Layer, ServiceExt};
use tower_classify::{Code, Failure};
use tower_degrade::{Exhausted, Source};

use crate::fake::{ASK, Fake, SECOND, Tiers};

#[tokio::test]
async fn a_live_answer_says_so_and_troubles_no_other_tier() {
    let spare = Fake::answering("spare");
    let tool = Tiers::reads().fallback("spare", spare.clone());
    let served = tool
        .layer(Fake::answering("live"))
        .oneshot(ASK)
        .await
        .unwrap();
    assert_eq!((served.value, served.notice()), ("live", None));
    assert_eq!((served.source, spare.calls()), (Source::Live, 0));
}

#[tokio::test]
async fn only_the_services_own_trouble_falls_back() {
    use Code::*;
    let trouble = [
        Timeout,
        Failed,
        InvalidResult,
        RateLimited,
        CircuitOpen,
        QuotaExhausted,
    ];
    let callers = [
        InvalidArguments,
        NotFound,
        Unauthorized,
        Forbidden,
        ToolError,
    ];
    let gates = [
        ApprovalPending,
        Denied,
        InputRequired,
        InProgress,
        StoreUnavailable,
    ];
    for code in trouble.into_iter().chain(callers).chain(gates) {
        let (live, spare) = (Fake::failing(code), Fake::answering("spare"));
        let tool = Tiers::reads().fallback("spare", spare.clone());
        match tool.layer(live.clone()).oneshot(ASK).await {
            Ok(served) => assert_eq!(served.cause.unwrap().code(), code),
            Err(failure) => assert_eq!(failure.message(), code.as_str().to_lowercase()),
        }
        let expected = (1, trouble.contains(&code).into());
        assert_eq!((live.calls(), spare.calls()), expected, "{code}");
    }
}

#[tokio::test]
async fn tiers_are_tried_in_order_and_the_statement_comes_last() {
    let last = Fake::answering("c");
    let tool = Tiers::reads()
        .statement(|_, tried| {
            if tried.tiers().count() == 4 {
                "all down"
            } else {
                "?"
            }
        })
        .fallback("a", Fake::failing(Code::InvalidArguments))
        .fallback("b", Fake::failing(Code::Timeout))
        .fallback("c", last.clone())
        .layer(Fake::failing(Code::Unavailable));
    assert_eq!(tool.clone().oneshot(ASK).await.unwrap().source.name(), "c");
    last.fail(Code::Unavailable);
    let served = tool.oneshot(ASK).await.unwrap();
    assert_eq!(
        (served.value, served.source),
        ("all down", Source::Statement)
    );
}

#[tokio::test]
async fn a_gate_before_a_fallback_is_not_walked_around() {
    let tool = Tiers::reads()
        .fallback("gated", Fake::failing(Code::ApprovalPending))
        .fallback("open", Fake::answering("open"))
        .layer(Fake::failing(Code::Unavailable));
    assert_eq!(
        tool.oneshot(ASK).await.unwrap_err().code(),
        Code::ApprovalPending
    );
}

#[tokio::test]
async fn the_error_keeps_the_live_failures_hint_and_source() {
    let busy = Failure::retryable("busy")
        .with_retry_after(SECOND)
        .with_source("secret");
    let tool = Tiers::reads()
        .fallback("spare", Fake::failing(Code::NotFound))
        .layer(Fake::answering("").fail_with(busy));
    let failure = tool.oneshot(ASK).await.unwrap_err();
    assert_eq!(
        (failure.code(), failure.retry_after()),
        (Code::Unavailable, Some(SECOND))
    );
    assert!(!failure.to_string().contains("secret"));
    let tried: &Exhausted = failure.source().unwrap().downcast_ref().unwrap();
    assert_eq!(
        tried.source().unwrap().source().unwrap().to_string(),
        "secret"
    );
}

#[tokio::test]
async fn a_broken_live_service_falls_back_and_is_counted() {
    let recorder = DebuggingRecorder::new();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let live = Fake::answering("live").readiness(Poll::Ready(Err("closed")));
    let tool = Tiers::reads()
        .named("search")
        .fallback("spare", Fake::answering("spare"));
    let served = tool.layer(live.clone()).oneshot(ASK).await.unwrap();
    assert_eq!((served.value, live.calls()), ("spare", 0));

    let (key, _, _, count) = recorder.snapshotter().snapshot().into_vec().remove(0);
    assert_eq!(
        (key.key().name(), count),
        ("tool_fallbacks_total", DebugValue::Counter(1))
    );
    assert!(
        key.key()
            .labels()
            .map(|label| label.value())
            .eq(["search", "spare"])
    );
}
