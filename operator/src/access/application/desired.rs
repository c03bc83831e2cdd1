//! What a CloudflareAccessApplication asks Cloudflare to hold: one application for each target.

use std::collections::BTreeMap;

use flaregate_shared::access::{Resolution, Target};
use flaregate_shared::api::{CloudflareAccessApplication, SELF_HOSTED, TargetKind, TargetRef, given};
use flaregate_shared::dns::{Unconfirmed, unconfirmed};
use flaregate_shared::model::login::is_generated;
use flaregate_shared::routing::Binding;
use flaregate_shared::routing::tenancy::{Protector, namespaces_until};
use flaregate_shared::{Key, Snapshot};
use serde_json::{Value, json};

use crate::access::comparison::{comparable, same_domain, same_duration, sorted};
use crate::access::owner::{Owner, SHARED_TAG};
use crate::base::json::drop_nulls;
use crate::cloudflare::Fields;

const PUBLIC_POLICY: &str = "public path";
const LONGEST_SLUG: usize = 63;
const SETTINGS: [&str; 19] = [
    "type",
    "name",
    "tags",
    "allowed_idps",
    "app_launcher_visible",
    "http_only_cookie_attribute",
    "enable_binding_cookie",
    "skip_interstitial",
    "auto_redirect_to_identity",
    "path_cookie_attribute",
    "service_auth_401_redirect",
    "options_preflight_bypass",
    "same_site_cookie_attribute",
    "logo_url",
    "custom_deny_message",
    "custom_deny_url",
    "custom_non_identity_deny_url",
    "read_service_tokens_from_header",
    "cors_headers",
];

/// A policy's id at Cloudflare, and its precedence.
pub type Link = (String, i32);

#[derive(Clone, Debug, PartialEq)]
pub struct Desired {
    pub domain: String,
    pub target: TargetRef,
    pub body: Value,
    /// For the status, if it is the first to protect the hostname.
    pub namespaces: Vec<String>,
    /// It lifts the login from a path.
    pub is_public: bool,
    /// The hostname may be in use somewhere else. Only set for a generated application, which has the tunnel's token.
    pub unconfirmed: Option<Unconfirmed>,
}

/// Sorted by domain.
pub fn desired(
    object: &CloudflareAccessApplication,
    Resolution { targets, faults, .. }: &Resolution,
    links: &[Link],
    owner: &Owner,
    snapshot: &Snapshot,
) -> Vec<Desired> {
    let is_several = targets.iter().filter(|target| !target.is_public).count() > 1 || !faults.is_empty();
    let settings = object.spec.application.clone().unwrap_or_default();
    let stem = given(&settings.name).or(object.metadata.name.as_deref()).unwrap_or_default();
    let policies: Vec<Value> =
        links.iter().map(|(id, precedence)| json!({"id": id, "precedence": precedence})).collect();
    let cors = settings.cors_headers.as_ref().map(|cors| {
        let list = |items: Value| Some(items).filter(|items| *items != json!([]));
        json!({
            "allow_all_headers": cors.allow_all_headers,
            "allow_all_methods": cors.allow_all_methods,
            "allow_all_origins": cors.allow_all_origins,
            "allow_credentials": cors.allow_credentials,
            "allowed_headers": list(json!(cors.allowed_headers)),
            "allowed_methods": list(json!(cors.allowed_methods)),
            "allowed_origins": list(json!(cors.allowed_origins)),
            "max_age": cors.max_age,
        })
    });

    // `/admin` and `/admin/` are one application to Access.
    let distinct: BTreeMap<String, &Target> = targets.iter().rev().map(|it| (same_domain(&it.domain()), it)).collect();
    let one_for = |target: &Target| {
        let domain = target.domain();
        let mut body = json!({
            "type": if target.is_public { SELF_HOSTED } else { settings.application_type.as_str() },
            "name": if is_several || target.is_public { format!("{stem}-{}", slug(&domain)) } else { stem.to_owned() },
            "domain": domain,
            "destinations": [{"type": "public", "uri": domain}],
            "policies": policies,
            "tags": [SHARED_TAG, owner.tag()],
            "session_duration": settings.session_duration,
            "allowed_idps": settings.allowed_idps,
            "app_launcher_visible": settings.app_launcher_visible,
            "http_only_cookie_attribute": settings.http_only_cookie_attribute,
            "enable_binding_cookie": settings.enable_binding_cookie,
            "skip_interstitial": settings.skip_interstitial,
            "auto_redirect_to_identity": settings.auto_redirect_to_identity,
            "path_cookie_attribute": settings.path_cookie_attribute,
            "service_auth_401_redirect": settings.service_auth401_redirect,
            "options_preflight_bypass": settings.options_preflight_bypass,
            "same_site_cookie_attribute": settings.same_site_cookie_attribute,
            "logo_url": given(&settings.logo_url),
            "custom_deny_message": given(&settings.custom_deny_message),
            "custom_deny_url": given(&settings.custom_deny_url),
            "custom_non_identity_deny_url": given(&settings.custom_non_identity_deny_url),
            "read_service_tokens_from_header": given(&settings.read_service_tokens_from_header),
            "cors_headers": cors,
        });
        if target.is_public {
            let bypass =
                json!({"name": PUBLIC_POLICY, "decision": "bypass", "include": [{"everyone": {}}], "precedence": 1});
            let kept = [
                "type",
                "name",
                "domain",
                "destinations",
                "tags",
                "session_duration",
                "http_only_cookie_attribute",
                "same_site_cookie_attribute",
            ];
            body = kept.into_iter().map(|name| (name, body.get(name).cloned())).collect();
            json_patch::merge(&mut body, &json!({"policies": [bypass], "app_launcher_visible": false}));
        }
        drop_nulls(&mut body);
        let Target { reference, hostname, .. } = target;
        let key = Key::new(reference.namespace.as_deref().unwrap_or_default(), &reference.name);
        let targeted = snapshot.route_of(reference.kind.into(), &key);
        let route = match reference.kind {
            _ if !target.is_whole_host() => None,
            TargetKind::Gateway => Protector::of(hostname, snapshot).map(|protector| protector.route),
            _ => targeted.map(|route| &**route),
        };
        let namespaces = route.map(|route| namespaces_until(route, hostname, snapshot)).unwrap_or_default();
        let annotated = targeted.filter(|_| is_generated(object));
        let unconfirmed = annotated.and_then(|route| unconfirmed(&Binding::of(route, snapshot), hostname, snapshot));
        Desired { domain, target: reference.clone(), body, namespaces, is_public: target.is_public, unconfirmed }
    };
    distinct.into_values().map(one_for).collect()
}

fn slug(domain: &str) -> String {
    let dashed: String =
        domain.to_lowercase().chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    let cut: String = dashed.trim_matches('-').chars().take(LONGEST_SLUG).collect();
    Some(cut.trim_matches('-')).filter(|slug| !slug.is_empty()).unwrap_or("target").to_owned()
}

/// Everything that an application covers, each with a `type` and, if that is `public`, a `uri`.
pub fn destinations(application: &Fields) -> Vec<Fields> {
    let public = |uri: &str| Fields::of(&json!({"type": "public", "uri": uri}));
    let listed = application.list("destinations").iter().map(|destination| {
        let mut typed = json!({"type": "public"});
        json_patch::merge(&mut typed, destination);
        Fields::of(&typed)
    });
    let mut all: Vec<Fields> = listed.collect();
    // The older fields say the same again, or stand alone.
    for uri in application.texts("self_hosted_domains").chain([application.text("domain")]) {
        if !uri.is_empty() && !all.iter().any(|known| same_domain(known.text("uri")) == same_domain(uri)) {
            all.push(public(uri));
        }
    }
    all
}

/// An application, ours or Cloudflare's, as the two are compared.
pub fn view(application: &Fields) -> Value {
    let destinations = destinations(application).into_iter().map(|destination| {
        let mut view = comparable(&destination, &["type", "overrides"]);
        view.insert("uri".to_owned(), same_domain(destination.text("uri")).into());
        view.into()
    });
    // A policy of the application's own gets a new id at each write, so what it says is compared.
    let links = application.list("policies").iter().map(Fields::of).map(|link| {
        if link.text("name") == PUBLIC_POLICY && *link.get("reusable") != true {
            return json!([link.get("decision"), link.list("include"), link.list("exclude"), link.list("require")]);
        }
        comparable(&link, &["id", "precedence"]).into()
    });
    let mut view = comparable(application, &SETTINGS);
    view.insert("domain".to_owned(), same_domain(application.text("domain")).into());
    view.insert("destinations".to_owned(), sorted(destinations));
    view.insert("policies".to_owned(), sorted(links));
    view.insert("session_duration".to_owned(), same_duration(application.text("session_duration")).into());
    view.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slugs_are_those_that_cfgate_gives() {
        assert_eq!(slug("*.Example.com/a_b/"), "example-com-a-b");
        assert_eq!(slug(&format!("{}.example.com", "a".repeat(62))), "a".repeat(62));
        assert_eq!(slug("*"), "target");
    }

    #[test]
    fn respelling_is_no_drift_but_a_hole_in_the_protection_is() {
        let ours =
            json!({"domain": "a.b/x", "session_duration": "60m", "tags": ["b", "a"], "skip_interstitial": false});
        let remote = |edit: Value| {
            let destinations = json!([{"type": "public", "uri": "A.b/x/"}]);
            let mut remote =
                json!({"domain": "A.b/x/", "destinations": destinations, "session_duration": "1h", "tags": ["a", "b"]});
            json_patch::merge(&mut remote, &edit);
            view(&Fields::of(&remote))
        };
        assert_eq!(remote(json!({"allowed_idps": [], "aud": "1"})), view(&Fields::of(&ours)));
        for edit in [
            json!({"destinations": [{"type": "public", "uri": "a.b/x", "overrides": [{"behavior": "public"}]}]}),
            json!({"self_hosted_domains": ["c.d"]}),
            json!({"options_preflight_bypass": true}),
            json!({"policies": [{"id": "1", "precedence": 1}]}),
        ] {
            assert_ne!(remote(edit.clone()), view(&Fields::of(&ours)), "{edit}");
        }
    }
}
