//! Seeded properties of the policy's parser and of record ids.

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use tower_harness::{Policy, RecordRef};

const LINES: [&str; 10] = [
    "",
    "# é",
    "[tools.find]\neffect = 'read'\nrisk = 'auto'",
    "[run]",
    "timeout = '0s'",
    "timeout = '999999y'",
    "max_attempts = 0",
    "fallback = ['pay']",
    "identity = ['order']",
    "reopened_by = ['pay']",
];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_unsafe_tool_is_refused_at_a_real_line_whatever_follows(
        more in vec(select(&LINES[..]), 0..5),
        newline in select(&["\n", "\r\n"][..]),
    ) {
        let pay = "[tools.pay]\neffect = 'write'\nrisk = 'auto'\nirreversible = true\n";
        let text = (pay.to_owned() + &more.join("\n")).replace('\n', newline);
        let error = text.parse().and_then(|it: Policy| it.check()).unwrap_err();
        prop_assert!(!error.faults().is_empty());
        for fault in error.faults() {
            let line = fault.line.and_then(|line| text.lines().nth(line - 1));
            prop_assert!(line.is_some_and(|it| it.contains(['=', '['])), "{}", error);
        }
    }

    #[test]
    fn a_record_is_named_as_it_was_printed(text in r"[0-9a-f]{48}(\.[0-9a-f]{16})?") {
        let pasted: RecordRef = format!(" {text}\n").parse().unwrap();
        prop_assert_eq!((pasted.id(), &pasted.to_string()), (&text[..48], &text));
    }
}
