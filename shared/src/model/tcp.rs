//! What sets a TCPRoute apart: one exact hostname from its annotation, one Service, and no paths.

use gateway_api::apis::standard::grpcroutes::GrpcRoute;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use std::sync::Arc;

use kube::CustomResourceExt;
use kube::api::ObjectMeta;
use serde_json::json;

use super::annotations::{
    Annotation, BROWSER_SSH, HOSTNAME, KNOWN, ORIGIN_CONNECT_TIMEOUT, ORIGIN_PROTOCOL, ORIGIN_TCP_KEEP_ALIVE,
    PUBLIC_PATHS,
};
use super::origin::{Origin, OriginRequest};
use super::route::Route;
use super::tuning::Tuning;
use crate::finding::OrReport;
use crate::{Finding, Hostname, Kind, Rule};

/// Listening below this port takes privileges.
const FIRST_FREE_PORT: i64 = 1024;
const DIAL_SETTINGS: [Annotation; 2] = [ORIGIN_CONNECT_TIMEOUT, ORIGIN_TCP_KEEP_ALIVE];

/// The scheme of the tunnel's rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum TcpProtocol {
    #[default]
    Tcp,
    Ssh,
    Rdp,
    Smb,
}

impl TcpProtocol {
    /// What a client runs. `port` is the listener's, which a tunnel has no other use for.
    pub fn client_command(self, hostname: &Hostname, port: i64) -> String {
        if self == Self::Ssh {
            return format!("ssh -o ProxyCommand='cloudflared access ssh --hostname %h' USER@{hostname}");
        }
        let (name, port): (&str, _) = (self.into(), if port < FIRST_FREE_PORT { port + 8000 } else { port });
        format!("cloudflared access {name} --hostname {hostname} --url localhost:{port}")
    }
}

/// Finishes a route that was read as an HTTPRoute would be.
pub(super) fn convert(mut route: Route) -> Route {
    let problem = match (HOSTNAME.get(&route.metadata), route.hostnames.first()) {
        (None, _) => Some("it is missing, and a tunnel tells TCP connections apart by hostname alone"),
        (_, Some(hostname)) if hostname.is_wildcard() => {
            Some("it is a wildcard, and would take names from HTTP routes")
        }
        _ => None,
    };
    if let Some(problem) = problem {
        let fix = "set it to one exact name, such as ssh.example.com";
        route.hostnames.clear();
        route.hostname_faults.push(Finding::new(Rule::TcpHostname, HOSTNAME.field(), problem, fix));
    }
    for (index, rule) in route.rules.iter_mut().enumerate() {
        if index > 0 {
            let (field, problem) = (format!("spec.rules[{index}]"), "nothing tells it from the first rule");
            rule.faults.push(Finding::new(Rule::RouteValue, field, problem, "move it to a TCPRoute of its own"));
        }
        for backend in &mut rule.backends {
            if let Ok((kind @ (Kind::ExternalBackend | Kind::ServiceImport), _)) = backend.target {
                backend.target = Err(kind.name().to_owned());
            }
        }
    }
    Arc::make_mut(&mut route.options).origin = origin(&route.metadata);
    if let Some(login) = &mut route.login {
        login.is_browser_ssh = BROWSER_SSH.boolean(&route.metadata) == Ok(Some(true));
        if PUBLIC_PATHS.get(&route.metadata).is_some() {
            let problem = "TCP has no paths, so any that is public would open the whole backend";
            login.public_paths = Err(Finding::new(Rule::PublicPath, PUBLIC_PATHS.field(), problem, "remove it"));
        }
    }
    route
}

fn origin(metadata: &ObjectMeta) -> Result<Origin, Vec<Finding>> {
    let (Origin { request, .. }, mut faults) = Origin::lenient(metadata);
    faults.retain(|fault| DIAL_SETTINGS.iter().any(|setting| setting.field() == fault.field));
    let protocol = ORIGIN_PROTOCOL.read(metadata, "tcp, ssh, rdp or smb", |value| value.parse().ok());
    let tcp = Some(protocol.or_report(&mut faults).flatten().unwrap_or_default());
    let request = with_dial_settings(OriginRequest::default(), &request);
    if faults.is_empty() { Ok(Origin { https: false, tcp, request }) } else { Err(faults) }
}

/// `request`, with those of `defaults` that it leaves open and that matter to a TCP connection.
pub(crate) fn with_dial_settings(request: OriginRequest, defaults: &OriginRequest) -> OriginRequest {
    OriginRequest {
        connect_timeout: request.connect_timeout.or(defaults.connect_timeout),
        tuning: Tuning {
            tcp_keep_alive: request.tuning.tcp_keep_alive.or(defaults.tuning.tcp_keep_alive),
            ..request.tuning
        },
        ..request
    }
}

/// The annotations that are set and only say how to speak HTTP.
pub(crate) fn http_annotations(metadata: &ObjectMeta) -> impl Iterator<Item = &'static Annotation> {
    let is_read = |it: &Annotation| *it == ORIGIN_PROTOCOL || DIAL_SETTINGS.contains(it);
    KNOWN.iter().filter(move |it| it.key.contains("/origin-") && !is_read(it) && it.get(metadata).is_some())
}

/// The gateway-api crate has no TCPRoute at `v1`. It is a GRPCRoute with one rule, and no hostnames, matches or filters.
pub fn crd() -> Option<CustomResourceDefinition> {
    let mut crd = json!(GrpcRoute::crd());
    let names = json!({"kind": "TCPRoute", "plural": "tcproutes", "singular": "tcproute"});
    let name = format!("tcproutes.{}", Kind::TcpRoute.group());
    json_patch::merge(&mut crd, &json!({"metadata": {"name": name}, "spec": {"names": names}}));
    let rule = json!({"matches": null, "filters": null, "backendRefs": {"items": {"properties": {"filters": null}}}});
    let fields = json!({"hostnames": null, "rules": {"maxItems": 1, "items": {"properties": rule}}});
    let spec = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/spec")?;
    json_patch::merge(spec, &json!({"required": ["rules"], "properties": fields}));
    serde_json::from_value(crd).ok()
}
