//! Seeded properties of `${VAR}`.

use proptest::{prelude::*, test_runner::RngSeed};
use tower_harness::{mcp::StarterPolicy, policy::ServerPolicy};

/// What a child process gets for `argument`, or why none was started.
#[tokio::main(flavor = "current_thread")]
async fn received(argument: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let server = ServerPolicy::command("sh", ["-c", r#"printf %s "$0" > seen"#, argument]);
    // The child speaks no MCP, so this fails either way.
    let found = StarterPolicy::discover([("shop".into(), server)].into(), folder.path()).await;
    let error = found.unwrap_err().to_string();
    std::fs::read_to_string(folder.path().join("seen")).map_err(|_| error)
}

#[test]
fn a_variable_inside_a_default_is_refused() {
    for name in ["PATH", "NOT_SET_ANYWHERE"] {
        let error = received(&format!("${{{name}:-${{HOME}}}}")).unwrap_err();
        assert!(error.contains("inside another"), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn escaped_text_and_defaults_come_through_whole(
        text in r"(\$|\$\{|\}|:-|a|é){0,8}",
        default in "[a:é-]{0,4}",
    ) {
        let seen = received(&format!("${{NOT_SET_ANYWHERE:-{default}}}{}", text.replace("${", "$${")));
        prop_assert_eq!(seen, Ok(format!("{default}{text}")));
    }
}
