//! DNS names in the one form in which they are compared: ASCII, lower case, no final dot.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

pub(crate) const LONGEST_HOSTNAME: usize = 253;
const LONGEST_LABEL: usize = 63;

/// A DNS name, whose first label may be the wildcard `*`.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Hostname(Arc<str>);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidHostname {
    #[error("it has an empty label")]
    EmptyLabel,
    #[error("it is longer than {LONGEST_HOSTNAME} characters")]
    TooLong,
    #[error("a label is longer than {LONGEST_LABEL} characters")]
    LabelTooLong,
    #[error("it contains {0:?}")]
    Character(char),
    #[error("a label starts or ends with a hyphen")]
    Hyphen,
    #[error("\"*\" may only be the whole first label")]
    Wildcard,
    #[error("it ends in a number, like an IP address")]
    Numeric,
    #[error("it is no valid international name")]
    Unicode,
}

impl FromStr for Hostname {
    type Err = InvalidHostname;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ascii = idna::domain_to_ascii_cow(text.trim().as_bytes(), idna::AsciiDenyList::EMPTY)
            .map_err(|_| InvalidHostname::Unicode)?;
        let name = ascii.strip_suffix('.').unwrap_or(&ascii);
        if name.len() > LONGEST_HOSTNAME {
            return Err(InvalidHostname::TooLong);
        }
        name.strip_prefix("*.").unwrap_or(name).split('.').try_for_each(check_label)?;
        if name.rsplit('.').next().is_some_and(|last| last.bytes().all(|byte| byte.is_ascii_digit())) {
            return Err(InvalidHostname::Numeric);
        }
        Ok(Self(name.into()))
    }
}

fn check_label(label: &str) -> Result<(), InvalidHostname> {
    match label.chars().find(|c| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '_')) {
        Some('*') => Err(InvalidHostname::Wildcard),
        Some(other) => Err(InvalidHostname::Character(other)),
        None if label.is_empty() => Err(InvalidHostname::EmptyLabel),
        None if label.len() > LONGEST_LABEL => Err(InvalidHostname::LabelTooLong),
        None if label.starts_with('-') || label.ends_with('-') => Err(InvalidHostname::Hyphen),
        None => Ok(()),
    }
}

impl Hostname {
    /// The wildcard that covers every name, which stands for the lack of a hostname. It is never parsed or published.
    pub fn any() -> Self {
        Self("*".into())
    }

    pub fn is_any(&self) -> bool {
        &*self.0 == "*"
    }

    /// Parses a name that must not be a wildcard.
    pub fn exact(text: &str) -> Result<Self, InvalidHostname> {
        let name: Self = text.parse()?;
        if name.is_wildcard() { Err(InvalidHostname::Character('*')) } else { Ok(name) }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn is_wildcard(&self) -> bool {
        self.0.starts_with('*')
    }

    /// Whether every name that `other` matches is matched by this one. A wildcard spans one label or more.
    pub fn covers(&self, other: &Self) -> bool {
        self.0.strip_prefix('*').map_or(self == other, |suffix| other.0.ends_with(suffix))
    }

    /// The narrower of two names, if they have any in common.
    pub(crate) fn intersect<'a>(&'a self, other: &'a Self) -> Option<&'a Self> {
        if self.covers(other) { Some(other) } else { other.covers(self).then_some(self) }
    }

    /// The wildcards that cover this name, narrowest first, itself excepted.
    pub fn wildcards(&self) -> impl Iterator<Item = Self> {
        let name = self.0.strip_prefix("*.").unwrap_or(&self.0);
        name.match_indices('.').filter_map(|(dot, _)| name.get(dot..)).map(|suffix| Self(format!("*{suffix}").into()))
    }

    /// How many labels lie below `zone`, if the name is in it. The apex has depth 0.
    pub fn depth_in(&self, zone: &Self) -> Option<usize> {
        let below = self.0.strip_suffix(zone.as_str())?;
        (below.is_empty() || below.ends_with('.')).then(|| below.matches('.').count())
    }

    /// A wildcard counts as one.
    pub fn labels(&self) -> usize {
        self.0.split('.').count()
    }

    /// Of two names that match one request, the one with the greater specificity takes it.
    pub fn specificity(&self) -> usize {
        self.0.trim_start_matches('*').len()
    }
}

impl fmt::Display for Hostname {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{host, seeded};

    #[test]
    fn spelling_does_not_matter() {
        assert_eq!(host("App.Example.COM.\n").as_str(), "app.example.com");
        assert_eq!(host("*.Bücher.example").as_str(), "*.xn--bcher-kva.example");
    }

    #[test]
    fn what_is_no_name_says_why() {
        for (text, error) in [
            ("", InvalidHostname::EmptyLabel),
            ("a..b", InvalidHostname::EmptyLabel),
            ("https://a.b", InvalidHostname::Character(':')),
            ("a.*.b", InvalidHostname::Wildcard),
            ("*", InvalidHostname::Wildcard),
            ("-a.b", InvalidHostname::Hyphen),
            ("192.0.2.1", InvalidHostname::Numeric),
            (&format!("{}.b", "a".repeat(64)), InvalidHostname::LabelTooLong),
        ] {
            assert_eq!(text.parse::<Hostname>(), Err(error), "{text}");
        }
    }

    #[test]
    fn zones_match_whole_labels() {
        let zone = host("example.com");
        let depth = |name| host(name).depth_in(&zone);
        assert_eq!(
            ["example.com", "*.example.com", "a.b.example.com", "badexample.com"].map(depth),
            [Some(0), Some(1), Some(2), None]
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn parsing_is_idempotent(text in "[a-cA-C0-9.*_ü -]{0,12}|\\PC{0,8}") {
            if let Ok(name) = text.parse::<Hostname>() {
                prop_assert_eq!(name.as_str().parse(), Ok(name));
            }
        }

        #[test]
        fn a_name_is_covered_by_itself_and_its_wildcards_alone(a in "(\\*\\.)?([ab]\\.){0,2}c", b in "(\\*\\.)?([ab]\\.){0,2}c") {
            let (a, b) = (host(&a), host(&b));
            prop_assert_eq!(a.covers(&b), a == b || b.wildcards().any(|wildcard| wildcard == a));
            prop_assert_eq!(a.intersect(&b), b.intersect(&a));
            prop_assert!(!a.covers(&b) || a == b || a.specificity() < b.specificity());
        }
    }
}
