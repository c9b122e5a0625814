use tokio::time::advance;
use tower::{Layer, ServiceExt};
use tower_classify::Code;
use tower_degrade::{Cache, Degrade, Source};

use crate::fake::{ASK, Fake, HOUR, MINUTE, Request, SECOND, cached};

type Tool = Degrade<Fake, Request, &'static str>;

fn set_up(cache: Cache<&'static str>) -> (Fake, Tool) {
    let live = Fake::answering("old");
    (live.clone(), cached(cache).layer(live))
}

async fn ask(tool: &Tool, request: Request) -> Option<&'static str> {
    Some(tool.clone().oneshot(request).await.ok()?.value)
}

#[tokio::test(start_paused = true)]
async fn a_cached_answer_names_its_age_and_cause_until_it_is_too_old() {
    let live = Fake::answering("42");
    let tiers = cached(Cache::new(HOUR)).fallback("archive", Fake::failing(Code::Timeout));
    ask(&tiers.layer(live.clone()), ASK).await;
    let tool = tiers.layer(live.fail(Code::Unavailable));

    advance(40 * MINUTE).await;
    let served = tool.clone().oneshot(ASK).await.unwrap();
    assert_eq!(served.source, Source::Cache { age: 40 * MINUTE });
    assert_eq!(
        served.notice().unwrap(),
        "This is a cached answer, 40m old, because the live call failed (UNAVAILABLE: unavailable)."
    );

    advance(21 * MINUTE).await;
    assert_eq!(
        tool.oneshot(ASK).await.unwrap_err().message(),
        "no tier gave an answer; live: unavailable; cache: the last answer is too old; \
         archive: timeout"
    );
}

#[tokio::test]
async fn an_answer_serves_only_its_own_caller_and_call() {
    let (live, tool) = set_up(Cache::new(HOUR));
    ask(&tool, ("ann", 1)).await;
    live.fail(Code::Unavailable);
    assert_eq!(ask(&tool, ("ann", 1)).await, Some("old"));
    assert_eq!(ask(&tool, ("bob", 1)).await, None);
    assert_eq!(ask(&tool, ("ann", 2)).await, None);
}

#[tokio::test]
async fn a_fallbacks_answer_is_never_cached() {
    let spare = Fake::answering("spare");
    let tiers = cached(Cache::new(HOUR)).fallback("spare", spare.clone());
    let tool = tiers.layer(Fake::failing(Code::Unavailable));
    assert_eq!(ask(&tool, ASK).await, Some("spare"));
    spare.fail(Code::Unavailable);
    assert_eq!(ask(&tool, ASK).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_undoes_no_later_answer_refusal_or_clearing() {
    for (later, expected) in [
        ("answer", Some("new")),
        ("refusal", None),
        ("clearing", None),
    ] {
        let cache = Cache::new(HOUR);
        let (live, tool) = set_up(cache.clone());
        ask(&tool, ASK).await;
        live.take(MINUTE);
        let meanwhile = async {
            advance(SECOND).await;
            match later {
                "answer" => live.answer("new").take(SECOND),
                "refusal" => live.fail(Code::Forbidden).take(SECOND),
                _ => return cache.clear(),
            };
            ask(&tool, ASK).await;
        };
        tokio::join!(biased; ask(&tool, ASK), meanwhile);
        live.fail(Code::Unavailable);
        assert_eq!(ask(&tool, ASK).await, expected, "{later}");
    }
}

#[tokio::test]
async fn the_oldest_answers_make_room_by_weight() {
    let cache = Cache::<&str>::new(HOUR)
        .capacity(9)
        .weigher(|text| text.len());
    let (live, tool) = set_up(cache.only(|text| *text != "wait"));
    for (query, text) in [
        (1, "one"),
        (2, "two"),
        (3, "six"),
        (1, "uno"),
        (4, "ten"),
        (4, "wait"),
    ] {
        live.answer(text);
        ask(&tool, ("ann", query)).await;
    }
    live.fail(Code::Unavailable);
    for (query, text) in [
        (1, Some("uno")),
        (2, None),
        (3, Some("six")),
        (4, Some("ten")),
    ] {
        assert_eq!(ask(&tool, ("ann", query)).await, text);
    }
}

#[tokio::test]
async fn an_answer_too_heavy_to_keep_still_replaces_the_old_one() {
    let (live, tool) = set_up(
        Cache::<&str>::new(HOUR)
            .capacity(5)
            .weigher(|text| text.len()),
    );
    ask(&tool, ASK).await;
    live.answer("far too heavy");
    ask(&tool, ASK).await;
    live.fail(Code::Unavailable);
    assert_eq!(ask(&tool, ASK).await, None);
}
