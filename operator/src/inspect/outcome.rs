//! What one look found, in the form that every report shares.

use flaregate_shared::Finding;
use serde::Serialize;

use crate::base::Failure;

const FIX: &str = ". Fix: ";

/// The worse sorts last.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ok,
    /// It could not be looked at.
    Unknown,
    Warning,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outcome {
    pub state: State,
    pub found: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

impl Outcome {
    /// A message that holds one fix is split there. One that holds several stays whole, so that each keeps its fault.
    pub fn new(state: State, message: impl ToString) -> Self {
        let message = message.to_string();
        match message.split_once(FIX).filter(|(_, fix)| !fix.contains(FIX)) {
            Some((found, fix)) => Self { state, found: found.to_owned(), fix: Some(fix.to_owned()) },
            None => Self { state, found: message, fix: None },
        }
    }

    pub fn ok(found: impl ToString) -> Self {
        Self { state: State::Ok, found: found.to_string(), fix: None }
    }

    pub fn unknown(why: impl ToString) -> Self {
        Self::new(State::Unknown, why)
    }

    pub fn warning(message: impl ToString) -> Self {
        Self::new(State::Warning, message)
    }

    pub fn failed(message: impl ToString) -> Self {
        Self::new(State::Failed, message)
    }

    /// With this fix, unless it has one.
    pub fn or_fix(self, fix: impl ToString) -> Self {
        let has_several = self.found.contains(FIX);
        Self { fix: self.fix.or_else(|| (!has_several).then(|| fix.to_string())), ..self }
    }

    /// Puts what it is about in front.
    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        Self { found: format!("{subject}: {}", self.found), ..self }
    }
}

impl From<&Finding> for Outcome {
    fn from(finding: &Finding) -> Self {
        Self::failed(finding)
    }
}

/// A call that got no verdict shows nothing.
impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        Self::new(if failure.is_transient { State::Unknown } else { State::Failed }, failure)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fix_is_split_off_only_where_it_is_the_only_one() {
        let one = Outcome::failed("a is gone. Fix: bring it back").or_fix("unused");
        assert_eq!((&*one.found, one.fix.as_deref()), ("a is gone", Some("bring it back")));
        let two = Outcome::failed("a. Fix: b; c. Fix: d").or_fix("unused");
        assert_eq!((&*two.found, two.fix), ("a. Fix: b; c. Fix: d", None));
        assert_eq!(Outcome::failed("a").or_fix("b").fix.as_deref(), Some("b"));
    }
}
