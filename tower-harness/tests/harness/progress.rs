//! A tool that says that it is getting on.

use tokio::time::{Instant, sleep};
use tower_harness::{Code, Harness, Tool, ToolCall};

use crate::shop::SECOND;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Export {
    pauses: Vec<u32>,
}

#[tokio::test(start_paused = true)]
async fn progress_keeps_an_attempt_alive_up_to_the_total() {
    let export = Tool::new("export", "", async |Export { pauses }| {
        assert_eq!(tower_deadline::remaining(), Some(10 * SECOND));
        for pause in pauses {
            sleep(pause * SECOND).await;
            tower_harness::progress();
        }
        Ok(())
    });
    let policy = "tools.export = { effect = 'read', risk = 'auto', max_attempts = 1 }";
    let builder = Harness::builder(policy.parse().unwrap()).tool(export);
    let harness = builder.build().await.unwrap();
    for (pauses, code, took) in [
        (vec![9, 9, 9], None, 27),
        (vec![9, 11], Some(Code::Timeout), 19),
        (vec![9, 9, 9, 9], Some(Code::Timeout), 30),
    ] {
        let start = Instant::now();
        let call = ToolCall::new("export", serde_json::json!({ "pauses": pauses }));
        let outcome = harness.answer(call).await.outcome;
        let found = (outcome.err().map(|it| it.code()), start.elapsed());
        assert_eq!(found, (code, took * SECOND));
    }
}
