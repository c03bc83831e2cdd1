//! Whether Cloudflare's applications really protect a whole host. Whatever is not understood counts as no.

use std::collections::HashMap;
use std::sync::Arc;

use flaregate_shared::api::{BROWSER_SSH, SELF_HOSTED};
use flaregate_shared::finding::quoted;

use crate::access::application::desired::destinations;
use crate::access::application::named;
use crate::access::comparison::{host_matches, host_of, same_domain};
use crate::access::policy::weakness;
use crate::cloudflare::{Fields, RemoteApplication};

/// The types of application that there are. One without a public destination has no say over any host.
const KNOWN_TYPES: &str =
    "app_launcher biso dash_sso infrastructure mcp mcp_portal proxy_endpoint rdp saas self_hosted ssh vnc warp";
/// The types of destination that are no public host, or that a public one outranks.
const OTHER_DESTINATIONS: &str = "private via_mcp_server_portal worker preview_worker all_workers all_preview_workers";

/// What Cloudflare has for a host whose application exists and admits only some.
pub struct Inspection<'a> {
    pub audience: &'a str,
    /// How the application differs from what its spec asks for.
    pub drift: Option<String>,
    /// Another application that may take some of the host's requests.
    pub overlap: Option<String>,
    /// One of which that cannot be told.
    pub opaque: Option<String>,
}

/// An account's applications, by the hosts that they have a say over.
#[derive(Default)]
pub struct Coverage<'a> {
    by_id: HashMap<&'a str, &'a RemoteApplication>,
    exact: HashMap<String, Vec<&'a RemoteApplication>>,
    patterns: Vec<(String, &'a RemoteApplication)>,
    /// One that might cover any host.
    opaque: Option<&'a RemoteApplication>,
}

impl<'a> Coverage<'a> {
    pub fn new(applications: &'a [Arc<RemoteApplication>]) -> Self {
        let mut coverage = Self::default();
        // A bookmark is only a link in the App Launcher.
        for application in applications.iter().filter(|it| it.fields.text("type") != "bookmark") {
            coverage.by_id.insert(&application.id, application);
            let is_among = |known: &str, name: &str| known.split(' ').any(|it| it == name);
            let mut all = destinations(&application.fields);
            all.retain(|destination| !is_among(OTHER_DESTINATIONS, destination.text("type")));
            let hosts: Vec<String> = all.iter().filter_map(host_of).collect();
            if hosts.len() < all.len() || (all.is_empty() && !is_among(KNOWN_TYPES, application.fields.text("type"))) {
                coverage.opaque.get_or_insert(application);
            }
            for host in hosts {
                if host.contains('*') {
                    coverage.patterns.push((host, application));
                } else {
                    coverage.exact.entry(host).or_default().push(application);
                }
            }
        }
        coverage
    }

    /// `public` are the paths at which `host` is meant to have other applications.
    pub fn inspect(
        &self,
        host: &str,
        id: &str,
        policy_ids: &[&str],
        public: &[String],
    ) -> Result<Inspection<'a>, String> {
        let own = self.by_id.get(id).ok_or_else(|| format!("Access application {id} does not exist at Cloudflare"))?;
        let at_cloudflare = |fault: &str| format!("at Cloudflare, {} {fault}", named(own));
        if ![SELF_HOSTED, BROWSER_SSH].contains(&own.fields.text("type")) || own.fields.text("aud").is_empty() {
            return Err(at_cloudflare("is no self-hosted application"));
        }
        for policy in own.fields.list("policies").iter().map(Fields::of) {
            if let Some(why) = weakness(&policy) {
                return Err(at_cloudflare(&format!("links the policy {}, which {why}", quoted(policy.text("name")))));
            }
        }
        let is_public = |to: &Fields| {
            same_domain(to.text("uri")).strip_prefix(host).is_some_and(|path| public.iter().any(|open| open == path))
        };
        let by_pattern = self.patterns.iter().filter(|(pattern, _)| host_matches(pattern, host)).map(|(_, it)| it);
        let mut others = self.exact.get(host).into_iter().flatten().chain(by_pattern).filter(|it| it.id != id);
        let overlap = others.find(|other| !destinations(&other.fields).iter().all(is_public));
        let overlap =
            overlap.map(|other| format!("{} also covers {host}, and could decide in its place", named(other)));
        let opaque = self
            .opaque
            .map(|it| format!("{} has a type or destination that is unknown, and may cover {host}", named(it)));
        let drift = drift(own, host, policy_ids).map(at_cloudflare);
        Ok(Inspection { audience: own.fields.text("aud"), drift, overlap: overlap.or(opaque.clone()), opaque })
    }
}

fn drift(application: &RemoteApplication, host: &str, policy_ids: &[&str]) -> Option<&'static str> {
    let (fields, covered) = (&application.fields, destinations(&application.fields));
    let is_whole_host = |to: &Fields| to.text("type") == "public" && same_domain(to.text("uri")) == host;
    let links = fields.list("policies");
    let is_linked = |id: &&str| application.policy_ids().any(|linked| linked == *id);
    if covered.is_empty() || !covered.iter().all(is_whole_host) {
        Some("does not have the whole host as its one destination")
    } else if covered.iter().any(|to| !to.list("overrides").is_empty()) {
        Some("exempts some paths")
    } else if *fields.get("options_preflight_bypass") == true {
        Some("lets OPTIONS requests through unchecked")
    } else {
        let is_exact = !links.is_empty() && links.len() == policy_ids.len() && policy_ids.iter().all(is_linked);
        (!is_exact).then_some("does not link exactly the policies of spec.policyRefs")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const HOST: &str = "a.example.com";

    fn policy(decision: &str, rule: &str) -> Value {
        json!({"policies": [{"id": "p", "decision": decision, "include": [{rule: {}}]}]})
    }

    fn verdict(own_edit: &Value, other: &Value) -> Result<String, String> {
        let mut own = json!({"id": "own", "aud": "audience", "type": "self_hosted", "domain": HOST});
        let mut theirs = json!({"id": "theirs", "name": "Theirs", "type": "self_hosted", "domain": "b.example.com"});
        json_patch::merge(&mut own, &policy("allow", "email"));
        json_patch::merge(&mut own, own_edit);
        json_patch::merge(&mut theirs, other);
        let all = [own, theirs].map(|it| Arc::new(serde_json::from_value(it).unwrap()));
        let found = Coverage::new(&all).inspect(HOST, "own", &["p"], &["/hooks".to_owned()])?;
        found.drift.or(found.overlap).map_or(Ok(found.audience.to_owned()), Err)
    }

    #[test]
    fn each_hole_in_the_application_denies() {
        for sound in
            [json!({}), json!({"type": "ssh"}), policy("non_identity", "service_token"), policy("deny", "everyone")]
        {
            assert_eq!(verdict(&sound, &json!({})), Ok("audience".into()), "{sound}");
        }
        for edit in [
            json!({"id": "replaced"}),
            json!({"type": "saas"}),
            json!({"domain": "a.example.com/admin"}),
            json!({"destinations": [{"type": "public", "uri": HOST, "overrides": [{"behavior": "public"}]}]}),
            json!({"options_preflight_bypass": true}),
            json!({"policies": []}),
            json!({"policies": [{"id": "another", "decision": "allow", "include": [{"email": {}}]}]}),
            json!({"policies": ["p"]}),
            policy("bypass", "ip"),
            policy("isolate", "ip"),
            policy("allow", "everyone"),
            policy("non_identity", "everyone"),
            policy("allow", "novel"),
        ] {
            assert!(verdict(&edit, &json!({})).is_err(), "{edit}");
        }
    }

    #[test]
    fn an_application_that_may_overlap_is_named_and_an_unrelated_one_is_harmless() {
        for other in [
            json!({"domain": "A.example.com/open"}),
            json!({"domain": "*.example.com"}),
            json!({"self_hosted_domains": ["a*.example.com/x"]}),
            json!({"domain": "a.example.com/hooks/more"}),
            json!({"destinations": [{"type": "novel"}]}),
            json!({"type": "novel", "domain": null}),
        ] {
            assert!(verdict(&json!({}), &other).is_err_and(|why| why.contains("\"Theirs\" (theirs)")), "{other}");
        }
        for other in [
            json!({"domain": "*.a.example.com"}),
            json!({"domain": "a.example.com/hooks"}),
            json!({"destinations": [{"type": "private", "cidr": "10.0.0.0/8"}], "domain": null}),
            json!({"type": "saas", "domain": null}),
            json!({"type": "infrastructure", "domain": null}),
            json!({"domain": "b*.example.com"}),
            json!({"domain": "example.com/a.example.com"}),
            json!({"type": "bookmark", "domain": "https://a.example.com"}),
        ] {
            assert!(verdict(&json!({}), &other).is_ok(), "{other}");
        }
    }
}
