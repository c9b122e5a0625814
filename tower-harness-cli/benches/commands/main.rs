//! The program's commands must take time in proportion to their input.
//!
//! Each figure is the time for one item, less that of starting the program on a single item.

mod inputs;

use std::{
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use benches::Comparison;
use tempfile::TempDir;

const GROWTH: u32 = 100;

/// Fills a folder with this many items.
type Input = fn(&Path, u32);

fn main() {
    compare("check --tools tools.json", "tool", 50, inputs::tools);
    compare(
        "replay --tools tools.json runs.jsonl",
        "run",
        50,
        inputs::runs,
    );
    compare("ledger list", "record", 200, inputs::doubts);
    compare("approvals list", "request", 200, inputs::requests);
}

fn compare(command: &str, item: &str, small: u32, input: Input) {
    let name = command.split(" --").next().unwrap();
    let work = format!("command `{name}`, each of {} {item}s", small * GROWTH);
    if !Comparison::is_selected(&work) {
        return;
    }
    let prepare = |items| {
        let folder = TempDir::new().unwrap();
        input(folder.path(), items);
        folder
    };
    let single = prepare(1);
    let per_item = |items: u32, runs: u32| {
        let (folder, single) = (prepare(items), &single);
        move |repeats: u64| {
            let total = |folder| (0..runs).map(|_| time(command, folder)).sum::<Duration>();
            let added = |_| total(&folder).saturating_sub(total(single)) / (runs * (items - 1));
            (0..repeats).map(added).sum()
        }
    };
    Comparison::new(work, per_item(small * GROWTH, 1))
        .against(format!("each of {small}"), 0.5, per_item(small, 10))
        // One item's time says nothing of how long a round has taken.
        .round_time(Duration::ZERO)
        .run();
}

fn time(command: &str, folder: &TempDir) -> Duration {
    let mut program = Command::new(env!("CARGO_BIN_EXE_tower-harness"));
    program.args(command.split(' ')).current_dir(folder);
    let began = Instant::now();
    let output = program.stdin(Stdio::null()).output().unwrap();
    let elapsed = began.elapsed();
    assert!(
        output.status.success() && !output.stdout.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    elapsed
}
