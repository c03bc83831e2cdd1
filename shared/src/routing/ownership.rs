//! Hostname ownership: a namespace's routes stay under the suffix in its label.

use kube::core::SelectorExt;

use crate::model::route::Route;
use crate::{Finding, Hostname, Rule, Snapshot};

/// What a namespace may publish.
pub(crate) enum HostnameOwnership {
    Anything,
    Under(Hostname),
    /// It is confined, and has no valid label.
    Nothing,
}

impl HostnameOwnership {
    pub fn of(namespace: &str, snapshot: &Snapshot) -> Self {
        let settings = snapshot.settings();
        if !settings.hostname_ownership_enforce {
            return Self::Anything;
        }
        let labels = snapshot.namespace_labels(namespace);
        if !settings.hostname_ownership_namespace_selector.matches(&labels) {
            return Self::Anything;
        }
        let suffix = labels.get(&settings.hostname_ownership_label_key).and_then(|label| Hostname::exact(label).ok());
        suffix.map_or(Self::Nothing, Self::Under)
    }

    pub fn includes(&self, hostname: &Hostname) -> bool {
        match self {
            Self::Anything => true,
            Self::Under(suffix) => hostname.depth_in(suffix).is_some(),
            Self::Nothing => false,
        }
    }
}

pub(crate) fn check_ownership(route: &Route, snapshot: &Snapshot) -> Result<(), Finding> {
    let namespace = &route.key.namespace;
    let ownership = HostnameOwnership::of(namespace, snapshot);
    let (problem, fix) = match (&ownership, route.hostnames.iter().find(|name| !ownership.includes(name))) {
        (HostnameOwnership::Nothing, _) => (
            format!("namespace {namespace} owns no hostnames"),
            format!("have an administrator label it with {}=SUFFIX", snapshot.settings().hostname_ownership_label_key),
        ),
        (HostnameOwnership::Under(suffix), Some(foreign)) => {
            (format!("namespace {namespace} does not own {foreign}"), format!("use {suffix} or a name below it"))
        }
        (HostnameOwnership::Under(suffix), None) if route.hostnames.is_empty() => (
            format!("it is empty, which asks for names that namespace {namespace} may not own"),
            format!("list {suffix} or names below it"),
        ),
        _ => return Ok(()),
    };
    Err(Finding::new(Rule::HostnameNotOwned, route.hostnames_field(), problem, fix))
}
