//! Rules for our IngressClasses, and what there is to say of an Ingress beyond what holds for any route.

use crate::model::ingress::{CLASS_FIELD, IngressClass, PARAMETERS};
use crate::routing::{Binding, catch_all};
use crate::{Finding, Key, Kind, Reference, Rule, Snapshot};

pub(super) fn check_class(class: &IngressClass, snapshot: &Snapshot) -> Result<(), Finding> {
    let (own, key) = (Key::of(&class.metadata), class.gateway.as_ref().map_err(Clone::clone)?);
    let reference = Reference::new(PARAMETERS, (Kind::IngressClass, &own), (Kind::Gateway, key));
    let gateway = snapshot.gateway(key).ok_or_else(|| reference.not_found())?;
    if snapshot.manages(gateway) {
        return Ok(());
    }
    let problem = format!("Gateway {key} is not of a GatewayClass of flaregate's");
    Err(Finding::new(Rule::IngressClass, PARAMETERS, problem, "name a Gateway that is").into_warning())
}

/// Nothing for a route of another kind.
pub fn check_ingress(binding: &Binding<'_>, snapshot: &Snapshot) -> Vec<Finding> {
    let route = binding.route;
    let Some(class) = snapshot.class_of(route) else { return Vec::new() };
    let mut findings = route.remarks.clone();
    if let Err(Finding { field, problem, .. }) = check_class(class, snapshot) {
        let problem = format!("IngressClass {} has no Gateway to use ({field}: {problem})", Key::of(&class.metadata));
        findings.push(Finding::new(Rule::RouteNotAttached, CLASS_FIELD, problem, "repair the class"));
    }
    for attachment in &binding.attachments {
        let served = || attachment.listeners.iter().flat_map(|admitted| &admitted.hostnames);
        if route.catch_alls().next().is_some()
            && let Some(shared) = served().find(|name| !catch_all::may_catch(route, name, attachment.gateway, snapshot))
        {
            findings.push(catch_all::refusal(route, shared.as_str()));
        }
        if !attachment.is_proxied(snapshot)
            && let Some(wildcard) = served().find(|name| route.labels_of(name).is_some())
        {
            let problem = format!("cloudflared lets {wildcard} stand for any number of labels, and not for one alone");
            let fix = "list exact hosts, or set spec.proxy.enabled: true on the CloudflareTunnel";
            findings.push(Finding::new(Rule::IngressWildcard, route.hostnames_field(), problem, fix));
        }
    }
    findings
}
