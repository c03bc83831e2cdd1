//! What each Access-required host of a tunnel relies on, if the cluster's objects can vouch for it at all.

use std::collections::BTreeMap;
use std::sync::Arc;

use flaregate_shared::access::{required_application, requirement_reference};
use flaregate_shared::api::{
    AccessDependency, AccessPolicyDependency, CloudflareAccessApplication, CloudflareAccessPolicy, given,
};
use flaregate_shared::routing::{Action, Binding, Entry, PlaneId};
use flaregate_shared::{Hostname, Key, Kind, Snapshot};

use super::remote::weakness;
use crate::access::application::linked_policies;
use crate::access::policy::{desired, linkable_id};
use crate::cloudflare::{Fields, TunnelApi};
use crate::control::conditions::{READY, find, is_current};
use crate::document::RouteHost;

#[derive(Clone)]
pub struct Need {
    pub application: Arc<CloudflareAccessApplication>,
    pub policies: Vec<Arc<CloudflareAccessPolicy>>,
}

/// What Cloudflare must be found to hold for one host.
#[derive(PartialEq)]
pub struct Expectation {
    pub application_id: String,
    pub receipt: AccessDependency,
}

/// If one match of a route is outside what Access can check, the whole route is denied on that host.
pub fn needs(tunnel: &Key, is_proxied: bool, snapshot: &Snapshot) -> BTreeMap<RouteHost, Result<Need, String>> {
    let routes = snapshot.routes_through(tunnel).filter(|route| route.access_required.is_some());
    let mut needs = BTreeMap::new();
    let planes = [PlaneId::Tunnel(tunnel.clone())];
    let entries = routes
        .map(|route| Binding::of(route, snapshot))
        .flat_map(|binding| if is_proxied { binding.proxy_entries(&planes) } else { binding.entries(tunnel) });
    for entry in entries {
        let host = RouteHost::new(entry.route, &entry.hostname);
        if !matches!(needs.get(&host), Some(Err(_))) {
            needs.insert(host, need(&entry, snapshot));
        }
    }
    needs
}

fn need(entry: &Entry<'_>, snapshot: &Snapshot) -> Result<Need, String> {
    let Some(reference) = requirement_reference(entry.route) else {
        let fault = entry.route.access_required.clone().and_then(Result::err);
        return Err(fault.map(|fault| fault.to_string()).unwrap_or_default());
    };
    if entry.action == Action::Unavailable {
        return Err("the route is not accepted".to_owned());
    }
    required_application(&reference, entry, snapshot).map_err(|fault| fault.to_string())?;
    let application = snapshot.application(&reference.target).ok_or_else(|| reference.not_found().to_string())?;
    let policies = linked_policies(application, snapshot).map_err(|fault| {
        format!("CloudflareAccessApplication {} cannot link its policies: {}", reference.target, fault.problem)
    })?;
    Ok(Need { application: application.clone(), policies: policies.into_iter().map(|(policy, _)| policy).collect() })
}

impl Need {
    pub fn objects(&self) -> impl Iterator<Item = (Kind, Key)> {
        let policies = self.policies.iter().map(|policy| (Kind::AccessPolicy, Key::of(&policy.metadata)));
        policies.chain([(Kind::AccessApplication, Key::of(&self.application.metadata))])
    }

    /// Passes if the application and its policies are current, Ready, in the tunnel's account and not wide open.
    pub fn expectation(&self, host: &Hostname, tunnel: &TunnelApi) -> Result<Expectation, String> {
        let (metadata, key) = (&self.application.metadata, Key::of(&self.application.metadata));
        let fault = |what: &str| format!("CloudflareAccessApplication {key} {what}");
        if metadata.deletion_timestamp.is_some() {
            return Err(fault("is being deleted"));
        }
        let policies = self.policies.iter().map(|policy| dependency(policy, &tunnel.account));
        let policies = policies.collect::<Result<_, _>>()?;
        let stored = self.application.status.as_ref();
        let status = stored.filter(|status| is_current(&status.conditions, READY, metadata.generation));
        let status = status.ok_or_else(|| {
            let ready =
                stored.and_then(|status| find(&status.conditions, READY)).filter(|ready| ready.status == "False");
            fault(&ready.map_or_else(|| "is not Ready".to_owned(), |ready| format!("is not Ready: {}", ready.message)))
        })?;
        if !given(&status.account_id).is_some_and(|account| account.eq_ignore_ascii_case(&tunnel.account)) {
            return Err(fault("is in another account than the tunnel"));
        }
        let entry = status.applications.iter().find(|entry| given(&entry.domain) == Some(host.as_str()));
        let id =
            entry.and_then(|entry| given(&entry.id)).ok_or_else(|| fault(&format!("does not protect {host} yet")))?;
        let receipt = AccessDependency {
            namespace: key.namespace.to_string(),
            name: key.name.to_string(),
            uid: metadata.uid.clone(),
            account_id: tunnel.account.clone(),
            tunnel_id: tunnel.id.clone(),
            hostnames: vec![host.to_string()],
            pending: None,
            policies,
        };
        Ok(Expectation { application_id: id.to_owned(), receipt })
    }
}

fn dependency(policy: &CloudflareAccessPolicy, account: &str) -> Result<AccessPolicyDependency, String> {
    let key = Key::of(&policy.metadata);
    if let Some(why) = weakness(&Fields::of(&desired::body(&policy.spec, "", &BTreeMap::new()))) {
        return Err(format!("CloudflareAccessPolicy {key} {why}"));
    }
    Ok(AccessPolicyDependency {
        namespace: key.namespace.to_string(),
        name: key.name.to_string(),
        uid: policy.metadata.uid.clone(),
        policy_id: Some(linkable_id(policy, account).map_err(|failure| failure.message)?.to_owned()),
    })
}
