//! The settings of an installation that change what the rules conclude. Operator and webhook must agree on them.

use clap::builder::RangedU64ValueParser;

use crate::Hostname;

const DEFAULT_CLUSTER_DOMAIN: &str = "cluster.local";
const DEFAULT_MAX_RULES: usize = 1000;
const DEFAULT_MAX_BYTES: usize = 1024 * 1024;
/// Room for the document that stands in for an oversized one.
const LEAST_MAX_BYTES: u64 = 67;

#[derive(clap::Args, Clone, Debug)]
pub struct Settings {
    /// DNS suffix of the cluster's Services
    #[arg(long, global = true, value_name = "DOMAIN", default_value = DEFAULT_CLUSTER_DOMAIN, value_parser = domain)]
    pub cluster_domain: String,

    /// Namespace that holds the claims, and whose UID identifies this installation in ownership markers
    #[arg(long, global = true, value_name = "NAMESPACE", env = "POD_NAMESPACE")]
    pub installation_namespace: Option<String>,

    /// Most ingress rules in one tunnel, the fallback included
    #[arg(long, global = true, value_name = "COUNT", default_value_t = DEFAULT_MAX_RULES, value_parser = at_least(1))]
    pub max_ingress_rules: usize,

    /// Largest configuration of one tunnel, as JSON
    #[arg(long, global = true, value_name = "BYTES", default_value_t = DEFAULT_MAX_BYTES, value_parser = at_least(LEAST_MAX_BYTES))]
    pub max_configuration_bytes: usize,

    /// Let routes use ExternalName Services, with which their authors can aim a tunnel at any address
    #[arg(long, global = true)]
    pub allow_external_name_services: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            cluster_domain: DEFAULT_CLUSTER_DOMAIN.to_owned(),
            installation_namespace: None,
            max_ingress_rules: DEFAULT_MAX_RULES,
            max_configuration_bytes: DEFAULT_MAX_BYTES,
            allow_external_name_services: false,
        }
    }
}

fn domain(text: &str) -> Result<String, String> {
    Hostname::exact(text).map(|name| name.to_string()).map_err(|error| format!("not a DNS name: {error}"))
}

fn at_least(least: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..)
}
