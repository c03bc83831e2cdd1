//! The names that a wildcard leaves without a login: in Access `*` is one label, and in DNS and a tunnel any number.

use super::{Target, resolve_targets, target_references};
use crate::api::CloudflareAccessApplication;
use crate::model::route::Route;
use crate::routing::Binding;
use crate::{Hostname, Key, Kind, Snapshot};

/// A name that a route serves, and that an application seems to protect but does not.
pub(crate) struct Exposure {
    application: Key,
    wildcard: Hostname,
    served: Hostname,
}

impl Exposure {
    /// What the route does, as the rest of a sentence about it.
    pub fn problem(&self) -> String {
        let Self { application, wildcard, served } = self;
        let name = served
            .as_str()
            .strip_prefix('*')
            .map_or_else(|| served.to_string(), |rest| format!("names such as a.b{rest}"));
        format!(
            "serves {name} with no login, since {wildcard} in CloudflareAccessApplication {application} covers one label"
        )
    }
}

/// Whether a tunnel's rule for `wildcard` takes some of `name` that an application for `wildcard` does not.
fn is_too_deep(name: &Hostname, wildcard: &Hostname) -> bool {
    wildcard.is_wildcard() && wildcard.covers(name) && !access_covers(wildcard, name)
}

fn access_covers(domain: &Hostname, name: &Hostname) -> bool {
    !name.is_wildcard() && (domain == name || name.wildcards().next().as_ref() == Some(domain))
}

/// A quick test that spares binding most routes.
pub(crate) fn may_be_too_deep(route: &Route, targets: &[Target]) -> bool {
    let is_suspect = |name: &Hostname| name.is_wildcard() || targets.iter().any(|it| is_too_deep(name, &it.hostname));
    route.hostnames.is_empty() || route.hostnames.iter().any(is_suspect)
}

/// The first exposure of a route by `reviewed`, or else by any application that targets the route or its Gateways.
pub(crate) fn exposure(
    binding: &Binding<'_>,
    reviewed: Option<&CloudflareAccessApplication>,
    snapshot: &Snapshot,
) -> Option<Exposure> {
    let route = binding.route;
    // An Access-required route answers 503 wherever it has no login.
    if route.options.access_required.is_some() {
        return None;
    }
    let admitted = || binding.attachments.iter().filter_map(|it| Some((it.gateway, it.listeners.as_ref().ok()?)));
    let listeners = admitted().flat_map(|(gateway, _)| &gateway.listeners);
    let domains = listeners.filter_map(|listener| listener.valid_hostname()).chain(&route.hostnames);
    let wildcards: Vec<&Hostname> = domains.filter(|domain| domain.is_wildcard()).collect();
    let served = binding.attachments.iter().flat_map(|attachment| {
        let names = attachment.listeners.iter().flat_map(|admitted| &admitted.hostnames);
        // The proxy keeps an Ingress's wildcard to one label, as Access does.
        names.map(|name| (name, attachment.is_proxied(snapshot) && route.labels_of(name).is_some()))
    });
    let is_suspect = |name: &Hostname, is_bounded: bool| {
        wildcards.iter().any(|wildcard| is_too_deep(name, wildcard) && !(is_bounded && *wildcard == name))
    };
    let suspects = Vec::from_iter(served.filter(|(name, is_bounded)| is_suspect(name, *is_bounded)).map(|it| it.0));
    if suspects.is_empty() {
        return None;
    }

    let reviewed_key = reviewed.map(|application| Key::of(&application.metadata));
    let stored = snapshot.applications().filter(|(key, _)| Some(*key) != reviewed_key.as_ref());
    let concerned = reviewed.into_iter().chain(stored.map(|(_, application)| &**application)).filter(|application| {
        target_references(application).iter().any(|(_, reference)| match reference.to {
            Kind::Gateway => admitted().any(|(gateway, _)| gateway.key == reference.target),
            kind => (kind, &reference.target) == (route.kind, &route.key),
        })
    });
    let protections: Vec<(Key, Vec<Target>)> =
        concerned.map(|it| (Key::of(&it.metadata), resolve_targets(it, Some(route), snapshot).targets)).collect();
    let is_protected = |name: &Hostname, path: &str| {
        let mut targets = protections.iter().flat_map(|(_, targets)| targets);
        targets.any(|it| access_covers(&it.hostname, name) && (it.is_whole_host() || it.path == path))
    };
    let mut blamed = protections.iter().filter(|(key, _)| reviewed_key.as_ref().is_none_or(|own| own == key));
    blamed.find_map(|(application, targets)| {
        targets.iter().find_map(|Target { hostname, path, .. }| {
            let served = suspects.iter().find(|name| is_too_deep(name, hostname) && !is_protected(name, path))?;
            Some(Exposure { application: application.clone(), wildcard: hostname.clone(), served: (*served).clone() })
        })
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::snapshot;
    use crate::{Kind, Rule, rules};

    const WORLD: &str = "
{kind: GatewayClass, metadata: {name: c}, spec: {controllerName: cfgate.io/cloudflare-tunnel-controller}}
---
kind: CloudflareTunnel
metadata: {name: t, namespace: team}
spec: {tunnel: {name: t}, cloudflare: {accountName: a, secretRef: {name: s}}}
---
kind: Gateway
metadata: {name: gw, namespace: team, annotations: {cfgate.io/tunnel-ref: t}}
spec: {gatewayClassName: c, listeners: [{name: http, protocol: HTTP, port: 80, hostname: '*.example.com'}]}
";

    /// The kinds that are warned, given one route and an application for each of `specs`.
    fn warned(hostnames: &str, specs: &[&str]) -> Vec<Kind> {
        let mut yaml = format!(
            "{WORLD}---\nkind: HTTPRoute\nmetadata: {{name: web, namespace: team}}\n\
             spec: {{parentRefs: [{{name: gw}}], hostnames: {hostnames}}}\n"
        );
        for (index, spec) in specs.iter().enumerate() {
            yaml += &format!(
                "---\nkind: CloudflareAccessApplication\nmetadata: {{name: a{index}, namespace: team}}\n\
                 spec: {{policyRefs: [], {spec}}}\n"
            );
        }
        let snapshot = snapshot(&yaml);
        let is_warned = |kind: &Kind| {
            snapshot.all(*kind).flat_map(|(_, it)| rules::check(it, &snapshot)).any(|it| it.rule == Rule::WildcardDepth)
        };
        [Kind::HttpRoute, Kind::AccessApplication].into_iter().filter(is_warned).collect()
    }

    #[test]
    fn route_and_application_are_warned_just_when_a_deeper_name_is_served_with_no_login() {
        let (gateway, route) = ("targetRef: {kind: Gateway, name: gw}", "targetRef: {kind: HTTPRoute, name: web}");
        let one_path = &format!("{route}, application: {{path: /admin}}");
        for (hostnames, specs, is_exposed) in [
            ("[a.example.com]", &[gateway][..], false),
            ("[a.b.example.com]", &[gateway], true),
            ("[a.b.example.com]", &[gateway, route], false),
            ("[a.b.example.com]", &[gateway, one_path], true),
            ("[a.b.example.com]", &[], false),
            ("[a.b.example.org]", &[gateway], false),
            ("[]", &[gateway], true),
            ("['*.b.example.com']", &[gateway], true),
            ("['*.example.com']", &[route], true),
        ] {
            let expected = if is_exposed { vec![Kind::HttpRoute, Kind::AccessApplication] } else { Vec::new() };
            assert_eq!(warned(hostnames, specs), expected, "{hostnames} under {specs:?}");
        }
    }
}
