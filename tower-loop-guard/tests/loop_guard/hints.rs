use tower_classify::Code;
use tower_loop_guard::LoopGuard;

use crate::agent::{Agent, Ask, read, write};

async fn hinted(agent: &Agent, asks: impl IntoIterator<Item = Ask>) -> Vec<bool> {
    let mut hinted = Vec::new();
    for ask in asks {
        let result = agent.call(ask).await;
        hinted.push(result.is_err_and(|failure| failure.to_string().contains("different calls")));
    }
    hinted
}

fn no_seat(argument: u32) -> Ask {
    write(argument).fails(Code::ToolError, "no such seat")
}

#[tokio::test]
async fn one_error_from_three_different_calls_gets_a_hint_and_no_refusal() {
    let agent = Agent::fresh();
    let asks = [no_seat(1), read(0), no_seat(2), no_seat(3)];
    assert_eq!(hinted(&agent, asks).await, [false, false, false, true]);
    let failure = agent.call(no_seat(4)).await.unwrap_err();
    assert_eq!(failure.code(), Code::ToolError);
    assert_eq!(failure.message(), "no such seat");
    assert_eq!(agent.reached(), 5);
}

#[tokio::test]
async fn a_success_or_another_error_ends_the_streak() {
    for between in [write(9), write(9).fails(Code::ToolError, "sold out")] {
        let asks = [no_seat(1), no_seat(2), between, no_seat(3)];
        assert_eq!(hinted(&Agent::fresh(), asks).await, [false; 4]);
    }
}

#[tokio::test]
async fn malformed_calls_get_a_hint_and_use_steps() {
    let guard = LoopGuard::new();
    let agent = Agent::new(&guard);
    let invalid = (0..3).map(|n| write(n).fails(Code::InvalidArguments, format!("got {n}")));
    assert_eq!(hinted(&agent, invalid).await, [false, false, true]);
    let unknown = ["a", "b", "c"]
        .map(|name| (write(0).with(|ask| ask.tool = name)).fails(Code::UnknownTool, name));
    assert_eq!(hinted(&agent, unknown).await, [false, false, true]);
    assert_eq!(guard.run("", "run").unwrap().usage().steps, 6);
}
