//! Services, reduced to what decides the address that a connector dials.

use k8s_openapi::api::core::v1::ServiceSpec;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ObjectMeta;

#[derive(Debug)]
pub struct Service {
    pub metadata: ObjectMeta,
    pub addressing: Addressing,
    pub ports: Vec<Port>,
}

#[derive(Debug, PartialEq)]
pub enum Addressing {
    ClusterIp,
    /// The name resolves to pods, so nothing maps `port` to `targetPort`.
    Headless,
    ExternalName(String),
}

#[derive(Debug, PartialEq)]
pub struct Port {
    pub number: i32,
    pub target: IntOrString,
    pub tcp: bool,
    pub grpc: bool,
}

impl Service {
    pub(crate) fn new(metadata: ObjectMeta, spec: ServiceSpec) -> Self {
        let addressing = match (spec.type_.as_deref(), spec.cluster_ip.as_deref()) {
            (Some("ExternalName"), _) => Addressing::ExternalName(spec.external_name.unwrap_or_default()),
            (_, Some("None")) => Addressing::Headless,
            _ => Addressing::ClusterIp,
        };
        let ports = spec.ports.into_iter().flatten().map(|port| Port {
            number: port.port,
            target: port.target_port.unwrap_or(IntOrString::Int(port.port)),
            tcp: port.protocol.is_none_or(|protocol| protocol == "TCP"),
            grpc: port.app_protocol.is_some_and(|name| matches!(name.to_ascii_lowercase().as_str(), "grpc" | "grpcs")),
        });
        // A cluster has many Services, and nothing reads their labels or annotations.
        let metadata = ObjectMeta { labels: None, annotations: None, owner_references: None, ..metadata };
        Self { metadata, addressing, ports: ports.collect() }
    }
}
