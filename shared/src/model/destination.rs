//! Where a tenant may aim the proxy: not at what a ReferenceGrant guards, nor at the node or the pod itself.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use crate::Hostname;

/// A host that a tenant wrote.
#[derive(Debug, PartialEq)]
pub enum Destination {
    Address(IpAddr),
    Name(Hostname),
}

impl Destination {
    /// An IPv6 address must be in brackets.
    pub(crate) fn parse(host: &str) -> Option<Self> {
        let address = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(inside) => inside.parse::<Ipv6Addr>().map(IpAddr::from),
            None => host.parse::<Ipv4Addr>().map(IpAddr::from),
        };
        address.map(Self::Address).or_else(|_| Hostname::exact(host).map(Self::Name)).ok()
    }

    /// As a URL holds it.
    pub fn host(&self) -> String {
        match self {
            Self::Address(IpAddr::V6(address)) => format!("[{address}]"),
            Self::Address(address) => address.to_string(),
            Self::Name(name) => name.to_string(),
        }
    }

    /// Why it is out of bounds, with the fix. What a name resolves to is checked by the proxy, when it dials.
    pub(crate) fn objection(&self, cluster_domain: &str, allowed: &[IpNet]) -> Option<(&'static str, &'static str)> {
        let address = match self {
            Self::Address(address) => *address,
            Self::Name(name) => {
                let is_under = |zone: &str| {
                    name.as_str().strip_suffix(zone).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
                };
                if is_under("localhost") {
                    Ipv4Addr::LOCALHOST.into()
                } else {
                    let zones = ["svc", cluster_domain];
                    let internal = !name.as_str().contains('.') || zones.into_iter().any(is_under);
                    return internal.then_some(("is a name inside the cluster", "name the Service in backendRefs"));
                }
            }
        };
        (!may_dial(address, allowed)).then_some((
            "is a loopback, link-local or private address",
            "use a Service, or have an administrator add the range to the chart value controller.allowedDestinations \
             (--allow-destination)",
        ))
    }
}

/// Whether the address is public, or in a range that the administrator allows.
pub fn may_dial(address: IpAddr, allowed: &[IpNet]) -> bool {
    let address = address.to_canonical();
    let internal = match address {
        IpAddr::V4(v4) => {
            // Clusters also take their pod ranges from 100.64.0.0/10, 198.18.0.0/15 and 240.0.0.0/4.
            let reserved = matches!(v4.octets(), [0, ..] | [100, 64..=127, ..] | [198, 18 | 19, ..] | [224..=255, ..]);
            reserved || v4.is_private() || v4.is_loopback() || v4.is_link_local()
        }
        // Only 2000::/3 is global.
        IpAddr::V6(v6) => !matches!(v6.segments(), [0x2000..=0x3fff, ..]),
    };
    !internal || allowed.iter().any(|range| range.contains(&address))
}

/// Whether the address leads to the pod itself, or to its node's link.
pub fn is_nearby(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_loopback() || v4.is_unspecified() || v4.is_link_local(),
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unspecified() || v6.is_unicast_link_local(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed(host: &str, ranges: &[IpNet]) -> bool {
        Destination::parse(host).is_some_and(|destination| destination.objection("cluster.local", ranges).is_none())
    }

    #[test]
    fn only_public_destinations_are_open_to_tenants() {
        for host in ["api.example.com", "API.Example.com.", "192.0.2.1", "[2001:db8::1]", "notsvc.example"] {
            assert!(is_allowed(host, &[]), "{host}");
        }
        let names = ["db", "db.shop.svc", "db.shop.svc.cluster.local.", "localhost", "a.b:80", "2130706433"];
        let addresses = ["10.0.0.1", "127.0.0.1", "169.254.0.9", "100.64.0.1", "0.0.0.0", "[::1]", "[::ffff:10.0.0.1]"];
        for host in names.into_iter().chain(addresses) {
            assert!(!is_allowed(host, &[]), "{host}");
        }
    }

    #[test]
    fn an_allowed_range_opens_that_range_alone() {
        let ranges = ["10.1.0.0/16".parse().unwrap()];
        assert_eq!(["10.1.2.3", "10.2.0.1"].map(|host| is_allowed(host, &ranges)), [true, false]);
    }
}
