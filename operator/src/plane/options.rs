//! The flags that shape the proxy's pods.

use flaregate_shared::Settings;
use flaregate_shared::api::Cloudflared;
use flaregate_shared::finding::summarize;
use flaregate_shared::model::pod_extras;
use flaregate_shared::snapshot::parse_selector;
use k8s_openapi::api::core::v1::ResourceRequirements;
use kube::core::Selector;

const DEFAULT_PROXY_IMAGE: &str = concat!("localhost/flaregate:", env!("CARGO_PKG_VERSION"));
const DEFAULT_CONNECTOR_IMAGE: &str = "docker.io/cloudflare/cloudflared:2026.8.2";
const DEFAULT_REPLICAS: i32 = flaregate_shared::api::DEFAULT_PLANE_REPLICAS;

#[derive(clap::Args, Clone, Debug)]
pub struct Options {
    /// The image that holds /flaregate-proxy
    #[arg(long, global = true, value_name = "IMAGE", default_value = DEFAULT_PROXY_IMAGE)]
    pub proxy_image: String,

    /// A Secret for pulling the images of a proxy's pod, looked for in that pod's namespace
    #[arg(long = "proxy-image-pull-secret", global = true, value_name = "NAME")]
    pub proxy_image_pull_secrets: Vec<String>,

    /// The cloudflared image of the shared and the dedicated planes
    #[arg(long, global = true, value_name = "IMAGE", default_value = DEFAULT_CONNECTOR_IMAGE)]
    pub connector_image: String,

    /// Pods in each shared plane. Cloudflare takes 25 connectors for a tunnel
    #[arg(long, global = true, value_name = "COUNT", default_value_t = DEFAULT_REPLICAS, value_parser = clap::value_parser!(i32).range(0..=25))]
    pub shared_plane_replicas: i32,

    /// Requests and limits of the proxy in each shared plane, as JSON
    #[arg(long, global = true, value_name = "JSON", value_parser = resources)]
    pub shared_plane_resources: Option<ResourceRequirements>,

    /// Settings for the pods of the shared and the dedicated planes, as JSON in the form of spec.cloudflared
    #[arg(long, global = true, value_name = "JSON", value_parser = pod_settings)]
    pub plane_pod_settings: Option<Cloudflared>,

    /// Close the pods of the shared and the dedicated planes to all but the operator and monitoring
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = true, default_missing_value = "true", action = clap::ArgAction::Set)]
    pub render_network_policy: bool,

    /// The namespaces that may read those pods' metrics, as kubectl's --selector takes it
    #[arg(long, global = true, value_name = "SELECTOR", value_parser = parse_selector)]
    pub monitoring_namespace_selector: Option<Selector>,

    /// Where the operator's pods run, and with them the shared planes [default: the installation namespace]
    #[arg(long, global = true, value_name = "NAMESPACE", env = "POD_NAMESPACE")]
    pub operator_namespace: Option<String>,

    /// The platform gives each pod its user id, as OpenShift does. It is discovered.
    #[arg(skip)]
    pub assigns_user_ids: bool,
}

impl Options {
    pub fn namespace(&self, settings: &Settings) -> String {
        self.operator_namespace.clone().or_else(|| settings.installation_namespace.clone()).unwrap_or_default()
    }
}

fn resources(text: &str) -> Result<ResourceRequirements, serde_json::Error> {
    serde_json::from_str(text)
}

fn pod_settings(text: &str) -> Result<Cloudflared, String> {
    let settings = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let faults = pod_extras::faults("proxy.podSettings", &settings, &[]);
    if faults.is_empty() { Ok(settings) } else { Err(summarize(&faults)) }
}
