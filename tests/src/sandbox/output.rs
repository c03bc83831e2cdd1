//! Running a command-line tool, and what it said.

use std::fmt;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::OrPanic;

/// The result of a command such as `kubectl apply`.
#[derive(Clone, Debug)]
#[must_use = "call `ok()` or `refused()`, or a failure goes unnoticed"]
pub struct Output {
    pub success: bool,
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// The API server's warnings as kubectl printed them, without the `Warning: ` prefix.
    pub warnings: Vec<String>,
    command: String,
}

impl Output {
    /// Runs `command` to its end, with `input` on its standard input.
    pub async fn of(command: std::process::Command, input: &str) -> Result<Self> {
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let mut command = Command::from(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().with_context(|| format!("running {line}"))?;
        let mut stdin = child.stdin.take().context("no standard input")?;
        // A command that fails early closes its input, and its own message is the one that matters.
        let (_, output) =
            tokio::join!(async move { stdin.write_all(input.as_bytes()).await }, child.wait_with_output());
        let output = output?;
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        Ok(Self {
            success: output.status.success(),
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            warnings: stderr.lines().filter_map(|line| line.strip_prefix("Warning: ")).map(str::to_owned).collect(),
            stderr,
            command: line,
        })
    }

    /// Asserts that the command succeeded.
    #[track_caller]
    pub fn ok(&self) -> &Self {
        assert!(self.success, "expected success from {self}");
        self
    }

    /// Asserts that the command failed, and returns its standard error.
    #[track_caller]
    pub fn refused(&self) -> &str {
        assert!(!self.success, "expected a failure from {self}");
        &self.stderr
    }

    /// Asserts that the command failed and said each of `parts`.
    #[track_caller]
    pub fn refused_with(&self, parts: &[&str]) {
        for part in parts {
            assert!(self.refused().contains(part), "expected {part:?} from {self}");
        }
        self.refused();
    }

    /// Asserts that the command succeeded, with one warning that holds all of `parts`.
    #[track_caller]
    pub fn warned_with(&self, parts: &[&str]) {
        let found = self.ok().warnings.iter().any(|warning| parts.iter().all(|part| warning.contains(part)));
        assert!(found, "expected a warning with {parts:?} from {self}");
    }

    /// The YAML or JSON documents that a successful command printed.
    #[track_caller]
    pub fn documents(&self) -> Vec<Value> {
        let documents: Vec<Value> = serde_saphyr::from_multiple(&self.ok().stdout).or_panic();
        documents.into_iter().filter(|document| !document.is_null()).collect()
    }

    /// The standard output, or the failure as an error.
    pub fn into_result(self) -> Result<String> {
        ensure!(self.success, "{self}");
        Ok(self.stdout)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}`:\n{}{}", self.command, self.stdout, self.stderr)
    }
}
