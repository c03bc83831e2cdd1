//! The first of a host's entries that a request meets, found without reading them all.

use std::sync::Arc;

use flaregate_shared::proxy::{self as wire, ListenerPort};
use foldhash::HashMap;

use super::conditions::{MatchInput, Pattern, Predicate, Regexes};
use crate::metrics::Series;

/// Up to here, reading the entries in turn is as quick as an index, and takes no memory.
const LONGEST_SCAN: usize = 8;

pub(crate) struct Host {
    pub isolated: bool,
    pub series: Arc<Series>,
    entries: Box<[Entry]>,
    index: Option<Box<PathIndex>>,
}

pub(crate) struct Entry {
    path: Pattern,
    conditions: Box<[Predicate]>,
    /// None if the entry only keeps requests from broader ones.
    pub rule: Option<usize>,
    pub listener: ListenerPort,
    pub access_required: bool,
}

/// Positions of entries, in ascending order.
#[derive(Default)]
struct PathIndex {
    /// Exact paths and prefixes alike.
    by_literal: HashMap<Box<str>, Vec<usize>>,
    longest_literal: usize,
    regexes: Vec<usize>,
}

impl Host {
    pub(crate) fn compile(
        host: &wire::Host,
        rules: &[wire::Rule],
        series: Arc<Series>,
        regexes: &mut Regexes<'_>,
        faults: &mut Vec<String>,
    ) -> Self {
        let compile = |entry: &wire::Entry| {
            let (entry_or_denial, fault) = Entry::compile(entry, regexes);
            let name = rules.get(entry.rule).map_or("an unknown rule", |rule| &rule.name);
            faults.extend(fault.map(|fault| format!("{name}: {fault}")));
            entry_or_denial
        };
        let entries: Box<[Entry]> = host.entries.iter().filter_map(compile).collect();
        let index = (entries.len() > LONGEST_SCAN).then(|| Box::new(PathIndex::of(&entries)));
        Self { isolated: host.isolated, series, entries, index }
    }

    pub(crate) fn find(&self, input: &MatchInput<'_>) -> Option<&Entry> {
        let Some(index) = &self.index else { return self.entries.iter().find(|entry| entry.takes(input)) };
        let path = input.path;
        let slashes = path.bytes().take(index.longest_literal + 1).enumerate().filter(|(_, byte)| *byte == b'/');
        let literals = slashes.filter_map(|(slash, _)| path.get(..slash)).chain([path]);
        let mut first = usize::MAX;
        for candidates in literals.filter_map(|literal| index.by_literal.get(literal)).chain([&index.regexes]) {
            let mut earlier = candidates.iter().copied().take_while(|&position| position < first);
            let taker = earlier.find(|&position| self.entries.get(position).is_some_and(|entry| entry.takes(input)));
            first = taker.unwrap_or(first);
        }
        self.entries.get(first)
    }
}

impl Entry {
    /// A match that does not compile is left out, unless it requires Access: then it is widened into a denial.
    fn compile(entry: &wire::Entry, regexes: &mut Regexes<'_>) -> (Option<Self>, Option<String>) {
        let wire::Entry { ref matches, rule, listener, access_required } = *entry;
        let (path, conditions) = (regexes.path(&matches.path), regexes.conditions(matches));
        let fault = path.as_ref().err().or(conditions.as_ref().err()).cloned();
        let compiled = Self {
            path: path.unwrap_or(Pattern::Prefix(Box::default())),
            conditions: conditions.unwrap_or_default(),
            rule: fault.is_none().then_some(rule),
            listener,
            access_required,
        };
        ((fault.is_none() || access_required).then_some(compiled), fault)
    }

    fn takes(&self, input: &MatchInput<'_>) -> bool {
        self.path.matches(input.path) && self.conditions.iter().all(|condition| condition.holds(input))
    }

    /// How much of the decoded path a prefix replacement replaces.
    pub(crate) fn prefix_length(&self) -> usize {
        match &self.path {
            Pattern::Exact(literal) | Pattern::Prefix(literal) => literal.len(),
            Pattern::Regex(_) => 0,
        }
    }
}

impl PathIndex {
    fn of(entries: &[Entry]) -> Self {
        let mut index = Self::default();
        for (position, entry) in entries.iter().enumerate() {
            match &entry.path {
                Pattern::Exact(literal) | Pattern::Prefix(literal) => {
                    index.longest_literal = index.longest_literal.max(literal.len());
                    index.by_literal.entry(literal.clone()).or_default().push(position);
                }
                Pattern::Regex(_) => index.regexes.push(position),
            }
        }
        index
    }
}
