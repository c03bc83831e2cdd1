//! The settings of an installation that change what the rules conclude. Operator and webhook must agree on them.

use clap::builder::RangedU64ValueParser;
use ipnet::IpNet;
use kube::core::Selector;
use smart_default::SmartDefault;

use super::selector;
use crate::model::gateway::{CONTROLLER_NAME, GatewayClass};
use crate::model::kind::{CFGATE_GROUP, TUNNEL_GATEWAY_GROUP};
use crate::model::labels::is_label_key;
use crate::{Hostname, Kind};

const DEFAULT_CLUSTER_DOMAIN: &str = "cluster.local";
const DEFAULT_CONTROLLER_NAME: &str = "cf.k8s.lex.la/tunnel-controller";
const DEFAULT_OWNERSHIP_LABEL: &str = "cf.k8s.lex.la/hostname-suffix";
const DEFAULT_MAX_RULES: usize = 1000;
const DEFAULT_MAX_BYTES: usize = 1024 * 1024;
/// Room for the document that stands in for an oversized one.
const LEAST_MAX_BYTES: u64 = 67;

#[derive(clap::Args, Clone, Debug, SmartDefault)]
pub struct Settings {
    /// DNS suffix of the cluster's Services
    #[arg(long, global = true, value_name = "DOMAIN", default_value = DEFAULT_CLUSTER_DOMAIN, value_parser = domain)]
    #[default(DEFAULT_CLUSTER_DOMAIN.to_owned())]
    pub cluster_domain: String,

    /// Namespace that holds the claims, and whose UID identifies this installation in ownership markers
    #[arg(long, global = true, value_name = "NAMESPACE", env = "POD_NAMESPACE")]
    pub installation_namespace: Option<String>,

    /// Most ingress rules in one tunnel, the fallback included
    #[arg(long, global = true, value_name = "COUNT", default_value_t = DEFAULT_MAX_RULES, value_parser = at_least(1))]
    #[default(DEFAULT_MAX_RULES)]
    pub max_ingress_rules: usize,

    /// Largest configuration of one tunnel, as JSON
    #[arg(long, global = true, value_name = "BYTES", default_value_t = DEFAULT_MAX_BYTES, value_parser = at_least(LEAST_MAX_BYTES))]
    #[default(DEFAULT_MAX_BYTES)]
    pub max_configuration_bytes: usize,

    /// What becomes of a tunnel whose routes pass one of its limits
    #[arg(long, global = true, value_name = "MODE", default_value = "shed")]
    pub overload: Overload,

    /// Let routes use ExternalName Services, with which their authors can aim a tunnel at any address
    #[arg(long, global = true)]
    pub allow_external_name_services: bool,

    /// A private, loopback or link-local range that ExternalBackends and ExternalName Services may lead the proxy to
    #[arg(long = "allow-destination", global = true, value_name = "CIDR", value_delimiter = ',')]
    pub allowed_destinations: Vec<IpNet>,

    /// A range within which tunnels may route private networks. With no range and no domain, they may route anything
    #[arg(long = "allow-private-range", global = true, value_name = "CIDR", value_delimiter = ',')]
    pub private_ranges: Vec<IpNet>,

    /// A domain within which tunnels may route private hostnames
    #[arg(long = "allow-private-domain", global = true, value_name = "DOMAIN", value_delimiter = ',', value_parser = domain)]
    pub private_domains: Vec<String>,

    /// A namespace whose tunnels may route private networks. With none, all may
    #[arg(long = "allow-private-namespace", global = true, value_name = "NAMESPACE", value_delimiter = ',')]
    pub private_namespaces: Vec<String>,

    /// An API to leave to another controller: its kinds and its GatewayClasses are not watched, judged or served
    #[arg(long = "disable-api-group", global = true, value_name = "GROUP")]
    pub disabled_api_group: Option<ApiGroup>,

    /// The controllerName of the GatewayClasses that take a GatewayClassConfig
    #[arg(long, global = true, value_name = "NAME", default_value = DEFAULT_CONTROLLER_NAME)]
    #[default(DEFAULT_CONTROLLER_NAME.to_owned())]
    pub controller_name: String,

    /// Confine each namespace's routes to the DNS suffix in its label
    #[arg(long, global = true)]
    pub hostname_ownership_enforce: bool,

    /// The namespace label that holds that suffix
    #[arg(long, global = true, value_name = "KEY", default_value = DEFAULT_OWNERSHIP_LABEL, value_parser = label_key)]
    #[default(DEFAULT_OWNERSHIP_LABEL.to_owned())]
    pub hostname_ownership_label_key: String,

    /// The namespaces that are confined, as kubectl's --selector takes it; empty means all
    #[arg(long, global = true, value_name = "SELECTOR", default_value = "", value_parser = selector::parse)]
    pub hostname_ownership_namespace_selector: Selector,

    /// Only the operator has a flag for this.
    #[arg(skip)]
    pub access_changes: AccessChanges,

    /// The snapshot is of local files that one proxy serves: every Gateway is ours, and no destination is out of bounds.
    #[arg(skip)]
    pub local: bool,
}

/// What becomes of an Access-required route whose rule checks the JWT, while its protection is changed or in doubt.
#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq)]
pub enum AccessChanges {
    /// It answers 503 only where the check would not keep it closed
    #[default]
    KeepServing,
    /// It answers 503, as a route without the check always does
    Withdraw,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq)]
pub enum Overload {
    /// The newest routes of the namespace that takes the most are left out
    #[default]
    Shed,
    /// The whole tunnel answers 503
    Close,
}

/// The two APIs that flaregate serves.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum ApiGroup {
    #[value(name = CFGATE_GROUP)]
    Cfgate,
    #[value(name = TUNNEL_GATEWAY_GROUP)]
    TunnelGateway,
}

impl Settings {
    pub fn local() -> Self {
        Self { local: true, allow_external_name_services: true, ..Self::default() }
    }

    pub fn keeps_serving(&self) -> bool {
        self.access_changes == AccessChanges::KeepServing
    }

    pub fn sheds(&self) -> bool {
        self.overload == Overload::Shed
    }

    pub fn enables(&self, group: ApiGroup) -> bool {
        self.disabled_api_group != Some(group)
    }

    /// False for the kinds of a disabled group, whose CRDs may be missing or another controller's.
    pub(crate) fn serves(&self, kind: Kind) -> bool {
        match kind.group() {
            CFGATE_GROUP => self.enables(ApiGroup::Cfgate),
            TUNNEL_GATEWAY_GROUP => self.enables(ApiGroup::TunnelGateway),
            _ => true,
        }
    }

    /// The kinds to watch.
    pub fn kinds(&self) -> Vec<Kind> {
        Kind::WATCHED.into_iter().filter(|kind| self.serves(*kind)).collect()
    }

    /// The controller names that this installation answers to.
    pub fn controllers(&self) -> impl Iterator<Item = (ApiGroup, &str)> {
        let all = [(ApiGroup::Cfgate, CONTROLLER_NAME), (ApiGroup::TunnelGateway, self.controller_name.as_str())];
        all.into_iter().filter(|(group, _)| self.enables(*group))
    }

    pub fn api_of(&self, class: &GatewayClass) -> Option<ApiGroup> {
        self.controllers().find(|(_, name)| *name == class.controller_name).map(|(group, _)| group)
    }
}

fn domain(text: &str) -> Result<String, String> {
    Hostname::exact(text).map(|name| name.to_string()).map_err(|error| format!("not a DNS name: {error}"))
}

fn label_key(text: &str) -> Result<String, &'static str> {
    is_label_key(text).then(|| text.to_owned()).ok_or("not a label's key")
}

fn at_least(least: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..)
}
