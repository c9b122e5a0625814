//! The `tower-harness` program.

use std::{env, process::ExitCode};

fn main() -> ExitCode {
    tower_harness_cli::main(env::current_exe(), env::args_os()).into()
}
