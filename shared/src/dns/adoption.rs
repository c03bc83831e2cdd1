//! Which records without an owner's marker a CloudflareDNS may take over.

use std::collections::BTreeSet;

use crate::api::CloudflareDns;
use crate::finding::quoted;
use crate::model::annotations::{ADOPT_EXISTING, ADOPT_HOSTNAMES};
use crate::{Finding, Hostname, Rule};

#[derive(Clone, Debug, PartialEq)]
pub enum Adoption {
    /// A wildcard stands for the wildcard record alone.
    Named(BTreeSet<Hostname>),
    Any,
}

impl Default for Adoption {
    fn default() -> Self {
        Self::Named(BTreeSet::new())
    }
}

impl Adoption {
    /// A list overrules the broad consent, and an item that is no hostname permits nothing.
    pub fn of(dns: &CloudflareDns) -> Self {
        if ADOPT_HOSTNAMES.get(&dns.metadata).is_none() && ADOPT_EXISTING.opted_in(&dns.metadata) == Ok(true) {
            return Self::Any;
        }
        Self::Named(ADOPT_HOSTNAMES.items(&dns.metadata).filter_map(|item| item.parse().ok()).collect())
    }

    pub fn permits(&self, hostname: &str) -> bool {
        match self {
            Self::Named(names) => hostname.parse().is_ok_and(|name: Hostname| names.contains(&name)),
            Self::Any => true,
        }
    }

    /// The warning about the broad consent, if that is what this is.
    pub fn warning(&self) -> Option<Finding> {
        (*self == Self::Any).then(|| {
            let problem = "while it is set, any route can take over a stranger's record in these zones, which is then \
                           deleted with that route";
            let fix = format!("remove it, and list the names to take over in {}", ADOPT_HOSTNAMES.key);
            Finding::new(Rule::BroadAdoption, ADOPT_EXISTING.field(), problem, fix)
        })
    }

    pub(crate) fn check(dns: &CloudflareDns) -> Vec<Finding> {
        let invalid = ADOPT_HOSTNAMES.items(&dns.metadata).find_map(|item| {
            let problem = format!("{} is no DNS name: {}", quoted(item), item.parse::<Hostname>().err()?);
            let fix = "list hostnames, separated by commas";
            Some(Finding::new(Rule::AnnotationValue, ADOPT_HOSTNAMES.field(), problem, fix))
        });
        let adoption = Self::of(dns);
        let overruled = (adoption != Self::Any && ADOPT_EXISTING.opted_in(&dns.metadata) == Ok(true)).then(|| {
            let problem = format!("it is ignored beside {}", ADOPT_HOSTNAMES.key);
            Finding::new(Rule::NoEffect, ADOPT_EXISTING.field(), problem, "remove it")
        });
        [invalid, overruled, adoption.warning()].into_iter().flatten().collect()
    }
}
