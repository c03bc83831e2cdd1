//! What one route contributes to a tunnel, and which of two entries takes a request.

use std::cmp::{Ordering, Reverse};

use super::{Backend, Binding, rule_backend};
use crate::model::path::PathMatch;
use crate::model::route::Route;
use crate::{Hostname, Key};

/// A denial must cover all that an invalid path was meant to, and outrank every prefix.
static EVERY_PATH: PathMatch = PathMatch::Regex(String::new());

#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub route: &'a Route,
    pub hostname: Hostname,
    pub path: &'a PathMatch,
    /// The positions of the rule in the route, and of the match in the rule.
    pub position: (usize, usize),
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Forward(Backend),
    /// The rule has no backend that works: 500.
    NoBackend,
    /// The route cannot be served, but its requests must not fall to a broader rule: 503.
    Unavailable,
}

impl<'a> Binding<'a> {
    /// The route's entries in the table of `tunnel`.
    pub fn entries(&self, tunnel: &Key) -> Vec<Entry<'a>> {
        let route = self.route;
        let hostnames = self.hostnames_on(tunnel);
        let supported = route.unsupported.is_empty();
        // A match that we cannot express is left out and never widened, unless it is widened into a denial.
        if hostnames.is_empty() || (!supported && route.access_required.is_none()) {
            return Vec::new();
        }
        let servable = supported && self.origin_faults(self.snapshot.tunnel(tunnel).map(|found| &**found)).is_empty();
        let mut entries = Vec::new();
        for (rule_index, rule) in route.rules.iter().enumerate() {
            let action = if servable {
                rule_backend(route, (rule_index, rule), self.snapshot).0.map_or(Action::NoBackend, Action::Forward)
            } else {
                Action::Unavailable
            };
            for (match_index, matched) in rule.matches.iter().enumerate() {
                entries.extend(hostnames.iter().map(|&hostname| Entry {
                    route,
                    hostname: hostname.clone(),
                    path: matched.path.as_ref().unwrap_or(&EVERY_PATH),
                    position: (rule_index, match_index),
                    action: action.clone(),
                }));
            }
        }
        entries
    }
}

impl Entry<'_> {
    /// Orders by hostname and path alone. Less means tried first.
    pub fn by_match(&self, other: &Self) -> Ordering {
        let rank = |entry: &Self| (Reverse(entry.hostname.specificity()), entry.hostname.clone(), entry.path.rank());
        rank(self).cmp(&rank(other))
    }

    /// Breaks a tie: the older route, then `namespace/name` in alphabetical order, then the order within the route.
    pub fn by_seniority(&self, other: &Self) -> Ordering {
        fn full_name(route: &Route) -> impl Iterator<Item = u8> {
            route.key.namespace.bytes().chain(*b"/").chain(route.key.name.bytes())
        }
        // A route that is not stored yet is the youngest.
        let created =
            |entry: &Self| entry.route.metadata.creation_timestamp.as_ref().map_or(jiff::Timestamp::MAX, |time| time.0);
        created(self)
            .cmp(&created(other))
            .then_with(|| full_name(self.route).cmp(full_name(other.route)))
            .then(self.position.cmp(&other.position))
    }

    pub fn field(&self) -> String {
        format!("spec.rules[{}].matches[{}]", self.position.0, self.position.1)
    }
}
