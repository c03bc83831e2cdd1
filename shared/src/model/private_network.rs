//! The entries of `spec.privateNetworks`, in the form in which Cloudflare stores them.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::api::{PrivateNetwork, PrivateRouteType, given};
use crate::finding::quoted;
use crate::{Finding, Hostname, Rule};

/// What a private route leads to. Spellings that Cloudflare takes for one route are equal.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum PrivateDestination {
    /// Without host bits.
    Range(IpNet),
    /// In lower-case ASCII, with neither outer dots nor a leading `*.`.
    Name(String),
}

impl PrivateDestination {
    /// The error says why `text` is no destination of that type.
    pub fn parse(route_type: PrivateRouteType, text: &str) -> Result<Self, String> {
        match route_type {
            PrivateRouteType::Cidr => {
                let range = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
                range.map(|range| Self::Range(range.trunc())).map_err(|_| "it is no range and no address".to_owned())
            }
            PrivateRouteType::Hostname => {
                pattern(text).map(|name| Self::Name(name.strip_prefix("*.").unwrap_or(&name).to_owned()))
            }
        }
    }

    pub fn route_type(&self) -> PrivateRouteType {
        match self {
            Self::Range(_) => PrivateRouteType::Cidr,
            Self::Name(_) => PrivateRouteType::Hostname,
        }
    }
}

impl fmt::Display for PrivateDestination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Range(range) => range.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

/// A name of which any one label may be `*`, and not only the first as in a [`Hostname`].
fn pattern(text: &str) -> Result<String, String> {
    let labels = Vec::from_iter(text.trim().trim_matches('.').split('.'));
    let wildcard = labels.iter().position(|label| *label == "*").filter(|_| labels.len() > 1);
    let replace = |labels: &[&str], with| {
        let replaced = labels.iter().enumerate().map(|(at, label)| if Some(at) == wildcard { with } else { *label });
        Vec::from_iter(replaced).join(".")
    };
    let plain = replace(&labels, "x");
    if plain.contains('*') {
        return Err("only one whole label of several may be \"*\"".to_owned());
    }
    let name = Hostname::exact(&plain).map_err(|why| why.to_string())?;
    let ascii = Vec::from_iter(name.as_str().split('.'));
    // Some other characters count as dots in an international name.
    (ascii.len() == labels.len()).then(|| replace(&ascii, "*")).ok_or_else(|| "it has an unusual dot".to_owned())
}

/// One entry that is well formed.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    /// Such as `spec.privateNetworks[0].cidr`.
    pub field: String,
    pub destination: PrivateDestination,
    /// As it is sent to Cloudflare, with a leading wildcard still in place.
    pub text: String,
    /// None means the account's default.
    pub virtual_network: Option<String>,
}

impl Network {
    pub fn new(index: usize, entry: &PrivateNetwork) -> Result<Self, Finding> {
        let field = |name: &str| format!("spec.privateNetworks[{index}]{name}");
        let fault =
            |name: &str, problem: &str, fix: &str| Finding::new(Rule::PrivateNetwork, field(name), problem, fix);
        let virtual_network = given(&entry.virtual_network).map(str::to_owned);
        let (route_type, name, written, fix) = match (given(&entry.cidr), given(&entry.hostname)) {
            (Some(cidr), None) => (PrivateRouteType::Cidr, ".cidr", cidr, "write a range such as 10.96.0.0/12"),
            (None, Some(_)) if virtual_network.is_some() => {
                let problem = "Cloudflare has no virtual networks for hostnames";
                return Err(fault(".virtualNetwork", problem, "remove it, or route a cidr"));
            }
            (None, Some(hostname)) => {
                (PrivateRouteType::Hostname, ".hostname", hostname, "write a name such as db.shop.svc.cluster.local")
            }
            _ => {
                return Err(fault("", "it has both or neither of cidr and hostname", "give each entry one of the two"));
            }
        };
        let destination = PrivateDestination::parse(route_type, written)
            .map_err(|why| fault(name, &format!("{} cannot be routed: {why}", quoted(written)), fix))?;
        let text = match &destination {
            PrivateDestination::Name(rest) if written.trim().trim_start_matches('.').starts_with("*.") => {
                format!("*.{rest}")
            }
            _ => destination.to_string(),
        };
        Ok(Self { field: field(name), destination, text, virtual_network })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::PrivateRouteType::{Cidr, Hostname};
    use super::*;

    #[test]
    fn a_destination_is_spelt_as_cloudflare_stores_it() {
        for (route_type, text, stored) in [
            (Cidr, "10.1.2.3/16", Some("10.1.0.0/16")),
            (Cidr, " 10.1.2.3", Some("10.1.2.3/32")),
            (Cidr, "FD00:0:0:0::1/64", Some("fd00::/64")),
            (Cidr, "10.0.0.0/33", None),
            (Cidr, "10.0.0/8", None),
            (Cidr, "db.internal", None),
            (Hostname, "*.Shop.svc.cluster.local.", Some("shop.svc.cluster.local")),
            (Hostname, ".db.*.bücher", Some("db.*.xn--bcher-kva")),
            (Hostname, "*", None),
            (Hostname, "*.*.internal", None),
            (Hostname, "db*.internal", None),
            (Hostname, "10.0.0.1", None),
        ] {
            let parsed = PrivateDestination::parse(route_type, text).ok().map(|it| it.to_string());
            assert_eq!(parsed.as_deref(), stored, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn what_is_sent_and_what_is_stored_read_back_as_the_same_destination(
            text in r"[aB1ü。*.]{0,8}|[0-9]{1,3}(\.[0-9]){3}(/[0-9]{1,2})?|[fF0:]{2,6}(/[0-9]{1,3})?",
            is_range: bool,
        ) {
            let (cidr, hostname) = if is_range { (Some(text), None) } else { (None, Some(text)) };
            if let Ok(network) = Network::new(0, &PrivateNetwork { cidr, hostname, virtual_network: None }) {
                for text in [network.text, network.destination.to_string()] {
                    let parsed = PrivateDestination::parse(network.destination.route_type(), &text);
                    prop_assert_eq!(parsed.as_ref(), Ok(&network.destination));
                }
            }
        }
    }
}
