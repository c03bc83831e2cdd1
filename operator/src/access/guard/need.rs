//! What each Access-required host of a tunnel relies on, if the cluster's objects can vouch for it at all.

use std::collections::BTreeMap;
use std::sync::Arc;

use flaregate_shared::access::{
    application_credentials, policy_references, public_paths, required_application, requirement_on,
};
use flaregate_shared::api::{
    AccessDependency, AccessPolicyDependency, CloudflareAccessApplication, CloudflareAccessPolicy, given,
};
use flaregate_shared::routing::{Action, Binding, Entry, PlaneId};
use flaregate_shared::{Finding, Hostname, Key, Kind, Snapshot};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::access::application::{POLICIES_RESOLVED, SYNCED};
use crate::access::policy::{linkable_id, spec_weakness};
use crate::cloudflare::TunnelApi;
use crate::control::conditions::{READY, find, is_current};
use crate::document::RouteHost;

#[derive(Clone)]
pub struct Need {
    /// The application that the route names, which differs where it shares another route's.
    pub required: Key,
    pub application: Arc<CloudflareAccessApplication>,
    /// Those that exist.
    pub policies: Vec<Arc<CloudflareAccessPolicy>>,
    missing_policy: Option<String>,
}

/// What Cloudflare must be found to hold for one host.
pub struct Expectation {
    pub application_id: String,
    /// As the application's status has it.
    pub audience: String,
    pub receipt: AccessDependency,
    pub public_paths: Vec<String>,
    /// Why a policy is not as its spec says, and why the application is not.
    pub unready: [Option<String>; 2],
    /// The same, if that is no passing state.
    pub failure: Option<String>,
}

/// If one match of a route is outside what Access can check, the whole route is denied on that host.
pub fn needs(tunnel: &Key, is_proxied: bool, snapshot: &Snapshot) -> BTreeMap<RouteHost, Result<Need, String>> {
    let routes = snapshot.routes_through(tunnel).filter(|route| route.options.access_required.is_some());
    let mut needs = BTreeMap::new();
    let planes = [PlaneId::Tunnel(tunnel.clone())];
    let entries = routes
        .map(|route| Binding::of(route, snapshot))
        .chain(Binding::leaving(tunnel, snapshot).into_iter().filter(|it| it.route.options.access_required.is_some()))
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
    let route = entry.route;
    let Some((required, reference)) =
        route.required_application().zip(requirement_on(route, &entry.hostname, snapshot))
    else {
        return Err(route
            .options
            .access_required
            .clone()
            .and_then(Result::err)
            .map(|it| it.to_string())
            .unwrap_or_default());
    };
    if entry.action == Action::Unavailable {
        return Err("the route is not accepted".to_owned());
    }
    required_application(&reference, entry, snapshot).map_err(|fault| fault.to_string())?;
    let application = snapshot.application(&reference.target).ok_or_else(|| reference.not_found().to_string())?;
    let cannot = |what: &str, fault: Finding| {
        format!("CloudflareAccessApplication {} cannot {what}: {}", reference.target, fault.problem)
    };
    let mut need = Need {
        required: required.clone(),
        application: application.clone(),
        policies: Vec::new(),
        missing_policy: None,
    };
    for (policy, _) in policy_references(application) {
        policy.authorize(snapshot).map_err(|fault| cannot("link its policies", fault))?;
        match snapshot.policy(&policy.target) {
            Some(found) => need.policies.push(found.clone()),
            None => need.missing_policy = Some(cannot("link its policies", policy.not_found())),
        }
    }
    let mut faults = application_credentials(application, snapshot).err().into_iter().flatten();
    faults.find(|fault| fault.grant.is_some()).map_or(Ok(need), |fault| Err(cannot("use its credentials", fault)))
}

impl Need {
    pub fn objects(&self) -> impl Iterator<Item = (Kind, Key)> {
        let policies = self.policies.iter().map(|policy| (Kind::AccessPolicy, Key::of(&policy.metadata)));
        policies.chain([(Kind::AccessApplication, Key::of(&self.application.metadata))])
    }

    /// Fails for what no JWT check makes up for: the application is going or lacks the host, or a policy is wide open.
    pub fn expectation(&self, host: &Hostname, tunnel: &TunnelApi) -> Result<Expectation, String> {
        let (metadata, key) = (&self.application.metadata, Key::of(&self.application.metadata));
        let fault = |what: &str| format!("CloudflareAccessApplication {key} {what}");
        if metadata.deletion_timestamp.is_some() {
            return Err(fault("is being deleted"));
        }
        let policies = self.policies.iter().map(|policy| dependency(policy)).collect::<Result<_, _>>()?;
        let status = self.application.status.clone().unwrap_or_default();
        let unlinkable = self.policies.iter().find_map(|policy| linkable_id(policy, &tunnel.account).err());
        let own = (!is_current(&status.conditions, READY, metadata.generation)).then(|| {
            let ready = find(&status.conditions, READY).filter(|ready| ready.status == "False");
            fault(&ready.map_or_else(|| "is not Ready".to_owned(), |ready| format!("is not Ready: {}", ready.message)))
        });
        let unready = [self.missing_policy.clone().or(unlinkable.clone().map(|failure| failure.message)), own];
        let explained = |what: &str| unready.iter().flatten().next().cloned().unwrap_or_else(|| fault(what));
        if !given(&status.account_id).is_some_and(|account| account.eq_ignore_ascii_case(&tunnel.account)) {
            return Err(explained("is in another account than the tunnel"));
        }
        let entry = self.application.held().find(|entry| given(&entry.domain) == Some(host.as_str()));
        let (id, audience) = entry
            .and_then(|entry| given(&entry.id).zip(given(&entry.aud)))
            .ok_or_else(|| explained(&format!("does not protect {host} yet")))?;

        let policy_failure = self.policies.iter().find_map(|policy| {
            let failed = failed(&policy.status.as_ref()?.conditions, READY, policy.metadata.generation)?;
            Some(format!("CloudflareAccessPolicy {} is not Ready: {}", Key::of(&policy.metadata), failed.message))
        });
        // It waits for its policies at each of their edits, and they speak for themselves.
        let own_failure = failed(&status.conditions, SYNCED.name, metadata.generation)
            .filter(|failed| failed.reason != POLICIES_RESOLVED.false_reason)
            .map(|failed| fault(&format!("is not Ready: {}", failed.message)));
        let lasting = unlinkable.filter(|failure| !failure.is_wait).map(|failure| failure.message);
        let receipt = AccessDependency {
            namespace: key.namespace.to_string(),
            name: key.name.to_string(),
            uid: metadata.uid.clone(),
            account_id: tunnel.account.clone(),
            tunnel_id: tunnel.id.clone(),
            hostnames: vec![host.to_string()],
            policies,
            ..AccessDependency::default()
        };
        Ok(Expectation {
            application_id: id.to_owned(),
            audience: audience.to_owned(),
            receipt,
            public_paths: public_paths(&self.application).unwrap_or_default(),
            failure: self.missing_policy.clone().or(lasting).or(policy_failure).or(own_failure),
            unready,
        })
    }
}

fn failed<'a>(conditions: &'a [Condition], name: &str, generation: Option<i64>) -> Option<&'a Condition> {
    find(conditions, name).filter(|found| found.status == "False" && found.observed_generation == generation)
}

fn dependency(policy: &CloudflareAccessPolicy) -> Result<AccessPolicyDependency, String> {
    let key = Key::of(&policy.metadata);
    if let Some(why) = spec_weakness(&policy.spec) {
        return Err(format!("CloudflareAccessPolicy {key} {why}"));
    }
    Ok(AccessPolicyDependency {
        namespace: key.namespace.to_string(),
        name: key.name.to_string(),
        uid: policy.metadata.uid.clone(),
        policy_id: policy.status.as_ref().and_then(|status| status.policy_id.clone()),
    })
}
