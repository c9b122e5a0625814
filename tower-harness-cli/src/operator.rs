use std::env;

use clap::Args;

/// The person whom a decision is recorded under.
#[derive(Args)]
pub(crate) struct Operator {
    /// The name to record with a decision [default: your login name]
    #[arg(long, value_name = "NAME", value_parser = not_blank)]
    by: Option<String>,
}

impl Operator {
    pub(crate) fn name(self) -> String {
        self.by.unwrap_or_else(login_name)
    }
}

pub(crate) fn login_name() -> String {
    ["SUDO_USER", "USER", "LOGNAME", "USERNAME"]
        .into_iter()
        .find_map(|variable| not_blank(&env::var(variable).ok()?).ok())
        .unwrap_or_else(|| "operator".into())
}

fn not_blank(name: &str) -> Result<String, &'static str> {
    match name.trim() {
        "" => Err("a name cannot be blank"),
        name => Ok(name.into()),
    }
}
