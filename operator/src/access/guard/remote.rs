//! Whether Cloudflare's applications really protect a whole host. Whatever is not understood counts as no.

use std::collections::HashMap;
use std::sync::Arc;

use flaregate_shared::api::SELF_HOSTED;
use flaregate_shared::finding::quoted;
use serde_json::Value;

use crate::access::application::desired::destinations;
use crate::access::comparison::same_domain;
use crate::cloudflare::{Fields, RemoteApplication};

/// The kinds of rule that a CloudflareAccessPolicy can write.
const KNOWN_RULES: [&str; 12] = [
    "ip",
    "ip_list",
    "geo",
    "everyone",
    "any_valid_service_token",
    "service_token",
    "email",
    "email_list",
    "email_domain",
    "oidc",
    "gsuite",
    "group",
];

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
            let hosts: Option<Vec<String>> = destinations(&application.fields).iter().map(host_of).collect();
            let hosts = hosts.unwrap_or_default();
            if hosts.is_empty() {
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

    /// The audience of application `id`, if it alone decides every request for `host`, by just these policies.
    pub fn audience(&self, host: &str, id: &str, policy_ids: &[&str]) -> Result<&'a str, String> {
        let own = self.by_id.get(id).ok_or_else(|| format!("Access application {id} does not exist at Cloudflare"))?;
        if let Some(fault) = own_fault(own, host, policy_ids) {
            return Err(format!("at Cloudflare, {} {fault}", named(own)));
        }
        let by_pattern = self.patterns.iter().filter(|(pattern, _)| matches(pattern, host)).map(|(_, it)| it);
        if let Some(other) = self.exact.get(host).into_iter().flatten().chain(by_pattern).find(|it| it.id != id) {
            return Err(format!("{} also covers {host}, and could decide in its place", named(other)));
        }
        match self.opaque {
            Some(other) => Err(format!("{} has a private or unknown destination, which may be {host}", named(other))),
            None => Ok(own.fields.text("aud")),
        }
    }
}

fn named(application: &RemoteApplication) -> String {
    format!("the Access application {} ({})", quoted(application.fields.text("name")), application.id)
}

/// The host, or pattern for hosts, of a public destination.
fn host_of(destination: &Fields) -> Option<String> {
    let uri = destination.text("uri");
    let host = uri.strip_prefix("https://").or(uri.strip_prefix("http://")).unwrap_or(uri).split(['/', ':']).next()?;
    let host = host.parse().map_or_else(|_| host.to_lowercase(), |name: flaregate_shared::Hostname| name.to_string());
    (destination.text("type") == "public" && host.contains('.') && host.is_ascii()).then_some(host)
}

/// An asterisk stays within its label.
fn matches(pattern: &str, host: &str) -> bool {
    let label_matches = |(pattern, label): (&str, &str)| match pattern.split_once('*').zip(pattern.rsplit_once('*')) {
        Some(((start, _), (_, end))) => label.starts_with(start) && label.ends_with(end),
        None => pattern == label,
    };
    pattern.split('.').count() == host.split('.').count() && pattern.split('.').zip(host.split('.')).all(label_matches)
}

fn own_fault(application: &RemoteApplication, host: &str, policy_ids: &[&str]) -> Option<String> {
    let fields = &application.fields;
    let covered = destinations(fields);
    let is_whole_host = |to: &Fields| to.text("type") == "public" && same_domain(to.text("uri")) == host;
    let links = fields.list("policies");
    let is_linked = |id: &&str| application.policy_ids().any(|linked| linked == *id);
    let fault = if fields.text("type") != SELF_HOSTED || fields.text("aud").is_empty() {
        "is no self-hosted application"
    } else if covered.is_empty() || !covered.iter().all(is_whole_host) {
        "does not have the whole host as its one destination"
    } else if covered.iter().any(|to| !to.list("overrides").is_empty()) {
        "exempts some paths"
    } else if *fields.get("options_preflight_bypass") == true {
        "lets OPTIONS requests through unchecked"
    } else if links.is_empty() || links.len() != policy_ids.len() || !policy_ids.iter().all(is_linked) {
        "does not link exactly the policies of spec.policyRefs"
    } else {
        return links.iter().map(Fields::of).find_map(|policy| {
            weakness(&policy).map(|why| format!("links the policy {}, which {why}", quoted(policy.text("name"))))
        });
    };
    Some(fault.to_owned())
}

/// Why a policy, in Cloudflare's form, is no protection.
pub fn weakness(policy: &Fields) -> Option<&'static str> {
    let includes = |kind: &str| policy.list("include").iter().any(|rule| rule.get(kind).is_some_and(Value::is_object));
    match policy.text("decision") {
        "bypass" => Some("bypasses Access"),
        "allow" | "non_identity" if includes("everyone") => Some("admits everyone"),
        "allow" | "non_identity" | "deny" if KNOWN_RULES.into_iter().any(includes) => None,
        "allow" | "non_identity" | "deny" => Some("includes no rule of a known kind"),
        _ => Some("has an unknown decision"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
        Coverage::new(&all).audience(HOST, "own", &["p"]).map(str::to_owned)
    }

    #[test]
    fn each_hole_in_the_application_denies() {
        for sound in [json!({}), policy("non_identity", "service_token"), policy("deny", "everyone")] {
            assert_eq!(verdict(&sound, &json!({})), Ok("audience".into()), "{sound}");
        }
        for edit in [
            json!({"id": "replaced"}),
            json!({"type": "ssh"}),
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
            json!({"destinations": [{"type": "private", "cidr": "10.0.0.0/8"}]}),
            json!({"type": "saas", "domain": null}),
        ] {
            assert!(verdict(&json!({}), &other).is_err_and(|why| why.contains("\"Theirs\" (theirs)")), "{other}");
        }
        for other in [
            json!({"domain": "*.a.example.com"}),
            json!({"domain": "b*.example.com"}),
            json!({"domain": "example.com/a.example.com"}),
            json!({"type": "bookmark", "domain": "https://a.example.com"}),
        ] {
            assert!(verdict(&json!({}), &other).is_ok(), "{other}");
        }
    }
}
