//! Rules for CloudflareTunnel.

use k8s_openapi::api::core::v1::ResourceRequirements;

use super::{Rule, account};
use crate::api::{CloudflareTunnel, Cloudflared};
use crate::credentials::Credentials;
use crate::finding::{OrReport, quoted};
use crate::model::annotations::{ADOPT_EXISTING, ADOPT_FROM};
use crate::model::labels::{CONNECTOR_LABEL_KEYS, is_label_key, is_label_value};
use crate::model::origin::{H2cClash, Origin};
use crate::model::tuning::Tuning;
use crate::model::{duration, extra_args, pod_extras, quantity};
use crate::proxy::{ACCESS_PORT, ADMIN_PORT, TRAFFIC_PORT};
use crate::routing::{Binding, Fallback, private_networks, rule_backend};
use crate::{Finding, Key, Kind, Snapshot};

pub(super) fn check(tunnel: &CloudflareTunnel, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let key = Key::of(&tunnel.metadata);
    let credentials = Credentials::of_tunnel(tunnel);
    account::check(&credentials, snapshot, findings);
    Credentials::tunnel_fallback(tunnel).and_then(|fallback| fallback.authorize(snapshot).or_report(findings));
    check_origin_defaults(tunnel, findings);
    check_fallback(tunnel, findings);
    super::pod::check(&tunnel.spec, findings);
    if let Some(cloudflared) = &tunnel.spec.cloudflared {
        check_pod_labels(cloudflared, findings);
        let secrets = [Some(credentials.secret.clone()), Credentials::tunnel_fallback(tunnel).map(|it| it.secret)];
        let beside = secrets.iter().flatten().filter(|secret| secret.namespace == key.namespace);
        let beside: Vec<&str> = beside.map(|secret| &*secret.name).collect();
        findings.extend(pod_extras::faults("spec.cloudflared", cloudflared, &beside));
        check_resources("spec.cloudflared", cloudflared.resources.as_ref(), findings);
        findings.extend(extra_args::place(&cloudflared.extra_args, tunnel.spec.is_proxied()).findings);
    }
    check_resources("spec.proxy", tunnel.spec.proxy.as_ref().and_then(|proxy| proxy.resources.as_ref()), findings);
    findings.extend(private_networks::wanted(tunnel, snapshot.settings()).1);
    findings.extend(unidentified(tunnel));
    findings.extend(port_clash(tunnel));
    findings.extend(stranded_route(&key, tunnel, snapshot));
    findings.extend(namesake(&key, tunnel, &credentials, snapshot));
    findings.extend(broken_route(&key, tunnel, snapshot));
}

pub(super) fn check_update(new: &CloudflareTunnel, old: &CloudflareTunnel) -> Option<Finding> {
    let id = old.tunnel_id()?;
    let established = old.account_id().unwrap_or_default();
    let (field, problem) = if account::check_unchanged(&Credentials::of_tunnel(new), Some(established)).is_some()
        && new.spec.cloudflare.account_id != old.spec.cloudflare.account_id
    {
        (
            "spec.cloudflare.accountId",
            format!("a new tunnel will be made, and tunnel {id} stays behind in account {established}"),
        )
    } else if new.spec.tunnel != old.spec.tunnel && new.spec.tunnel.id.as_deref() != Some(id) {
        (new.spec.tunnel.locator().0, format!("editing it neither renames nor replaces tunnel {id}"))
    } else {
        return None;
    };
    Some(Finding::new(
        Rule::TunnelIdentityChanged,
        field,
        problem,
        "to move, create a second CloudflareTunnel and delete this one",
    ))
}

fn check_origin_defaults(tunnel: &CloudflareTunnel, findings: &mut Vec<Finding>) {
    let Some(defaults) = &tunnel.spec.origin_defaults else { return };
    let (field, written) = ("spec.originDefaults.connectTimeout", quoted(&defaults.connect_timeout));
    match duration::parse(&defaults.connect_timeout) {
        Err(_) => {
            let problem = format!("{written} is out of range");
            findings.push(Finding::new(Rule::ConnectorSetting, field, problem, "give a time such as 30s"));
        }
        Ok(time) if time.is_zero() => {
            let problem = format!("{written} is ignored, so the connector's own default applies");
            findings.push(Finding::new(Rule::NoEffect, field, problem, "give a time above zero, such as 30s"));
        }
        Ok(_) => {}
    }
    if Tuning::from_defaults(defaults, findings) != Tuning::default() && tunnel.spec.is_proxied() {
        let problem = "with spec.proxy the proxy dials the backends, and reads only connectTimeout, noTLSVerify, \
                       http2Origin, h2cOrigin and caPoolSecretRef";
        findings.push(Finding::new(Rule::NoEffect, "spec.originDefaults", problem, "remove the others"));
    }
    let field = "spec.originDefaults.h2cOrigin";
    findings.extend(Origin::default().h2c_clashes(Some(&tunnel.spec)).into_iter().map(|clash| match clash {
        H2cClash::StockImage => Finding::new(
            Rule::RoutesAffected,
            field,
            format!(
                "the image {} lacks h2c, so routes that do not turn it off answer 503",
                quoted(tunnel.spec.image())
            ),
            "use the default image, or set h2cOrigin: false",
        ),
        H2cClash::Http2 | H2cClash::Https => Finding::new(
            Rule::OriginClash,
            field,
            "it is true together with http2Origin",
            "keep h2cOrigin for HTTP/2 without TLS, or http2Origin for HTTP/2 over TLS",
        ),
    }));
}

fn check_fallback(tunnel: &CloudflareTunnel, findings: &mut Vec<Finding>) {
    let Some(fallback) = Fallback::of(&tunnel.spec).or_report(findings) else { return };
    let mut report = |rule: Rule, problem: &str, fix: &str| {
        findings.push(Finding::new(
            rule,
            "spec.fallbackTarget",
            format!("{} {problem}", quoted(fallback.service)),
            fix,
        ));
    };
    if fallback.h2c_clashes.contains(&H2cClash::Https) {
        let problem = "uses TLS, which spec.originDefaults.h2cOrigin rules out";
        report(Rule::OriginClash, problem, "use an http:// target, or ask for h2c route by route");
    }
    if tunnel.spec.is_proxied() && fallback.status().is_none() && fallback.upstream(&tunnel.spec).is_none() {
        let problem = "is built into cloudflared, and with spec.proxy the proxy answers instead";
        report(Rule::FallbackTarget, problem, "use http_status:CODE, or an http or https origin");
    } else if fallback.is_open_proxy() {
        let problem = "lets any visitor choose what the connector dials inside the cluster";
        report(Rule::OpenFallback, problem, "use http_status:404 unless Access guards every hostname");
    }
}

fn check_pod_labels(cloudflared: &Cloudflared, findings: &mut Vec<Finding>) {
    let mut refuse = |map: &str, key: &str, problem: &str, fix: &str| {
        let field = format!("spec.cloudflared.{map}[{}]", key.escape_debug());
        findings.push(Finding::new(Rule::ConnectorSetting, field, problem, fix));
    };
    let syntax = "use up to 63 letters, digits, \"-\", \"_\" and \".\"; a key may follow a DNS name and a slash";
    for (map, labels) in [("podLabels", &cloudflared.pod_labels), ("nodeSelector", &cloudflared.node_selector)] {
        for (key, value) in labels.iter().filter(|(key, value)| !is_label_key(key) || !is_label_value(value)) {
            refuse(map, key, &format!("{}: {} is no valid label", quoted(key), quoted(value)), syntax);
        }
    }
    for key in cloudflared.pod_labels.keys().filter(|key| CONNECTOR_LABEL_KEYS.contains(&key.as_str())) {
        refuse("podLabels", key, "the operator sets this label, and finds its pods by it", "remove it");
    }
    for key in cloudflared.pod_annotations.keys().filter(|key| !is_label_key(&key.to_ascii_lowercase())) {
        refuse("podAnnotations", key, "it is no valid annotation key", syntax);
    }
}

pub(super) fn check_resources(parent: &str, resources: Option<&ResourceRequirements>, findings: &mut Vec<Finding>) {
    let Some(resources) = resources else { return };
    for (list, amounts) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        for (name, written) in amounts.iter().flatten() {
            let limit = resources.limits.as_ref().and_then(|limits| limits.get(name));
            let limit = limit.and_then(|limit| Some((quoted(&limit.0), quantity::parse_milli(&limit.0)?)));
            let (problem, fix) = match (quantity::parse_milli(&written.0), limit) {
                _ if !super::pod::is_resource_name(name) => (
                    format!("is given for {}, which is no resource", quoted(name)),
                    "use cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME",
                ),
                (None, _) => ("is no quantity".to_owned(), "write an amount such as 500m or 256Mi"),
                (Some(amount), Some((limit, most))) if amount > most => {
                    (format!("is above the limit of {limit}"), "lower the request, or raise the limit")
                }
                _ => continue,
            };
            let field = format!("{parent}.resources.{list}[{}]", name.escape_debug());
            findings.push(
                Finding::new(Rule::ConnectorSetting, field, format!("{} {problem}", quoted(&written.0)), fix)
                    .about(fix),
            );
        }
    }
}

fn port_clash(tunnel: &CloudflareTunnel) -> Option<Finding> {
    let port = tunnel.spec.cloudflared.as_ref()?.metrics?.port;
    (tunnel.spec.is_proxied() && [TRAFFIC_PORT, ADMIN_PORT, ACCESS_PORT].map(i32::from).contains(&port)).then(|| {
        let problem = format!("the proxy in the same pod listens on port {port}");
        Finding::new(Rule::ConnectorSetting, "spec.cloudflared.metrics.port", problem, "choose another port")
    })
}

/// The first route that needs the proxy which this version switches off.
fn stranded_route(key: &Key, tunnel: &CloudflareTunnel, snapshot: &Snapshot) -> Option<Finding> {
    snapshot.tunnel(key).filter(|stored| stored.spec.is_proxied() && !tunnel.spec.is_proxied())?;
    let mut admitted =
        snapshot.routes_through(key).filter(|route| Binding::of(route, snapshot).tunnels().contains(key));
    admitted.find_map(|route| {
        let backends = route.rules.iter().enumerate().flat_map(|rule| rule_backend(route, rule, snapshot).1);
        let mut faults = route.proxy_features().into_iter().chain(backends.map(|rejection| rejection.finding));
        let fault = faults.find(|fault| fault.rule == Rule::RouteFeature)?;
        let problem = format!("{} {} would no longer be served: {}", route.kind, route.key, fault.problem);
        Some(Finding::new(Rule::RoutesAffected, "spec.proxy", problem, "keep the proxy, or change the route first"))
    })
}

fn namesake(key: &Key, tunnel: &CloudflareTunnel, credentials: &Credentials, snapshot: &Snapshot) -> Option<Finding> {
    let same_account = |other: &CloudflareTunnel| match (tunnel.account_id(), other.account_id()) {
        (Some(own), Some(theirs)) => own.eq_ignore_ascii_case(theirs),
        _ => Credentials::of_tunnel(other).account == credentials.account,
    };
    let mut others = snapshot.tunnels().filter(|(other, _)| *other != key);
    let (field, wanted) = tunnel.spec.tunnel.locator();
    let is_same =
        |other: &CloudflareTunnel| other.spec.tunnel.locator().1 == wanted || other.tunnel_id() == Some(wanted);
    let of_class = snapshot.class_configs().find(|(_, config)| config.spec.tunnel_id.eq_ignore_ascii_case(wanted));
    let mut dedicated = snapshot.gateways().filter(|(_, it)| it.parameters.is_some() && it.named_tunnel().is_none());
    let of_gateway = dedicated.find(|(_, gateway)| gateway.held_tunnel() == Some(wanted));
    let plane = of_class.map(|(key, _)| (Kind::ClassConfig, key));
    if let Some((kind, key)) = plane.or(of_gateway.map(|(key, _)| (Kind::Gateway, key))) {
        let problem = format!("{kind} {key} runs a plane on this tunnel, which adopting it takes down");
        return Some(Finding::new(Rule::SharedTunnel, field, problem, "choose another tunnel"))
            .filter(|_| tunnel.tunnel_id().is_none());
    }
    let (other, _) = others.find(|(_, other)| is_same(other) && same_account(other))?;
    tunnel.tunnel_id().is_none().then(|| {
        let problem =
            format!("CloudflareTunnel {other} names the tunnel {} too, and only the first can hold it", quoted(wanted));
        Finding::new(Rule::SharedTunnel, field, problem, "choose another name, or point the Gateways at that object")
    })
}

fn unidentified(tunnel: &CloudflareTunnel) -> Option<Finding> {
    let fault = |field: &str, problem: &str, fix: &str| Finding::new(Rule::TunnelIdentity, field, problem, fix);
    if tunnel.spec.tunnel.locator().1.is_empty() {
        return Some(fault("spec.tunnel", "it has neither name nor id", "set name, or the id of a tunnel to adopt"));
    }
    let consents = [ADOPT_EXISTING, ADOPT_FROM].iter().any(|consent| consent.get(&tunnel.metadata).is_some());
    (tunnel.spec.tunnel.id.is_some() && tunnel.tunnel_id().is_none() && !consents).then(|| {
        let problem = "the tunnel is left alone without consent, since adopting replaces its whole configuration";
        fault("spec.tunnel.id", problem, "set the annotation cfgate.io/adopt-existing: \"true\"").into_warning()
    })
}

/// The first route that works on the stored tunnel and would not on this version.
fn broken_route(key: &Key, tunnel: &CloudflareTunnel, snapshot: &Snapshot) -> Option<Finding> {
    let stored = snapshot.tunnel(key).filter(|stored| stored.spec != tunnel.spec)?;
    snapshot.routes_through(key).find_map(|route| {
        let binding = Binding::of(route, snapshot);
        let works_now = binding.tunnels().contains(key) && binding.origin_faults(Some(stored)).is_empty();
        let fault = binding.origin_faults(Some(tunnel)).into_iter().next().filter(|_| works_now)?;
        let problem = format!("{} {} would answer 503: {}", route.kind, route.key, fault.problem);
        Some(Finding::new(
            Rule::RoutesAffected,
            "spec.originDefaults",
            problem,
            "change the route's annotations along with the tunnel",
        ))
    })
}
