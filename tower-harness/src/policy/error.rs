use std::{
    error::Error,
    fmt,
    path::{Path, PathBuf},
};

/// Everything that is wrong with a policy. `Display` gives one fault a line.
#[derive(Clone, PartialEq, Eq)]
pub struct PolicyError {
    pub(crate) file: Option<PathBuf>,
    pub(crate) faults: Vec<Fault>,
}

/// One thing that is wrong with a policy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The line, counted from 1, if the policy was read from text.
    pub line: Option<usize>,
    /// The tool that the fault is about.
    pub tool: Option<String>,
    /// The key of that tool's table that the fault is about.
    pub key: Option<String>,
    /// The cause, and how to mend it.
    pub message: String,
}

impl PolicyError {
    /// The file that the policy came from.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The faults. There is at least one.
    pub fn faults(&self) -> &[Fault] {
        &self.faults
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Fault { line, message, .. }) in self.faults.iter().enumerate() {
            if index > 0 {
                writeln!(f)?;
            }
            match (&self.file, line) {
                (Some(file), Some(line)) => write!(f, "{}, line {line}: ", file.display())?,
                (Some(file), None) => write!(f, "{}: ", file.display())?,
                (None, Some(line)) => write!(f, "line {line}: ")?,
                (None, None) => {}
            }
            f.write_str(message)?;
        }
        Ok(())
    }
}

// `main` prints an error with `Debug`, and a person has to read this one.
impl fmt::Debug for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for PolicyError {}
