//! One thing wrong with an object, whether a rule, a policy or the schema found it, and how it is worded.

use std::fmt;

use flaregate_shared::{DecodeError, Finding, Severity, WantedGrant};
use serde::{Serialize, Serializer};

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Fault {
    pub severity: Severity,
    /// The id of a built-in rule, `policy/NAME`, `schema` or `syntax`.
    pub rule: String,
    /// Empty if the fault is in the object as a whole.
    pub field: String,
    pub problem: String,
    /// Empty if the problem says it all.
    pub fix: String,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_manifest")]
    pub grant: Option<Box<WantedGrant>>,
    /// See [`Finding::is_dependent`].
    #[serde(skip)]
    pub is_dependent: bool,
    /// See [`Finding::is_hostname_mismatch`].
    #[serde(skip)]
    pub is_hostname_mismatch: bool,
}

fn as_manifest<S: Serializer>(grant: &Option<Box<WantedGrant>>, serializer: S) -> Result<S::Ok, S::Error> {
    grant.as_ref().map(|grant| grant.yaml()).serialize(serializer)
}

impl Fault {
    /// A refusal.
    pub(crate) fn schema(field: &str, problem: String, fix: impl Into<String>) -> Self {
        Self { rule: "schema".to_owned(), field: field.to_owned(), problem, fix: fix.into(), ..Self::default() }
    }

    pub(crate) fn refuses(&self) -> bool {
        self.severity == Severity::Refuse
    }

    /// With the grant in flow style, as the API server drops a warning that has a line break.
    pub(crate) fn one_line(&self) -> String {
        match &self.grant {
            Some(grant) => format!("{self}: {}", grant.flow_yaml()),
            None => self.to_string(),
        }
    }
}

/// One line, without the grant.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rule, field, problem, fix, .. } = self;
        let colon = if field.is_empty() { "" } else { ": " };
        let then = if fix.is_empty() { "" } else { ". Fix: " };
        f.write_str(&format!("{field}{colon}{problem}{then}{fix} [{rule}]").replace(char::is_control, " "))
    }
}

impl From<Finding> for Fault {
    fn from(finding: Finding) -> Self {
        let Finding { rule, severity, field, problem, fix, grant, is_dependent, is_hostname_mismatch, .. } = finding;
        Self { rule: rule.id().to_owned(), severity, field, problem, fix, grant, is_dependent, is_hostname_mismatch }
    }
}

impl From<DecodeError> for Fault {
    fn from(DecodeError { field, problem }: DecodeError) -> Self {
        Self::schema(&field, problem, "")
    }
}
