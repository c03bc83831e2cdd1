//! Whether a request meets one match.

use std::sync::Arc;

use flaregate_shared::model::path::PathMatch;
use flaregate_shared::model::re2::{self, Regex};
use flaregate_shared::proxy::{Match, Scheme, ValueMatch};
use foldhash::HashMap;
use http::{HeaderName, Method};
use url::form_urlencoded;

use crate::message::{Headers, hop};

/// A request as matches see it.
pub(crate) struct MatchInput<'a> {
    /// In lower case, with neither port nor final dot.
    pub hostname: &'a str,
    pub scheme: Scheme,
    pub port: u16,
    pub method: &'a Method,
    /// Decoded.
    pub path: &'a str,
    pub query: &'a str,
    pub headers: &'a Headers,
}

pub(crate) enum Pattern {
    Exact(Box<str>),
    /// Of whole segments, and without a final slash.
    Prefix(Box<str>),
    Regex(Arc<Regex>),
}

impl Pattern {
    pub(crate) fn matches(&self, text: &str) -> bool {
        match self {
            Self::Exact(wanted) => text == &**wanted,
            Self::Prefix(prefix) => {
                text.strip_prefix(&**prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            }
            Self::Regex(regex) => regex.is_match(text),
        }
    }
}

/// One condition besides the path.
pub(crate) enum Predicate {
    Method(Method),
    Scheme(Scheme),
    Port(u16),
    NotPort(u16),
    Labels(usize),
    Header(HeaderName, Pattern),
    Query(Box<str>, Pattern),
}

impl Predicate {
    pub(crate) fn holds(&self, input: &MatchInput<'_>) -> bool {
        match self {
            Self::Method(method) => input.method == method,
            Self::Scheme(scheme) => input.scheme == *scheme,
            Self::Port(port) => input.port == *port,
            Self::NotPort(port) => input.port != *port,
            Self::Labels(count) => input.hostname.split('.').count() == *count,
            Self::Header(name, pattern) => {
                let mut values = input.headers.all(name);
                match (values.next(), values.next()) {
                    (None, _) => false,
                    (Some(only), None) => pattern.matches(&String::from_utf8_lossy(only)),
                    _ => pattern.matches(&String::from_utf8_lossy(&hop::joined(input.headers, name))),
                }
            }
            Self::Query(name, pattern) => form_urlencoded::parse(input.query.as_bytes())
                .find(|(key, _)| *key == **name)
                .is_some_and(|(_, value)| pattern.matches(&value)),
        }
    }
}

/// The compiled expressions of a table, by their pattern.
pub(crate) type Compiled = HashMap<Box<str>, Arc<Regex>>;

/// Compiles each expression of a table once, however many hostnames its route has, unless the last table had it too.
pub(crate) struct Regexes<'a> {
    earlier: Option<&'a Compiled>,
    pub compiled: Compiled,
    /// The operator keeps a table within the budget, but a stored one may be older than that.
    unspent: usize,
}

impl<'a> Regexes<'a> {
    pub(crate) fn after(earlier: Option<&'a Compiled>) -> Self {
        Self { earlier, compiled: Compiled::default(), unspent: re2::TABLE_BUDGET }
    }

    pub(crate) fn path(&mut self, path: &PathMatch) -> Result<Pattern, String> {
        match path {
            PathMatch::Exact(path) => Ok(Pattern::Exact(path.as_str().into())),
            PathMatch::Prefix(prefix) => Ok(Pattern::Prefix(prefix.trim_end_matches('/').into())),
            PathMatch::Regex(pattern) => self.regex(pattern),
        }
    }

    pub(crate) fn conditions(&mut self, matches: &Match) -> Result<Box<[Predicate]>, String> {
        let mut conditions = Vec::new();
        if let Some(method) = &matches.method {
            conditions.push(Predicate::Method(method.parse().map_err(|_| format!("{method:?} is no method"))?));
        }
        conditions.extend(matches.scheme.map(Predicate::Scheme));
        conditions.extend(matches.port.map(Predicate::Port));
        conditions.extend(matches.except_ports.iter().copied().map(Predicate::NotPort));
        conditions.extend(matches.labels.map(|count| Predicate::Labels(count.into())));
        for (name, value) in &matches.headers {
            let name = name.parse().map_err(|_| format!("{name:?} is no header name"))?;
            conditions.push(Predicate::Header(name, self.value(value)?));
        }
        for (name, value) in &matches.query {
            conditions.push(Predicate::Query(name.as_str().into(), self.value(value)?));
        }
        Ok(conditions.into())
    }

    fn value(&mut self, value: &ValueMatch) -> Result<Pattern, String> {
        match value {
            ValueMatch::Exact(text) => Ok(Pattern::Exact(text.as_str().into())),
            ValueMatch::Regex(pattern) => self.regex(pattern),
        }
    }

    fn regex(&mut self, pattern: &str) -> Result<Pattern, String> {
        if let Some(known) = self.compiled.get(pattern) {
            return Ok(Pattern::Regex(known.clone()));
        }
        let unspent = self.unspent.checked_sub(re2::cost_in_proxy(pattern)).ok_or_else(|| {
            format!(
                "the pattern {pattern:?} takes the table over its {} MiB for regular expressions",
                re2::TABLE_BUDGET >> 20
            )
        })?;
        let regex = match self.earlier.and_then(|earlier| earlier.get(pattern)) {
            Some(known) => known.clone(),
            None => {
                re2::compile(pattern).map_err(|why| format!("the pattern {pattern:?} does not compile: {why}"))?.into()
            }
        };
        self.unspent = unspent;
        self.compiled.insert(pattern.into(), regex.clone());
        Ok(Pattern::Regex(regex))
    }
}
