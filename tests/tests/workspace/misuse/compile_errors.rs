//! Reads the compiler's real messages. One run of `rustc` checks the types of one file against the
//! crates that are built already, and only key words are compared, so no wording is pinned.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

const MISTAKES: &str = "tests/workspace/misuse/mistakes.rs";

/// Other sets of features leave other builds, but any change to the sources renews this one.
fn newest_library(folder: &Path) -> PathBuf {
    let files = fs::read_dir(folder)
        .unwrap()
        .map(|file| file.unwrap().path());
    let builds = files.filter(|path| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("libworkspace_tests-") && name.ends_with(".rlib")
    });
    builds
        .max_by_key(|path| path.metadata().unwrap().modified().unwrap())
        .unwrap()
}

/// The line of each error, and its text: the headline and the notes, without the quoted source.
fn errors() -> Vec<(usize, String)> {
    let program = env::current_exe().unwrap();
    let (built, out) = (program.parent().unwrap(), tempfile::tempdir().unwrap());
    let output = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args([
            MISTAKES,
            "--edition=2024",
            "--crate-type=lib",
            "--emit=metadata",
        ])
        .args(["--error-format=json", "-Awarnings", "--out-dir"])
        .arg(out.path())
        .arg(format!("-Ldependency={}", built.display()))
        .arg(format!(
            "--extern=workspace_tests={}",
            newest_library(built).display()
        ))
        .output()
        .unwrap();
    let error = |line: &str| {
        let error: Value = serde_json::from_str(line).ok()?;
        let spans = error["spans"].as_array()?;
        let span = spans.iter().find(|span| span["is_primary"] == true)?;
        let notes = error["children"]
            .as_array()?
            .iter()
            .map(|note| &note["message"]);
        let text = [&error["message"]]
            .into_iter()
            .chain(notes)
            .filter_map(Value::as_str);
        Some((
            span["line_start"].as_u64()? as usize,
            text.collect::<Vec<_>>().join("\n"),
        ))
    };
    String::from_utf8_lossy(&output.stderr)
        .lines()
        .filter_map(error)
        .collect()
}

#[test]
fn a_missing_clone_or_serialize_is_named() {
    let (source, errors) = (fs::read_to_string(MISTAKES).unwrap(), errors());
    let lines: Vec<_> = source.lines().collect();
    let mut faults = Vec::new();
    for (start, line) in lines.iter().enumerate() {
        let Some(words) = line.strip_prefix("//~ ") else {
            continue;
        };
        let end = (start..).find(|&line| lines[line] == "}").unwrap();
        let first = errors
            .iter()
            .find(|(line, _)| (start..=end).contains(&(line - 1)));
        let text = first.map_or("no error", |(_, text)| text);
        let has = |word| {
            text.split(|c: char| !c.is_alphanumeric())
                .any(|it| it == word)
        };
        if !words.split(' ').all(has) {
            faults.push(format!(
                "{}\nmust name {words}, but gives:\n{text}",
                lines[start + 1]
            ));
        }
    }
    assert!(
        faults.is_empty(),
        "{}\n\nthe first error: {:?}",
        faults.join("\n\n"),
        errors.first()
    );
}
