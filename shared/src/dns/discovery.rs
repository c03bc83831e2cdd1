//! Which routes a CloudflareDNS takes hostnames from. Filters only narrow this: a route must still be accepted.

use std::sync::Arc;

use super::tunnel_reference;
use crate::Snapshot;
use crate::api::{CloudflareDns, DnsNamespaceSelector, given};
use crate::model::route::Route;

/// The routes that pass the object's filters and could attach to its tunnel.
pub(crate) fn routes_of<'a>(dns: &CloudflareDns, snapshot: &'a Snapshot) -> Vec<&'a Arc<Route>> {
    let wanted = |route: &&Arc<Route>| discovers(dns, route, snapshot);
    match (dns.spec.discovery(), tunnel_reference(dns)) {
        (None, _) => Vec::new(),
        (Some(_), Some(tunnel)) => snapshot.routes_through(&tunnel.target).filter(wanted).collect(),
        (Some(_), None) => snapshot.all_routes().filter(wanted).collect(),
    }
}

/// Whether discovery is on and the route passes its annotation filter and namespace selector.
pub fn discovers(dns: &CloudflareDns, route: &Route, snapshot: &Snapshot) -> bool {
    dns.spec.discovery().is_some_and(|source| {
        given(&source.annotation_filter).is_none_or(|filter| has_annotation(route, filter))
            && source
                .namespace_selector
                .as_ref()
                .is_none_or(|selector| selects(selector, &route.key.namespace, snapshot))
    })
}

/// The key of an annotation filter, and its value unless any will do.
pub(crate) fn split_filter(filter: &str) -> (&str, Option<&str>) {
    filter.split_once('=').map_or((filter.trim(), None), |(key, value)| (key.trim(), Some(value.trim())))
}

fn has_annotation(route: &Route, filter: &str) -> bool {
    let (key, wanted) = split_filter(filter);
    let value = route.metadata.annotations.as_ref().and_then(|annotations| annotations.get(key));
    value.is_some_and(|value| wanted.is_none_or(|wanted| wanted == value.trim()))
}

fn selects(selector: &DnsNamespaceSelector, namespace: &str, snapshot: &Snapshot) -> bool {
    let DnsNamespaceSelector { match_labels, match_names } = selector;
    if match_labels.is_empty() {
        return match_names.is_empty() || match_names.iter().any(|name| name == namespace);
    }
    let labels = snapshot.namespace_labels(namespace);
    match_names.iter().any(|name| name == namespace)
        || match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
}
