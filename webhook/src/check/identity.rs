//! Whether a document is of a kind that we read, of a foreign kind, or a misspelling of one of ours.

use flaregate_shared::Kind;
use flaregate_shared::model::kind::{GATEWAY_GROUP, NETWORKING_GROUP};
use serde_json::Value;

use crate::fault::Fault;

/// None for a foreign document.
pub(crate) fn identify(manifest: &Value) -> Result<Option<Kind>, Box<Fault>> {
    let text = |field| manifest.get(field).and_then(Value::as_str).unwrap_or_default();
    let (api_version, name) = (text("apiVersion"), text("kind"));
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));

    if let Some(kind) = Kind::from_group_kind(group, name).filter(|kind| is_served(*kind, version)) {
        return Ok(Some(kind));
    }
    // An Ingress of another version may be any controller's, and is not ours to correct.
    let known = || Kind::WATCHED.into_iter().filter(|kind| kind.group() != NETWORKING_GROUP);
    let in_group = || known().filter(|kind| !group.is_empty() && kind.group() == group);
    // Other projects have a Gateway or a CloudflareTunnel too, under groups of their own.
    let claims = |kind: &Kind| match kind.group() {
        "" => false,
        ours => group.is_empty() || strsim::osa_distance(&group.to_lowercase(), ours) <= 2,
    };
    let is_meant =
        |kind: &Kind| kind.name() == name || (kind.group() != group && kind.name().eq_ignore_ascii_case(name));
    let fault = if let Some(kind) = known().filter(claims).find(is_meant) {
        let fix = format!("use {}", kind.resource().api_version);
        Fault::schema("apiVersion", format!("{api_version:?} has no kind {kind}"), fix)
    } else if in_group().any(|kind| kind.is_custom() || kind.name().eq_ignore_ascii_case(name)) {
        let fix = match nearest(name, in_group().map(Kind::name)) {
            Some(near) => format!("write {near}"),
            None => format!("use one of {}", in_group().map(Kind::name).collect::<Vec<_>>().join(", ")),
        };
        Fault::schema("kind", format!("{group} has no kind {name:?}"), fix)
    } else {
        return Ok(None);
    };
    Err(Box::new(fault))
}

fn is_served(kind: Kind, version: &str) -> bool {
    kind == Kind::ServiceImport
        || kind.versions().any(|known| known == version)
        || (kind.group() == GATEWAY_GROUP && version == "v1beta1")
}

/// The known name that `typed` is most likely a slip for.
pub(crate) fn nearest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let distances = known.map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name));
    distances.min().filter(|(distance, name)| *distance <= (name.len() / 3).max(1)).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn slips_in_our_names_are_faults_and_other_projects_kinds_are_not() {
        for (api_version, kind, expected) in [
            ("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", Ok(Some(Kind::ReferenceGrant))),
            ("gateway.networking.k8s.io/v1alpha2", "TCPRoute", Ok(Some(Kind::TcpRoute))),
            ("gateway.networking.k8s.io/v9", "TCPRoute", Err("use gateway.networking.k8s.io/v1")),
            ("networking.istio.io/v1", "Gateway", Ok(None)),
            ("serving.knative.dev/v1", "Service", Ok(None)),
            ("gateway.networking.k8s.io/v1", "TLSRoute", Ok(None)),
            ("", "", Ok(None)),
            ("cfgate.io/v1", "CloudflareDNS", Err("use cfgate.io/v1alpha1")),
            ("cfgate.oi/v1alpha1", "CloudflareDNS", Err("use cfgate.io/v1alpha1")),
            ("CFGATE.IO/V1ALPHA1", "CLOUDFLAREDNS", Err("use cfgate.io/v1alpha1")),
            ("networking.k8s.io/v1", "Ingress", Ok(Some(Kind::Ingress))),
            ("networking.k8s.io/v1beta1", "Ingress", Ok(None)),
            ("", "HTTPRoute", Err("use gateway.networking.k8s.io/v1")),
            ("cfgate.io/v1alpha1", "CloudflareDns", Err("write CloudflareDNS")),
            ("gateway.networking.k8s.io/v1", "HttpRoute", Err("write HTTPRoute")),
        ] {
            let identity = identify(&json!({"apiVersion": api_version, "kind": kind})).map_err(|fault| fault.fix);
            assert_eq!(identity, expected.map_err(str::to_owned), "{api_version} {kind}");
        }
    }
}
