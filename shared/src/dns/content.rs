//! What a record points at, in the form in which it is compared.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::Hostname;
use crate::api::RecordType;
use crate::model::gateway::TUNNEL_DOMAIN_SUFFIX;

#[derive(Clone, Debug, Eq, Hash, PartialEq, strum::Display)]
pub enum Content {
    #[strum(to_string = "{0}")]
    Cname(Hostname),
    #[strum(to_string = "{0}")]
    A(Ipv4Addr),
    #[strum(to_string = "{0}")]
    Aaaa(Ipv6Addr),
}

impl Content {
    /// The error completes the sentence "the value is ...".
    pub fn parse(record_type: RecordType, text: &str) -> Result<Self, String> {
        let text = text.trim();
        match record_type {
            RecordType::Cname => Hostname::exact(text).map(Self::Cname).map_err(|why| format!("no DNS name ({why})")),
            RecordType::A => text.parse().map(Self::A).map_err(|_| "no IPv4 address".to_owned()),
            RecordType::Aaaa => text.parse().map(Self::Aaaa).map_err(|_| "no IPv6 address".to_owned()),
        }
    }

    pub fn record_type(&self) -> RecordType {
        match self {
            Self::Cname(_) => RecordType::Cname,
            Self::A(_) => RecordType::A,
            Self::Aaaa(_) => RecordType::Aaaa,
        }
    }

    pub(crate) fn is_tunnel(&self) -> bool {
        matches!(self, Self::Cname(name) if name.as_str().ends_with(TUNNEL_DOMAIN_SUFFIX))
    }

    /// Whether this is an address that Cloudflare's proxy could never reach.
    pub(crate) fn is_private(&self) -> bool {
        match self {
            Self::Cname(_) => false,
            Self::A(address) => address.is_private() || address.is_loopback() || address.is_link_local(),
            Self::Aaaa(address) => {
                address.is_unique_local() || address.is_loopback() || address.is_unicast_link_local()
            }
        }
    }
}
