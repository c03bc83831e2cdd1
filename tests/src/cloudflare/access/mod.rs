//! An account's Access objects, as a test sees and changes them.

mod apps;
mod coverage;
mod fields;
mod policies;
mod service_tokens;
mod tags;

use std::collections::BTreeMap;

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

pub use self::{
    apps::{App, Link},
    policies::Policy,
    service_tokens::ServiceToken,
};
use super::{
    Account, ApiError, Permission,
    accounts::{AccountState, ZoneState, ZoneStatus},
    auth::Caller,
    reply::{Answer, Reply},
    request::{Context, Paging},
};

pub(super) struct Access {
    enabled: bool,
    team_name: String,
    apps: Vec<App>,
    policies: Vec<Policy>,
    /// When each was created, by name.
    tags: BTreeMap<String, Timestamp>,
    service_tokens: Vec<ServiceToken>,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            enabled: true,
            team_name: "example-team".to_owned(),
            apps: Vec::new(),
            policies: Vec::new(),
            tags: BTreeMap::new(),
            service_tokens: Vec::new(),
        }
    }
}

pub(super) fn route(
    account: &mut AccountState,
    zones: &[ZoneState],
    caller: &Caller,
    call: &mut Context,
    path: &[&str],
) -> Answer {
    let (read, write) = match path {
        ["apps" | "policies" | "tags", ..] => (Permission::AccessAppsRead, Permission::AccessAppsWrite),
        ["service_tokens", ..] => (Permission::ServiceTokensRead, Permission::ServiceTokensWrite),
        ["organizations"] if call.is_read() => (Permission::OrganizationsRead, Permission::OrganizationsRead),
        _ => return Err(ApiError::no_route()),
    };
    if !call.is_read() && caller.may(read, &account.id) && !caller.may(write, &account.id) {
        return Err(ApiError::new(403, 1010, "auth.forbidden"));
    }
    caller.require(if call.is_read() { read } else { write }, &account.id)?;
    let access = &mut account.access;
    if !access.enabled {
        return Err(refusal(403, 9999, "not_enabled"));
    }
    match path {
        ["apps", rest @ ..] => {
            let active =
                |it: &&ZoneState| it.account_id == account.id && it.status == ZoneStatus::Active && !it.removed;
            apps::route(access, &zones.iter().filter(active).collect::<Vec<_>>(), call, rest)
        }
        ["policies", rest @ ..] => policies::route(access, call, rest),
        ["tags", rest @ ..] => tags::route(access, call, rest),
        ["service_tokens", rest @ ..] => service_tokens::route(access, call, rest),
        _ => Reply::ok(json!({
            "name": format!("{} Zero Trust", account.name),
            "auth_domain": format!("{}.cloudflareaccess.com", access.team_name),
        })),
    }
}

fn paging(default: usize) -> Paging {
    Paging { default, allowed: 1..=1_000, reports_total_pages: true }
}

fn refusal(status: u16, code: u32, message: &str) -> ApiError {
    ApiError::new(status, code, format!("access.api.error.{message}"))
}

fn invalid(reason: impl AsRef<str>) -> ApiError {
    refusal(400, 12130, &format!("invalid_request: {}", reason.as_ref()))
}

fn conflict(reason: &str) -> ApiError {
    refusal(409, 12132, &format!("conflict: {reason}"))
}

fn not_found() -> ApiError {
    refusal(404, 12135, "not_found")
}

fn check_room(existing: usize, limit: usize, what: &str) -> Result<(), ApiError> {
    if existing < limit { Ok(()) } else { Err(invalid(format!("an account may have {limit} {what}"))) }
}

impl Account {
    /// The first label of the organization's `auth_domain`; `example-team` until it is set.
    pub fn team_name(&self) -> String {
        self.with(|account| account.access.team_name.clone())
    }

    pub fn set_team_name(&self, name: &str) {
        self.with(|account| account.access.team_name = name.to_owned());
    }

    /// While this is off, every Access call answers 403/9999.
    pub fn set_zero_trust_enabled(&self, enabled: bool) {
        self.with(|account| account.access.enabled = enabled);
    }

    /// Oldest first.
    pub fn apps(&self) -> Vec<App> {
        self.with(|account| account.access.apps.clone())
    }

    pub fn app(&self, id: &str) -> Option<App> {
        self.with(|account| account.access.apps.iter().find(|app| app.id == id).cloned())
    }

    /// The one application that decides a request for this host and normalised path. `None` means that it is public.
    pub fn app_covering(&self, host: &str, path: &str) -> Option<App> {
        self.with(|account| coverage::deciding_app(&account.access.apps, host, path).cloned())
    }

    /// Adds a self-hosted application with no policy.
    #[track_caller]
    pub fn add_app(&self, name: &str, domain: &str) -> App {
        self.create_app(json!({"type": "self_hosted", "name": name, "domain": domain}))
    }

    /// Adds an application from the body of a `POST`.
    #[track_caller]
    pub fn create_app(&self, body: Value) -> App {
        self.app(&self.cloudflare.create(&self.path("access/apps"), body)).expect("the app was just created")
    }

    /// Changes the fields that `changes` names, as the dashboard's form does; `null` removes one. To move an
    /// application, name `domain`, `destinations` or both.
    #[track_caller]
    pub fn edit_app(&self, id: &str, mut changes: Value) {
        if changes.get("domain").is_some() || changes.get("destinations").is_some() {
            for key in ["domain", "destinations", "self_hosted_domains"] {
                changes[key] = changes[key].take();
            }
        }
        self.edit(&format!("access/apps/{id}"), changes);
    }

    #[track_caller]
    pub fn delete_app(&self, id: &str) {
        self.delete(&format!("access/apps/{id}"));
    }

    /// The reusable policies, oldest first.
    pub fn policies(&self) -> Vec<Policy> {
        self.with(|account| account.access.policies.clone())
    }

    pub fn policy(&self, id: &str) -> Option<Policy> {
        self.with(|account| account.access.policy(id).cloned())
    }

    /// Adds a reusable policy that includes everyone.
    #[track_caller]
    pub fn add_policy(&self, name: &str, decision: &str) -> Policy {
        self.create_policy(json!({"name": name, "decision": decision, "include": [{"everyone": {}}]}))
    }

    /// Adds a reusable policy from the body of a `POST`.
    #[track_caller]
    pub fn create_policy(&self, body: Value) -> Policy {
        self.policy(&self.cloudflare.create(&self.path("access/policies"), body)).expect("the policy was just created")
    }

    /// Changes the fields that `changes` names; `null` removes one.
    #[track_caller]
    pub fn edit_policy(&self, id: &str, changes: Value) {
        self.edit(&format!("access/policies/{id}"), changes);
    }

    /// The names of the tags, sorted.
    pub fn tags(&self) -> Vec<String> {
        self.with(|account| account.access.tags.keys().cloned().collect())
    }

    #[track_caller]
    pub fn add_tag(&self, name: &str) {
        self.cloudflare.arrange(Method::POST, &self.path("access/tags"), json!({"name": name}));
    }

    /// Oldest first, with their secrets.
    pub fn service_tokens(&self) -> Vec<ServiceToken> {
        self.with(|account| account.access.service_tokens.clone())
    }

    pub fn service_token(&self, id: &str) -> Option<ServiceToken> {
        self.with(|account| account.access.service_tokens.iter().find(|token| token.id == id).cloned())
    }

    /// Whether the edge would take these credentials now.
    pub fn accepts_service_token(&self, client_id: &str, client_secret: &str) -> bool {
        let now = self.cloudflare.now();
        self.with(|account| account.access.service_tokens.iter().any(|it| it.accepts(client_id, client_secret, now)))
    }

    #[track_caller]
    pub fn add_service_token(&self, name: &str) -> ServiceToken {
        let id = self.cloudflare.create(&self.path("access/service_tokens"), json!({"name": name}));
        self.service_token(&id).expect("the token was just created")
    }

    /// Changes the fields that `changes` names. A `duration` restarts the token's life.
    #[track_caller]
    pub fn edit_service_token(&self, id: &str, changes: Value) {
        self.cloudflare.arrange(Method::PUT, &self.path(&format!("access/service_tokens/{id}")), changes);
    }

    /// Gives the token a new secret. The old one dies at once.
    #[track_caller]
    pub fn rotate_service_token(&self, id: &str) {
        self.cloudflare.arrange(Method::POST, &self.path(&format!("access/service_tokens/{id}/rotate")), Value::Null);
    }

    #[track_caller]
    pub fn delete_service_token(&self, id: &str) {
        self.delete(&format!("access/service_tokens/{id}"));
    }

    #[track_caller]
    fn edit(&self, path: &str, changes: Value) {
        let path = self.path(path);
        let mut body = self.cloudflare.arrange(Method::GET, &path, Value::Null);
        for (key, value) in changes.as_object().expect("changes are an object") {
            body[key] = value.clone();
        }
        self.cloudflare.arrange(Method::PUT, &path, body);
    }

    #[track_caller]
    fn delete(&self, path: &str) {
        self.cloudflare.arrange(Method::DELETE, &self.path(path), Value::Null);
    }
}
