//! A plan as `flaregate-operator plan` shows it. It holds no secret.

use serde::Serialize;
use serde_json::Value;

use crate::base::Failure;

/// What a pass over one object would do at Cloudflare.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    pub changes: Vec<Change>,
    /// What the operator would report, and leave undone.
    pub problems: Vec<String>,
    /// Why there is no plan for the object, or only a part of one.
    pub error: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    /// What would be written if the object were not paused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub action: Action,
    /// `tunnel`, `configuration`, `record`, `application`, `policy`, `token`, `tag` or `route`.
    pub kind: &'static str,
    /// An application's domain, or else the name.
    pub name: String,
    pub id: Option<String>,
    /// Both in the form in which they are compared.
    pub before: Option<Value>,
    pub after: Option<Value>,
    /// Access-required routes that rely on the object answer 503 while this is done.
    pub needs_withdrawal: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    /// A token gets a longer life, and keeps its secret.
    Renew,
    /// A token gets a new secret.
    Rotate,
    Delete,
}

impl Summary {
    pub fn new(changes: impl IntoIterator<Item = Change>, problems: impl IntoIterator<Item = String>) -> Self {
        Self { changes: changes.into_iter().collect(), problems: problems.into_iter().collect(), ..Self::default() }
    }

    /// The summary of a paused object, from the one that it would have otherwise.
    pub fn paused(otherwise: Result<Self, Failure>) -> Self {
        let otherwise = otherwise.unwrap_or_else(Self::from);
        Self { paused: true, held: otherwise.changes, changes: Vec::new(), ..otherwise }
    }
}

impl From<Failure> for Summary {
    fn from(failure: Failure) -> Self {
        Self { error: Some(failure.message), ..Self::default() }
    }
}

impl Change {
    pub fn new(action: Action, kind: &'static str, name: &str, id: Option<&str>) -> Self {
        let (name, id) = (name.to_owned(), id.map(str::to_owned));
        Self { action, kind, name, id, before: None, after: None, needs_withdrawal: false }
    }

    pub fn between(self, before: Option<Value>, after: Option<Value>) -> Self {
        Self { before, after, ..self }
    }
}
