//! What a rule has to say about an object.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Rule, WantedGrant};

/// Values are cut to this many characters in messages: an annotation may hold 256 KiB.
const LONGEST_QUOTE: usize = 120;

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Refuse,
    Warn,
}

/// One fault. Its texts are single lines without a final full stop.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    /// Such as `spec.zones[1].name` or `metadata.annotations[cfgate.io/ttl]`.
    pub field: String,
    pub problem: String,
    pub fix: String,
    /// The reference that lacks a ReferenceGrant, if that is the fault.
    pub grant: Option<Box<WantedGrant>>,
    /// What tells this fault from others of its rule and field, where `problem` also holds counts or lists that vary.
    pub subject: Option<Box<str>>,
    /// Whether it rests on another stored object, which the same release may be about to change.
    pub is_dependent: bool,
    /// A route misses its listener by hostname, and not by name, port, kind or namespace.
    pub is_hostname_mismatch: bool,
}

impl Finding {
    pub fn new(rule: Rule, field: impl Into<String>, problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            rule,
            severity: rule.severity(),
            field: field.into(),
            problem: problem.into(),
            fix: fix.into(),
            grant: None,
            subject: None,
            is_dependent: false,
            is_hostname_mismatch: false,
        }
    }

    pub fn about(self, subject: &str) -> Self {
        Self { subject: Some(subject.into()), ..self }
    }

    pub(crate) fn dependent(self) -> Self {
        Self { is_dependent: true, ..self }
    }

    pub fn refuses(&self) -> bool {
        self.severity == Severity::Refuse
    }

    pub fn into_warning(self) -> Self {
        Self { severity: Severity::Warn, ..self }
    }
}

/// One line, with a missing grant in YAML flow style.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}. Fix: {}", self.field, self.problem, self.fix)?;
        match &self.grant {
            Some(grant) => write!(f, ": {}", grant.flow_yaml()),
            None => Ok(()),
        }
    }
}

/// Several findings as one line, for a condition or an event.
pub fn summarize<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> String {
    findings.into_iter().map(Finding::to_string).collect::<Vec<_>>().join("; ")
}

/// A user's text for a message: in quotes, on one line, and not too long.
pub fn quoted(text: &str) -> String {
    let shown: String = text.chars().take(LONGEST_QUOTE).collect();
    let cut = if shown.len() < text.len() { "..." } else { "" };
    format!("{shown:?}{cut}")
}

/// Sets a failure aside so that checking can go on and report every fault at once.
pub(crate) trait OrReport<T> {
    fn or_report(self, findings: &mut Vec<Finding>) -> Option<T>;
}

impl<T> OrReport<T> for Result<T, Finding> {
    fn or_report(self, findings: &mut Vec<Finding>) -> Option<T> {
        self.map_err(|finding| findings.push(finding)).ok()
    }
}

impl<T> OrReport<T> for Result<T, Vec<Finding>> {
    fn or_report(self, findings: &mut Vec<Finding>) -> Option<T> {
        self.map_err(|found| findings.extend(found)).ok()
    }
}
