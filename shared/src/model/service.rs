//! Services, reduced to what decides the address that a connector dials.

use k8s_openapi::api::core::v1::ServiceSpec;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ObjectMeta;

#[derive(Debug)]
pub struct Service {
    pub metadata: ObjectMeta,
    pub addressing: Addressing,
    pub ports: Vec<Port>,
    pub prefers_ipv6: bool,
    /// `sessionAffinity` is `ClientIP`.
    pub client_affinity: bool,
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
    pub name: String,
    pub number: i32,
    pub target: IntOrString,
    pub tcp: bool,
    pub grpc: bool,
    /// The `appProtocol` asks for HTTP/2 without TLS.
    pub h2c: bool,
    /// The `appProtocol` asks for TLS.
    pub tls: bool,
}

impl Service {
    pub(crate) fn new(metadata: ObjectMeta, spec: ServiceSpec) -> Self {
        let addressing = match (spec.type_.as_deref(), spec.cluster_ip.as_deref()) {
            (Some("ExternalName"), _) => Addressing::ExternalName(spec.external_name.unwrap_or_default()),
            (_, Some("None")) => Addressing::Headless,
            _ => Addressing::ClusterIp,
        };
        let ports = spec.ports.into_iter().flatten().map(|port| {
            let protocol = port.app_protocol.unwrap_or_default().to_ascii_lowercase();
            Port {
                name: port.name.unwrap_or_default(),
                number: port.port,
                target: port.target_port.unwrap_or(IntOrString::Int(port.port)),
                tcp: port.protocol.is_none_or(|protocol| protocol == "TCP"),
                grpc: matches!(protocol.as_str(), "grpc" | "grpcs"),
                h2c: matches!(protocol.as_str(), "kubernetes.io/h2c" | "h2c" | "grpc"),
                tls: matches!(protocol.as_str(), "https" | "kubernetes.io/wss" | "grpcs"),
            }
        });
        let prefers_ipv6 = spec.ip_families.iter().flatten().next().is_some_and(|family| family == "IPv6");
        let client_affinity = spec.session_affinity.as_deref() == Some("ClientIP");
        Self {
            metadata: super::object::identity(metadata),
            addressing,
            ports: ports.collect(),
            prefers_ipv6,
            client_affinity,
        }
    }
}
