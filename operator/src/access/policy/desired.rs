//! What a CloudflareAccessPolicy asks Cloudflare to hold.

use std::collections::BTreeMap;

use flaregate_shared::access::{Selector, selectors};
use flaregate_shared::api::{AccessRule, CloudflareAccessPolicySpec, given};
use serde_json::{Map, Value, json};

use crate::access::comparison::{comparable, same_duration, sorted};
use crate::cloudflare::Fields;

/// What stands for the id of a token that does not exist yet.
const NEW_TOKEN: &str = "(the new token's id)";
const SETTINGS: [&str; 7] = [
    "name",
    "decision",
    "session_duration",
    "purpose_justification_required",
    "purpose_justification_prompt",
    "approval_required",
    "approval_groups",
];
/// The keys that our rules have inside. Cloudflare may add others, such as a display name.
const RULE_KEYS: [&str; 9] =
    ["ip", "id", "country_code", "token_id", "email", "domain", "identity_provider_id", "claim_name", "claim_value"];
/// The kinds of rule in which a name selects people.
const RULES_BY_NAME: [&str; 2] = ["github-organization", "okta"];
/// The kinds of rule that a CloudflareAccessPolicy can write.
const KNOWN_RULES: &str = "ip ip_list geo everyone any_valid_service_token service_token email email_list email_domain \
    oidc gsuite group github-organization okta azureAD login_method";

/// The body of the policy. `token_ids` are by declared name. The spec's faults must have been refused already.
pub fn body(spec: &CloudflareAccessPolicySpec, name: &str, token_ids: &BTreeMap<String, String>) -> Value {
    let rules = |written: &[AccessRule]| -> Vec<Value> {
        let parsed = written.iter().flat_map(|rule| selectors(rule, "", &spec.service_tokens, &mut Vec::new()));
        parsed.map(|selector| rule(selector, token_ids)).collect()
    };
    let approvers = spec.approval_groups.iter().map(|group| {
        json!({
            "approvals_needed": group.approvals_needed,
            "email_addresses": group.emails,
            "email_list_uuid": given(&group.email_list_uuid),
        })
    });
    let mut body = json!({
        "name": name,
        "decision": spec.decision,
        "include": rules(&spec.include),
        "exclude": rules(&spec.exclude),
        "require": rules(&spec.require),
        "session_duration": given(&spec.session_duration),
        "purpose_justification_required": spec.purpose_justification_required,
        "purpose_justification_prompt": given(&spec.purpose_justification_prompt),
        "approval_required": spec.approval_required,
        "approval_groups": approvers.collect::<Vec<_>>(),
    });
    crate::base::json::drop_nulls(&mut body);
    body
}

fn rule(selector: Selector, token_ids: &BTreeMap<String, String>) -> Value {
    match selector {
        Selector::Ip(network) => json!({"ip": {"ip": network.to_string()}}),
        Selector::IpList(id) => json!({"ip_list": {"id": id}}),
        Selector::Country(code) => json!({"geo": {"country_code": code}}),
        Selector::Everyone => json!({"everyone": {}}),
        Selector::AnyServiceToken => json!({"any_valid_service_token": {}}),
        Selector::ServiceTokenId(id) => json!({"service_token": {"token_id": id}}),
        Selector::DeclaredToken(name) => {
            json!({"service_token": {"token_id": token_ids.get(&name).map_or(NEW_TOKEN, String::as_str)}})
        }
        Selector::Email(email) => json!({"email": {"email": email}}),
        Selector::EmailList(id) => json!({"email_list": {"id": id}}),
        Selector::EmailDomain(domain) => json!({"email_domain": {"domain": domain}}),
        Selector::OidcClaim { provider, name, value } => {
            json!({"oidc": {"identity_provider_id": provider, "claim_name": name, "claim_value": value}})
        }
        Selector::GsuiteGroup { provider, email } => {
            json!({"gsuite": {"identity_provider_id": provider, "email": email}})
        }
        Selector::Group(id) => json!({"group": {"id": id}}),
        Selector::GithubOrganization { provider, name, team } => {
            json!({"github-organization": {"identity_provider_id": provider, "name": name, "team": team}})
        }
        Selector::OktaGroup { provider, name } => json!({"okta": {"identity_provider_id": provider, "name": name}}),
        Selector::EntraGroup { provider, id } => json!({"azureAD": {"identity_provider_id": provider, "id": id}}),
        Selector::LoginMethod(id) => json!({"login_method": {"id": id}}),
    }
}

/// Why a policy, in Cloudflare's form, is no protection.
pub fn weakness(policy: &Fields) -> Option<&'static str> {
    let includes = |kind: &str| policy.list("include").iter().any(|rule| rule.get(kind).is_some_and(Value::is_object));
    match policy.text("decision") {
        "bypass" => Some("bypasses Access"),
        "allow" | "non_identity" if includes("everyone") => Some("admits everyone"),
        "allow" | "non_identity" | "deny" if KNOWN_RULES.split(' ').any(includes) => None,
        "allow" | "non_identity" | "deny" => Some("includes no rule of a known kind"),
        _ => Some("has an unknown decision"),
    }
}

pub fn spec_weakness(spec: &CloudflareAccessPolicySpec) -> Option<&'static str> {
    weakness(&Fields::of(&body(spec, "", &BTreeMap::new())))
}

/// A policy, ours or Cloudflare's, as the two are compared.
pub fn view(policy: &Fields) -> Value {
    let mut view = comparable(policy, &SETTINGS);
    if let Some(session) = view.get_mut("session_duration") {
        *session = same_duration(policy.text("session_duration")).into();
    }
    for list in ["include", "exclude", "require"].into_iter().filter(|list| !policy.list(list).is_empty()) {
        view.insert(list.to_owned(), sorted(policy.list(list).iter().map(rule_view)));
    }
    view.into()
}

/// Whether Cloudflare's policy differs from `body`, taking a `body` without a session duration to ask for `unset`.
pub fn differs(remote: &Fields, body: &Value, unset: Option<&str>) -> bool {
    let (remote, mut wanted) = (view(remote), view(&Fields::of(body)));
    if let (Some(time), Some(fields)) = (unset, wanted.as_object_mut())
        && remote.get("session_duration").is_some()
    {
        fields.entry("session_duration").or_insert(same_duration(time).into());
    }
    remote != wanted
}

fn rule_view(rule: &Value) -> Value {
    let kinds = rule.as_object().into_iter().flatten().map(|(kind, content)| {
        let named: &[&str] = if RULES_BY_NAME.contains(&kind.as_str()) { &["name", "team"] } else { &[] };
        let mut content = comparable(&Fields::of(content), &[&RULE_KEYS, named].concat());
        for (_, value) in content.iter_mut().filter(|(key, _)| matches!(key.as_str(), "email" | "domain")) {
            *value = value.as_str().unwrap_or_default().to_lowercase().into();
        }
        (kind.clone(), Value::Object(content))
    });
    kinds.collect::<Map<_, _>>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(spec: Value) -> Value {
        let mut whole = json!({"cloudflareRef": {"name": "s"}, "name": "p"});
        json_patch::merge(&mut whole, &spec);
        body(&serde_json::from_value(whole).unwrap(), "p", &BTreeMap::from([("ci".into(), "id-of-ci".into())]))
    }

    #[test]
    fn each_element_of_a_list_becomes_a_rule_and_a_declared_token_its_id() {
        let body = written(json!({
            "include": [{"country": {"codes": ["de", "FR"]}}, {"serviceToken": {"name": "ci"}}],
            "serviceTokens": [{"name": "ci", "secretRef": {"name": "ci"}}],
        }));
        let geo = |code| json!({"geo": {"country_code": code}});
        assert_eq!(body["include"], json!([geo("DE"), geo("FR"), {"service_token": {"token_id": "id-of-ci"}}]));
    }

    #[test]
    fn order_and_spelling_are_no_drift_but_every_edit_is() {
        let body =
            written(json!({"include": [{"email": {"addresses": ["a@b.c", "d@b.c"]}}], "sessionDuration": "90m"}));
        let remote = |edit: Value| {
            let include = json!([{"email": {"email": "D@b.c"}}, {"email": {"email": "a@b.c"}}]);
            let mut remote = json!({"name": "p", "decision": "allow", "include": include, "session_duration": "1h30m", "app_count": 2});
            json_patch::merge(&mut remote, &edit);
            Fields::of(&remote)
        };
        assert!(!differs(&remote(json!({})), &body, None));
        for edit in [
            json!({"decision": "bypass"}),
            json!({"include": [{"email": {"email": "a@b.c"}}, {"email": {"email": "d@b.c"}}, {"everyone": {}}]}),
            json!({"exclude": [{"certificate": {}}]}),
            json!({"session_duration": null}),
            json!({"approval_required": true}),
        ] {
            assert!(differs(&remote(edit.clone()), &body, None), "{edit}");
        }
    }

    #[test]
    fn a_day_is_not_the_same_as_no_session_duration_unless_cloudflare_fills_it_in() {
        let [none, day, hour] =
            [None, Some("24h"), Some("1h")].map(|time| written(json!({"include": [], "sessionDuration": time})));
        for (remote, wanted, unset, expected) in [
            (&day, &none, None, true),
            (&none, &day, None, true),
            (&day, &none, Some("24h0m0s"), false),
            (&none, &none, Some("24h"), false),
            (&hour, &none, Some("24h"), true),
            (&none, &day, Some("24h"), true),
        ] {
            assert_eq!(differs(&Fields::of(remote), wanted, unset), expected, "{remote} for {wanted} with {unset:?}");
        }
    }
}
