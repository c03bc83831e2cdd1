//! The `access/policies` endpoints, and what a policy may hold.

use ipnet::IpNet;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    Access, check_room, conflict,
    fields::{self, Kind},
    invalid, not_found, paging,
};
use crate::cloudflare::{
    ApiError, Quirks,
    ids::is_uuid,
    reply::{Answer, Reply},
    request::Context,
};

const POLICY_LIMIT: usize = 500;
pub(super) const RULE_LIMIT: usize = 1_000;
const IDP: &str = "identity_provider_id";

/// Rules that ask who the user is, which a `bypass` policy never learns.
const IDENTITY_RULES: [&str; 14] = [
    "auth_context",
    "auth_method",
    "azureAD",
    "cloudflare_account_member",
    "email",
    "email_domain",
    "email_list",
    "github-organization",
    "gsuite",
    "login_method",
    "oidc",
    "okta",
    "saml",
    "user_risk_score",
];

const SETTINGS: &[(&str, Kind)] = &[
    ("session_duration", Kind::Duration),
    ("purpose_justification_required", Kind::Flag(false)),
    ("purpose_justification_prompt", Kind::Text),
    ("approval_required", Kind::Flag(false)),
    ("approval_groups", Kind::Checked(|groups| groups.as_array().is_some_and(|it| it.iter().all(is_approval_group)))),
    ("isolation_required", Kind::Flag(false)),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub id: String,
    pub name: String,
    pub decision: String,
    pub include: Vec<Value>,
    pub exclude: Vec<Value>,
    pub require: Vec<Value>,
    /// Every other field, with defaults filled in.
    pub settings: Map<String, Value>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Deserialize)]
struct Input {
    name: String,
    decision: String,
    include: Vec<Value>,
    exclude: Option<Vec<Value>>,
    require: Option<Vec<Value>>,
}

impl Policy {
    pub fn rules(&self) -> impl Iterator<Item = &Value> {
        self.include.iter().chain(&self.exclude).chain(&self.require)
    }

    pub(super) fn parse(access: &Access, body: &Value, id: String, now: Timestamp) -> Result<Self, ApiError> {
        let input = Input::deserialize(body).map_err(|error| invalid(error.to_string()))?;
        if !["allow", "deny", "non_identity", "bypass"].contains(&input.decision.as_str()) {
            return Err(invalid(format!("unknown decision {:?}", input.decision)));
        }
        if input.name.is_empty() || input.include.is_empty() {
            return Err(invalid("name and include may not be empty"));
        }
        let policy = Self {
            id,
            name: input.name,
            decision: input.decision,
            include: input.include,
            exclude: input.exclude.unwrap_or_default(),
            require: input.require.unwrap_or_default(),
            settings: fields::take(body, SETTINGS)?,
            created_at: now,
            updated_at: now,
        };
        if policy.rules().count() > RULE_LIMIT {
            return Err(invalid(format!("a policy may have {RULE_LIMIT} rules")));
        }
        for rule in policy.rules() {
            let kind = rule_kind(access, rule).ok_or_else(|| invalid(format!("{rule} is not a valid rule")))?;
            if policy.decision == "bypass" && IDENTITY_RULES.contains(&kind) {
                return Err(invalid(format!("a bypass policy cannot use {kind}")));
            }
        }
        Ok(policy)
    }

    pub(super) fn render(&self, access: &Access, reusable: bool, quirks: Quirks) -> Value {
        let own = json!({
            "id": self.id,
            "name": self.name,
            "decision": self.decision,
            "include": self.include,
            "exclude": self.exclude,
            "require": self.require,
            "reusable": reusable,
            "app_count": access.apps_linking(&self.id),
            "created_at": self.created_at,
            "updated_at": self.updated_at,
        });
        fields::render(own, &self.settings, quirks)
    }
}

impl Access {
    pub(super) fn policy(&self, id: &str) -> Option<&Policy> {
        self.policies.iter().find(|policy| policy.id == id)
    }

    fn apps_linking(&self, id: &str) -> usize {
        self.apps.iter().filter(|app| app.policies.iter().any(|link| link.policy_id == id)).count()
    }
}

pub(super) fn route(access: &mut Access, call: &mut Context, path: &[&str]) -> Answer {
    let quirks = call.quirks;
    let id = match (call.method, path) {
        ("GET", []) => {
            let all = access.policies.iter().collect();
            return call.page(&paging(100), all, |policy: &Policy| policy.render(access, true, quirks).to_string());
        }
        ("POST", []) => {
            check_room(access.policies.len(), POLICY_LIMIT, "reusable policies")?;
            let policy = Policy::parse(access, &body(call)?, call.ids.uuid(), call.now)?;
            access.policies.push(policy.clone());
            return Reply::with_status(201, policy.render(access, true, quirks));
        }
        (_, [id]) if is_uuid(id) => *id,
        (_, [id]) => return Err(ApiError::malformed_id(id)),
        _ => return Err(ApiError::no_route()),
    };
    let index = access.policies.iter().position(|policy| policy.id == id).ok_or_else(not_found)?;
    match call.method {
        "GET" => {}
        "PUT" => {
            let policy = Policy::parse(access, &body(call)?, id.to_owned(), call.now)?;
            access.policies[index] = Policy { created_at: access.policies[index].created_at, ..policy };
        }
        "DELETE" if access.apps_linking(id) > 0 => return Err(conflict("an application links the policy")),
        "DELETE" => return Reply::with_status(202, json!({"id": access.policies.remove(index).id})),
        _ => return Err(ApiError::no_route()),
    }
    Reply::ok(access.policies[index].render(access, true, quirks))
}

fn body(call: &Context) -> Result<Value, ApiError> {
    let mut body: Map<String, Value> = call.json(invalid)?;
    if call.quirks.default_policy_session {
        body.entry("session_duration").or_insert("24h".into());
    }
    Ok(body.into())
}

/// The one key of a valid rule.
fn rule_kind<'a>(access: &Access, rule: &'a Value) -> Option<&'a str> {
    let (kind, value) = rule.as_object().filter(|rule| rule.len() == 1)?.iter().next()?;
    let texts: &[&str] = match kind.as_str() {
        "everyone" | "certificate" | "any_valid_service_token" | "cloudflare_account_member" | "user_risk_score" => &[],
        "email" => &["email"],
        "email_domain" => &["domain"],
        "email_list" | "ip_list" | "group" | "login_method" => &["id"],
        "ip" => &["ip"],
        "geo" => &["country_code"],
        "service_token" => &["token_id"],
        "service_token_tag" => &["key", "value"],
        "common_name" => &["common_name"],
        "auth_method" => &["auth_method"],
        "azureAD" => &["id", IDP],
        "gsuite" => &["email", IDP],
        "github-organization" | "okta" => &["name", IDP],
        "saml" => &["attribute_name", "attribute_value", IDP],
        "oidc" => &["claim_name", "claim_value", IDP],
        "auth_context" => &["id", "ac_id", IDP],
        "device_posture" => &["integration_uid"],
        "external_evaluation" => &["evaluate_url", "keys_url"],
        "linked_app_token" => &["app_uid"],
        _ => return None,
    };
    let meaningful = match kind.as_str() {
        "ip" => value["ip"].as_str()?.parse::<IpNet>().is_ok(),
        "service_token" => access.service_tokens.iter().any(|token| value["token_id"] == token.id),
        "user_risk_score" => {
            let is_score = |score: &Value| matches!(score.as_str(), Some("low" | "medium" | "high" | "unscored"));
            value["user_risk_score"].as_array()?.iter().all(is_score)
        }
        _ => value.is_object(),
    };
    (meaningful && texts.iter().all(|key| value[key].as_str().is_some_and(|text| !text.is_empty()))).then_some(kind)
}

fn is_approval_group(group: &Value) -> bool {
    let (addresses, list) = (&group["email_addresses"], &group["email_list_uuid"]);
    group["approvals_needed"].is_u64()
        && (addresses.is_null() || fields::is_texts(addresses))
        && (list.is_null() || list.is_string())
}
