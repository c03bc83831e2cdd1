//! Which of a tunnel's private networks it may have, within the bounds that the administrator has set.

use ipnet::IpNet;

use crate::api::CloudflareTunnel;
use crate::finding::OrReport;
use crate::model::private_network::{Network, PrivateDestination};
use crate::{Finding, Rule, Settings};

/// The entries to route, and what there is to say about any entry. One that is refused costs only itself.
pub fn wanted(tunnel: &CloudflareTunnel, settings: &Settings) -> (Vec<Network>, Vec<Finding>) {
    let (mut networks, mut findings) = (Vec::<Network>::new(), Vec::new());
    let namespace = tunnel.metadata.namespace.as_deref().unwrap_or_default();
    for (index, entry) in tunnel.spec.private_networks.iter().enumerate() {
        let allowed = Network::new(index, entry).and_then(|it| check_bounds(&it, namespace, settings).map(|()| it));
        let Some(network) = allowed.or_report(&mut findings) else { continue };
        let Network { field, destination, virtual_network, .. } = &network;
        let is_twin = |other: &&Network| other.destination == *destination && other.virtual_network == *virtual_network;
        if let Some(twin) = networks.iter().find(is_twin) {
            let problem = format!("to Cloudflare it is the same route as {}", twin.field);
            findings.push(Finding::new(Rule::NoEffect, field, problem, "remove it"));
            continue;
        }
        if matches!(destination, PrivateDestination::Range(range) if range.prefix_len() == 0) {
            let problem = format!("{destination} lets every enrolled device reach all that the connectors can");
            findings.push(Finding::new(Rule::PrivateNetworkEverything, field, problem, "list the ranges they need"));
        }
        networks.push(network);
    }
    (networks, findings)
}

/// A name can resolve to any address, so bounding either ranges or domains bounds both.
fn check_bounds(network: &Network, namespace: &str, settings: &Settings) -> Result<(), Finding> {
    let Settings { private_ranges, private_domains, private_namespaces, .. } = settings;
    let refuse = |problem: String, own_fix: &str, value: &str| {
        let fix = format!("{own_fix}, or have an administrator add to controller.privateNetworks.{value}");
        Err(Finding::new(Rule::PrivateNetworkNotAllowed, &network.field, problem, fix))
    };
    if !private_namespaces.is_empty() && !private_namespaces.iter().any(|allowed| allowed == namespace) {
        return refuse(format!("namespace {namespace} may not route {}", network.text), "remove it", "namespaces");
    }
    let (is_within, bounds, value) = match &network.destination {
        PrivateDestination::Range(range) => {
            let is_within = IpNet::aggregate(private_ranges).iter().any(|bound| bound.contains(range));
            (is_within, private_ranges.iter().map(ToString::to_string).collect(), "ranges")
        }
        PrivateDestination::Name(name) => {
            let is_below = |domain: &String| name == domain || name.ends_with(&format!(".{domain}"));
            (private_domains.iter().any(is_below), private_domains.clone(), "domains")
        }
    };
    if is_within || (private_ranges.is_empty() && private_domains.is_empty()) {
        return Ok(());
    }
    let own_fix = if bounds.is_empty() { "remove it".to_owned() } else { format!("stay within {}", bounds.join(", ")) };
    refuse(format!("{} is outside the {value} that tunnels may route", network.text), &own_fix, value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::PrivateNetwork;

    fn is_allowed(destination: &str, namespace: &str, settings: &Settings) -> bool {
        let text = Some(destination.to_owned());
        let (cidr, hostname) = if destination.contains('/') { (text, None) } else { (None, text) };
        let network = Network::new(0, &PrivateNetwork { cidr, hostname, virtual_network: None }).unwrap();
        check_bounds(&network, namespace, settings).is_ok()
    }

    #[test]
    fn a_destination_must_lie_wholly_within_the_bounds() {
        let settings = Settings {
            private_ranges: ["10.0.0.0/9", "10.128.0.0/9"].map(|it| it.parse().unwrap()).into(),
            private_domains: vec!["shop.internal".to_owned()],
            private_namespaces: vec!["edge".to_owned()],
            ..Settings::default()
        };
        for inside in ["10.1.0.0/16", "10.0.0.0/8", "shop.internal", "*.shop.internal", "db.*.shop.internal"] {
            assert!(is_allowed(inside, "edge", &settings) && !is_allowed(inside, "team", &settings), "{inside}");
        }
        for outside in ["10.0.0.0/7", "0.0.0.0/0", "::ffff:10.0.0.1/128", "*.internal", "myshop.internal", "shop.*"] {
            assert!(!is_allowed(outside, "edge", &settings), "{outside}");
            assert!(is_allowed(outside, "team", &Settings::default()), "{outside}");
        }
    }

    #[test]
    fn a_hostname_is_no_way_around_the_ranges() {
        let settings = Settings { private_ranges: vec!["10.0.0.0/8".parse().unwrap()], ..Settings::default() };
        assert!(!is_allowed("db.internal", "edge", &settings));
    }
}
