//! Runs the program in a folder of its own.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const POLICY: &str = r#"[tools.find]
effect = "read"
risk = "auto"

[tools.refund]
effect = "write"
risk = "review"
identity = ["order"]
free_text = ["reason"]
"#;

pub(crate) fn parameters() -> Value {
    json!({
        "type": "object",
        "properties": {"order": {"type": "integer"}, "cents": {"type": "integer"}, "reason": {}},
        "required": ["order"],
    })
}

pub(crate) struct Folder(TempDir);

pub(crate) struct Output {
    pub(crate) passed: bool,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Folder {
    /// With `policy.toml` and `tools.json`, for a read and a write.
    pub(crate) fn shop() -> Self {
        let tool = |name| json!({"type": "function", "function": {"name": name, "parameters": parameters()}});
        let tools = format!("{:#}", json!([tool("find"), tool("refund")]));
        Self(TempDir::new().unwrap())
            .with("policy.toml", POLICY)
            .with("tools.json", tools)
    }

    pub(crate) fn with(self, file: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.path().join(file), contents).unwrap();
        self
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn run(&self, arguments: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tower-harness"));
        Output::of(
            command
                .args(arguments.split_whitespace())
                .current_dir(self.path()),
        )
    }
}

impl Output {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            passed: output.status.success(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub(crate) fn success(self) -> String {
        assert!(self.passed, "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub(crate) fn assert_fails_with(&self, cause: &str) {
        assert!(
            !self.passed && self.stderr.contains(cause),
            "{cause:?} is not in {:?}",
            self.stderr
        );
    }
}
