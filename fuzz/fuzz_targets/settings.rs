//! What operators write: policies, `${VAR}`, store URLs, ids and page tokens.
//!
//! Every server and URL here is one that must be refused, so nothing is started or connected to.

#![no_main]

use std::{fmt::Debug, fmt::Display, str::FromStr};

use fuzz::{block_on, spell, splice};
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use tower_harness::{Policy, RecordRef, mcp::StarterPolicy, policy::ServerPolicy};
use tower_state_store::StoreError;

const WORDS: &str = "é|\u{feff}|\r\n|${|$${|:-|PATH|%40|0000000000000000|18446744073709551615|\"999999y\"|\"0s\"|\"all\"|\nrisk = |\ntimeout = |\nmax_attempts = |\nfallback = |\nreopened_by = |[\"pay\"]";
const POLICY: &str = "[run]\nmax_steps = 5\n[tools.find]\neffect = \"read\"\nrisk = \"auto\"\n\
    [tools.pay]\neffect = \"write\"\nrisk = \"review\"\nirreversible = true\nidentity = [\"id\"]\n";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = check(Unstructured::new(bytes));
});

fn check(mut input: Unstructured<'_>) -> Result<()> {
    match input.int_in_range(0..=3)? {
        0 => policy(&splice(&mut input, POLICY, WORDS)?),
        1 => block_on(variables(&spell(input.take_rest(), WORDS))),
        2 => block_on(password(&spell(input.take_rest(), WORDS))),
        _ => {
            let text = spell(input.take_rest(), WORDS);
            round_trip::<tower_approval::RequestId>(&text);
            round_trip::<tower_approval::PageToken>(&text);
            round_trip::<tower_idempotent::PageToken>(&text);
            round_trip::<tower_classify::Fingerprint>(&text);
            round_trip::<RecordRef>(&text);
        }
    }
    Ok(())
}

fn policy(text: &str) {
    let Err(error) = text.parse().and_then(|it: Policy| it.check()) else {
        return;
    };
    assert!(!error.faults().is_empty());
    for line in error.faults().iter().filter_map(|fault| fault.line) {
        assert!((1..=text.split('\n').count()).contains(&line), "{error}");
    }
}

async fn variables(text: &str) {
    let refusal = async |text: &str| {
        let server = ServerPolicy::url(format!("no scheme hunter2 {text}"));
        let found = StarterPolicy::discover([("a".into(), server)].into(), ".".as_ref());
        found.await.unwrap_err().to_string()
    };
    assert!(!refusal(text).await.contains("scheme hunter2"));
    assert_eq!(refusal(&text.replace("${", "$${")).await, refusal("").await);
}

async fn password(text: &str) {
    let url = format!("postgres://app:{text}hunter2@127.0.0.1/shop?sslmode=no-such-mode");
    let error = tower_state_store::open(&url).await.unwrap_err();
    assert!(matches!(error, StoreError::Config(_)), "{error}");
    assert!(!format!("{error} {error:?}").contains("hunter2"));
}

fn round_trip<T: FromStr + Display + PartialEq + Debug>(text: &str) {
    if let Ok(read) = text.parse::<T>() {
        assert_eq!(read.to_string().parse().ok(), Some(read));
    }
}
