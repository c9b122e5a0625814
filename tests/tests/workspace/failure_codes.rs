//! The manual says what to do about every code.

use tower_classify::{Code, Failure};

const PAGE: &str = include_str!("../../../docs/failures.md");

/// The text under a heading, on one line and without the marks of a quotation.
fn section(heading: &str) -> String {
    let Some((_, rest)) = PAGE.split_once(&format!("# {heading}\n")) else {
        panic!("docs/failures.md has no heading {heading}");
    };
    let lines = rest.lines().take_while(|line| !line.starts_with('#'));
    let lines: Vec<_> = lines.map(|line| line.trim_start_matches("> ")).collect();
    lines.join(" ")
}

#[test]
fn each_code_has_its_class_and_advice() {
    let of_a_doubt = Failure::ambiguous("").advice();
    assert!(section("What a model is told").contains(of_a_doubt));

    for &code in Code::ALL {
        let entry = section(&format!("`{code}`"));
        let (class, advice) = (code.class(), Failure::new(code, "").advice());
        assert!(entry.contains(&format!("`{class:?}`")), "{code}: {class:?}");
        assert!(
            advice == of_a_doubt || entry.contains(advice),
            "{code}: {advice}"
        );
    }
}

#[test]
fn the_manual_has_no_other_code() {
    assert_eq!(PAGE.matches("\n#### `").count(), Code::ALL.len());
}
