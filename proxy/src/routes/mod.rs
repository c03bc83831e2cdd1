//! A table compiled for lookup. Whatever does not compile fails alone.

mod conditions;
mod host;
mod rule;
#[cfg(test)]
pub(crate) mod tests;

use flaregate_shared::proxy::Table;
use foldhash::{HashMap, HashSet};

pub(crate) use conditions::MatchInput;
pub(crate) use host::{Entry, Host};
pub(crate) use rule::{Retry, Rule};

use crate::metrics::Metrics;
use crate::upstream::{Upstream, compile_upstreams};

/// A status stays readable, and small, however broken the table is.
const MOST_FAULTS: usize = 100;

pub(crate) struct Routes {
    exact: HashMap<Box<str>, Host>,
    /// By what follows `*.`.
    wildcards: HashMap<Box<str>, Host>,
    nameless: Option<Host>,
    access_hosts: HashSet<String>,
    regexes: conditions::Compiled,
    pub rules: Vec<Rule>,
    pub upstreams: Vec<Upstream>,
}

impl Routes {
    /// Also gives what cannot be used, and why.
    pub(crate) fn compile(table: Table, earlier: Option<&Self>, metrics: &Metrics) -> (Self, Vec<String>) {
        metrics.prune();
        let mut faults = Vec::new();
        let mut routes = Self {
            exact: HashMap::default(),
            wildcards: HashMap::default(),
            nameless: None,
            regexes: HashMap::default(),
            upstreams: compile_upstreams(&table, &mut faults),
            rules: table.rules.iter().map(|rule| Rule::compile(rule, &mut faults)).collect(),
            access_hosts: table.access_hosts.into_iter().collect(),
        };
        let mut regexes = conditions::Regexes::after(earlier.map(|earlier| &earlier.regexes));
        for host in table.hosts {
            let series = metrics.series(host.hostname.as_deref().unwrap_or("*"));
            let compiled = Host::compile(&host, &table.rules, series, &mut regexes, &mut faults);
            match host.hostname.as_deref().map(|name| (name, name.strip_prefix("*."))) {
                Some((_, Some(suffix))) => routes.wildcards.insert(suffix.into(), compiled),
                Some((name, None)) => routes.exact.insert(name.into(), compiled),
                None => routes.nameless.replace(compiled),
            };
        }
        routes.regexes = regexes.compiled;
        faults.dedup();
        faults.truncate(MOST_FAULTS);
        (routes, faults)
    }

    /// The entry that takes a request, and the host that has it.
    pub(crate) fn find(&self, input: &MatchInput<'_>) -> Option<(&Host, &Entry)> {
        let name = input.hostname;
        let suffixes = name.match_indices('.').filter(|(dot, _)| *dot > 0).filter_map(|(dot, _)| name.get(dot + 1..));
        let wildcards = suffixes.filter_map(|suffix| self.wildcards.get(suffix));
        for host in self.exact.get(name).into_iter().chain(wildcards).chain(&self.nameless) {
            match host.find(input) {
                Some(entry) => return Some((host, entry)),
                None if host.isolated => return None,
                None => {}
            }
        }
        None
    }

    /// Whether cloudflared is known to check the JWT of requests for `hostname`.
    pub(crate) fn is_access_host(&self, hostname: &str) -> bool {
        self.access_hosts.contains(hostname)
    }
}
