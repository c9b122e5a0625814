use std::{error::Error, io, time::Duration};

use tower_classify::{BoxError, Class, Code, Failure, Route};

#[test]
fn survives_a_trip_through_box_error() {
    let original = Failure::new(Code::RateLimited, "slow down")
        .with_retry_after(Duration::from_secs(2))
        .with_source(io::Error::other("429"))
        .without_retries();
    let failure = Failure::from(BoxError::from(original.clone()));
    assert_eq!(failure.to_string(), original.to_string());
    assert!(failure.source().unwrap().is::<io::Error>());
    assert!(!failure.allows_retries());
}

#[test]
fn an_unknown_error_is_ambiguous_and_its_text_stays_in_the_source() {
    let failure = Failure::from_error(io::Error::other("password=hunter2"));
    assert_eq!(failure.class(), Class::Ambiguous);
    assert!(!failure.to_string().contains("hunter2"));
    assert_eq!(failure.source().unwrap().to_string(), "password=hunter2");
}

#[test]
fn a_failure_in_doubt_never_advises_a_repeat() {
    for &code in Code::ALL
        .iter()
        .filter(|code| code.class() != Class::Ambiguous)
    {
        let failure = Failure::new(code, "x")
            .with_retry_after(Duration::from_secs(1))
            .after_effect();
        assert_eq!(
            (failure.code(), failure.route()),
            (code, Route::StatusCheck)
        );
        assert!(
            failure
                .to_string()
                .ends_with(Failure::ambiguous("x").advice()),
            "{failure}"
        );
    }
}

#[test]
fn refusals_and_tool_errors_are_neither_retried_nor_outages() {
    for &code in Code::ALL {
        let failure = Failure::new(code, "x");
        let deliberate = code.is_refusal() || code == Code::ToolError;
        assert_eq!(failure.allows_retries(), !deliberate, "{code}");
        assert_eq!(
            failure.is_outage(),
            !deliberate && code.class() != Class::Fatal,
            "{code}"
        );
    }
}

#[test]
fn names_read_back() {
    for &code in Code::ALL {
        assert_eq!(Code::from_name(code.as_str()), Some(code));
        assert_eq!(Class::from_name(code.class().as_str()), Some(code.class()));
    }
    assert_eq!(Code::from_name("timeout"), None);
}

#[test]
fn a_model_reads_the_code_the_cause_the_next_step_and_any_hint() {
    let failure = Failure::new(Code::RateLimited, "too many searches")
        .with_retry_after(Duration::from_millis(1500))
        .with_hint("Try the archive.");
    assert_eq!(
        failure.to_string(),
        "RATE_LIMITED: too many searches. Nothing was changed. Send the same call again later. \
         Wait at least 2 s. Try the archive.",
    );
}

#[test]
fn every_code_in_every_class_gives_one_step_that_its_class_allows() {
    for &code in Code::ALL {
        for class in [Class::Retryable, Class::Fatal, Class::Ambiguous] {
            let failure = Failure::new(code, "the cause")
                .with_class(class)
                .with_retry_after(Duration::from_secs(1));
            let text = failure.to_string().to_lowercase();
            let times = |words: &str| text.matches(words).count();

            assert!(text.starts_with(&format!("{code}: the cause. ").to_lowercase()));
            assert!(failure.advice().len() > 20 && text.ends_with('.'), "{text}");
            for words in ["same call again", "wait ", "tell the user", "taken effect"] {
                assert!(times(words) <= 1, "{text}");
            }
            // A model may have no way to ask for one.
            assert_eq!(times("status"), 0, "{text}");
            if class != Class::Retryable {
                assert_eq!(times("send the same call") + times("wait "), 0, "{text}");
            }
            let says_nothing_happened = times("nothing was changed") + times("not sent") > 0;
            match class {
                Class::Ambiguous => assert!(!says_nothing_happened, "{text}"),
                _ => assert_eq!(times("taken effect"), 0, "{text}"),
            }
        }
    }
}

#[test]
fn a_next_step_replaces_the_advice_until_the_class_changes() {
    let failure =
        Failure::fatal("no such shelf").with_next_step("Nothing was moved. Pick another.");
    assert_eq!(
        failure.clone().with_class(Class::Fatal).to_string(),
        "REJECTED: no such shelf. Nothing was moved. Pick another."
    );
    assert!(!failure.after_effect().to_string().contains("Nothing"));
}
