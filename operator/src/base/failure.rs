//! Why a step of a pass did not succeed, in words for the object's owner.

use std::time::Duration;

use flaregate_shared::Finding;
use flaregate_shared::finding::summarize;

/// The message goes into the status, so it must not change from one attempt to the next.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub message: String,
    /// The reason for the condition, where it is not that condition's usual one.
    pub reason: Option<&'static str>,
    /// When to try again, where that is known and the usual back-off would be wrong.
    pub retry_after: Option<Duration>,
    /// Nothing is broken: something that is under way has to finish first.
    pub is_wait: bool,
    /// A call got no verdict, so the same attempt may work later.
    pub is_transient: bool,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), reason: None, retry_after: None, is_wait: false, is_transient: false }
    }

    pub fn waiting(message: impl Into<String>, poll: Duration) -> Self {
        Self { retry_after: Some(poll), is_wait: true, ..Self::new(message) }
    }

    pub fn with_reason(self, reason: &'static str) -> Self {
        Self { reason: Some(reason), ..self }
    }

    /// Puts what was being done in front of the message.
    pub fn during(self, step: impl std::fmt::Display) -> Self {
        Self { message: format!("{step}: {}", self.message), ..self }
    }
}

impl From<Finding> for Failure {
    fn from(finding: Finding) -> Self {
        Self::new(finding.to_string())
    }
}

impl From<Vec<Finding>> for Failure {
    fn from(findings: Vec<Finding>) -> Self {
        Self::new(summarize(&findings))
    }
}
