//! Seeded properties of `${VAR}` and of `mcpServers` files.

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde_json::json;
use tower_harness::{
    mcp::{Gateway, parse_servers},
    policy::ServerPolicy,
};

/// The refusal of a program in a folder that does not exist, which shows its expanded name.
#[tokio::main(flavor = "current_thread")]
async fn refusal(name: &str) -> String {
    let mut policy = tower_harness::Policy::new();
    let server = ServerPolicy::command(format!("/no-such-folder/<{name}>"), [""; 0]);
    policy.servers.insert("shop".into(), server);
    Gateway::start(policy).await.unwrap_err().to_string()
}

#[test]
fn a_variable_inside_a_default_is_refused() {
    for name in ["PATH", "NOT_SET_ANYWHERE"] {
        let error = refusal(&format!("${{{name}:-${{HOME}}}}"));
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
        let error = refusal(&format!("${{NOT_SET_ANYWHERE:-{default}}}{}", text.replace("${", "$${")));
        prop_assert!(error.contains(&format!("<{default}{text}>")), "{}", error);
    }

    #[test]
    fn a_servers_file_is_read_as_written_or_refused_if_cut(
        name in any::<String>(),
        args in vec("[^$]{0,8}", 0..4),
        cut in any::<prop::sample::Index>(),
    ) {
        let text = json!({"mcpServers": {&name: {"command": "shop", "args": args}}}).to_string();
        prop_assert_eq!(&parse_servers(&text).unwrap()[&name].args, &args);
        let end = text.floor_char_boundary(cut.index(text.len()));
        prop_assert!(parse_servers(&text[..end]).is_err());
    }
}
