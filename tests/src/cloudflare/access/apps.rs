//! The `access/apps` endpoints, and what an application may hold.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    Access, Policy, check_room,
    coverage::Uri,
    fields::{self, Fields, Kind},
    invalid, paging,
    policies::RULE_LIMIT,
    refusal,
};
use crate::cloudflare::{
    ApiError, Quirks,
    accounts::ZoneState,
    ids::is_uuid,
    reply::{Answer, Reply},
    request::{Context, contains_ignoring_case},
};

const APP_LIMIT: usize = 500;
const DESTINATION_LIMIT: usize = 50;
const TAG_LIMIT: usize = 25;
const DENY_MESSAGE_LIMIT: usize = 75;
/// Types that only a foreign application has. They need no domain.
const OTHER_TYPES: [&str; 9] =
    ["app_launcher", "biso", "bookmark", "infrastructure", "rdp", "saas", "ssh", "vnc", "warp"];
/// The others have no destinations, and settings of their own, which the stand-in does not keep.
const TYPES_WITH_DESTINATIONS: [&str; 4] = ["self_hosted", "rdp", "ssh", "vnc"];
const OTHER_DESTINATIONS: [&str; 6] =
    ["private", "worker", "preview_worker", "all_workers", "all_preview_workers", "via_mcp_server_portal"];

const SETTINGS: &[(&str, Kind)] = &[
    ("session_duration", Kind::Duration),
    ("same_site_cookie_attribute", Kind::Text),
    ("logo_url", Kind::Text),
    ("custom_deny_message", Kind::Text),
    ("custom_deny_url", Kind::Text),
    ("custom_non_identity_deny_url", Kind::Text),
    ("read_service_tokens_from_header", Kind::Text),
    ("allowed_idps", Kind::Texts),
    ("custom_pages", Kind::Texts),
    ("app_launcher_visible", Kind::Flag(true)),
    ("http_only_cookie_attribute", Kind::Flag(true)),
    ("auto_redirect_to_identity", Kind::Flag(false)),
    ("enable_binding_cookie", Kind::Flag(false)),
    ("path_cookie_attribute", Kind::Flag(false)),
    ("skip_interstitial", Kind::Flag(false)),
    ("service_auth_401_redirect", Kind::Flag(false)),
    ("allow_iframe", Kind::Flag(false)),
    ("options_preflight_bypass", Kind::Flag(false)),
    ("cors_headers", Kind::Checked(Value::is_object)),
];

const CORS: &[(&str, Kind)] = &[
    ("allow_all_headers", Kind::Flag(false)),
    ("allow_all_methods", Kind::Flag(false)),
    ("allow_all_origins", Kind::Flag(false)),
    ("allow_credentials", Kind::Flag(false)),
    ("allowed_headers", Kind::Texts),
    ("allowed_methods", Kind::Texts),
    ("allowed_origins", Kind::Texts),
    ("max_age", Kind::Checked(|age| age.as_f64().is_some_and(|age| (-1.0..=86_400.0).contains(&age)))),
];

#[derive(Clone, Debug, PartialEq)]
pub struct App {
    pub id: String,
    pub aud: String,
    /// The `type`.
    pub kind: String,
    pub name: String,
    pub domain: Option<String>,
    /// As the API returns them; [`uris`](Self::uris) has the public ones.
    pub destinations: Vec<Value>,
    /// By precedence.
    pub policies: Vec<Link>,
    /// Sorted.
    pub tags: Vec<String>,
    /// Every other field, with defaults filled in.
    pub settings: Map<String, Value>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// A policy's place in an application.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub policy_id: String,
    pub precedence: u64,
    /// The policy, if it is not a reusable one.
    pub inline: Option<Policy>,
}

impl App {
    /// The `host` or `host/path` of each public destination.
    pub fn uris(&self) -> Vec<&str> {
        self.destinations.iter().filter_map(public_uri).collect()
    }

    /// By precedence.
    pub fn policy_ids(&self) -> Vec<&str> {
        self.policies.iter().map(|link| link.policy_id.as_str()).collect()
    }
}

pub(super) fn public_uri(destination: &Value) -> Option<&str> {
    destination["uri"].as_str().filter(|_| destination["type"] == "public")
}

#[derive(Deserialize)]
struct Input {
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    domain: Option<String>,
    destinations: Option<Vec<Value>>,
    self_hosted_domains: Option<Vec<String>>,
    policies: Option<Vec<Value>>,
    tags: Option<BTreeSet<String>>,
}

/// `zones` are the account's active ones.
pub(super) fn route(access: &mut Access, zones: &[&ZoneState], call: &mut Context, path: &[&str]) -> Answer {
    let id = match (call.method, path) {
        ("GET", []) => return list(access, call),
        ("POST", []) => {
            check_room(access.apps.len(), APP_LIMIT, "applications")?;
            let app = parse(access, zones, None, call)?;
            access.apps.push(app.clone());
            return Reply::with_status(201, render(access, &app, call.quirks));
        }
        (_, [id]) if is_uuid(id) => *id,
        (_, [id]) => return Err(ApiError::malformed_id(id)),
        _ => return Err(ApiError::no_route()),
    };
    let index = access.apps.iter().position(|app| app.id == id);
    let index = index.ok_or_else(|| refusal(404, 11021, "unknown_application"))?;
    match call.method {
        "GET" => {}
        "PUT" => access.apps[index] = parse(access, zones, Some(&access.apps[index]), call)?,
        "DELETE" => return Reply::with_status(202, json!({"id": access.apps.remove(index).id})),
        _ => return Err(ApiError::no_route()),
    }
    Reply::ok(render(access, &access.apps[index], call.quirks))
}

fn list(access: &Access, call: &Context) -> Answer {
    let exact = call.parsed_param("exact")?.unwrap_or(false);
    let asked = |name: &str, value: &str| {
        call.param(name)
            .is_none_or(|wanted| if exact { value == wanted } else { contains_ignoring_case(value, wanted) })
    };
    let found = access.apps.iter().filter(|app| {
        let domain = app.domain.as_deref().unwrap_or_default();
        asked("name", &app.name)
            && asked("domain", domain)
            && asked("aud", &app.aud)
            && (asked("search", &app.name) || asked("search", domain))
    });
    call.page(&paging(1_000), found.collect(), |app| render(access, app, call.quirks).to_string())
}

/// The application that the call's body describes. Of the one it replaces, only identity and policies can survive.
fn parse(access: &Access, zones: &[&ZoneState], old: Option<&App>, call: &mut Context) -> Result<App, ApiError> {
    let body: Value = call.json(invalid)?;
    let input = Input::deserialize(&body).map_err(|error| invalid(error.to_string()))?;
    if input.kind != "self_hosted" && !OTHER_TYPES.contains(&input.kind.as_str()) {
        return Err(invalid(format!("unknown type {:?}", input.kind)));
    }
    let destinations = destinations(&input)?;
    let uris: Vec<&str> = destinations.iter().filter_map(public_uri).collect();
    let domain = input.domain.or_else(|| uris.first().map(|uri| (*uri).to_owned()));
    if domain.as_deref().is_some_and(|domain| !uris.contains(&domain)) {
        return Err(invalid("domain is not among destinations"));
    }
    let policies = match input.policies {
        Some(entries) => links(access, &entries, call)?,
        None => old.map(|old| old.policies.clone()).unwrap_or_default(),
    };
    let app = App {
        id: old.map_or_else(|| call.ids.uuid(), |old| old.id.clone()),
        aud: old.map_or_else(|| call.ids.hex(64), |old| old.aud.clone()),
        kind: input.kind,
        name: input.name.map(fields::name).transpose()?.or_else(|| domain.clone()).unwrap_or_default(),
        domain,
        destinations,
        policies,
        tags: tags(access, input.tags.unwrap_or_default())?,
        settings: settings(&body)?,
        created_at: old.map_or(call.now, |old| old.created_at),
        updated_at: call.now,
    };
    check_uris(&app, &access.apps, zones)?;
    let has_service_auth = app.policies.iter().any(|link| linked(access, link).decision == "non_identity");
    if app.settings["service_auth_401_redirect"] == true && !has_service_auth {
        return Err(invalid("service_auth_401_redirect needs a service auth policy"));
    }
    Ok(app)
}

fn destinations(input: &Input) -> Result<Vec<Value>, ApiError> {
    let public = |uri: &String| json!({"type": "public", "uri": uri});
    let mut destinations = match (&input.destinations, &input.self_hosted_domains) {
        (Some(destinations), _) if !destinations.is_empty() => destinations.clone(),
        (_, Some(domains)) if !domains.is_empty() => domains.iter().map(public).collect(),
        _ => input.domain.iter().map(public).collect(),
    };
    if destinations.is_empty() && input.kind == "self_hosted" {
        return Err(invalid("domain is required"));
    }
    if destinations.len() > DESTINATION_LIMIT {
        return Err(invalid(format!("an application may have {DESTINATION_LIMIT} destinations")));
    }
    for destination in &mut destinations {
        if destination["type"].is_null() && destination["uri"].is_string() {
            destination["type"] = "public".into();
        }
        if public_uri(destination).is_none() && !OTHER_DESTINATIONS.iter().any(|kind| destination["type"] == *kind) {
            return Err(invalid(format!("{destination} is not a destination")));
        }
    }
    Ok(destinations)
}

fn check_uris(app: &App, all: &[App], zones: &[&ZoneState]) -> Result<(), ApiError> {
    for uri in app.uris() {
        let parsed = Uri::new(uri);
        if !parsed.is_valid() {
            return Err(invalid(format!("{uri:?} is not a host with an optional path")));
        }
        if !zones.iter().any(|zone| zone.holds(&parsed.host)) {
            return Err(invalid(format!("{uri:?} is not in an active zone of the account")));
        }
        if all.iter().filter(|other| other.id != app.id).flat_map(App::uris).any(|other| Uri::new(other) == parsed) {
            let is_domain = app.domain.as_deref() == Some(uri);
            return Err(refusal(409, 11010, if is_domain { "application_already_exists" } else { "conflict" }));
        }
    }
    Ok(())
}

fn links(access: &Access, entries: &[Value], call: &mut Context) -> Result<Vec<Link>, ApiError> {
    let mut links = Vec::new();
    for (position, entry) in (1..).zip(entries) {
        let precedence = match &entry["precedence"] {
            Value::Null => position,
            given => given.as_u64().filter(|given| *given > 0).ok_or_else(|| invalid("precedence starts at 1"))?,
        };
        links.push(match entry.as_str().or(entry["id"].as_str()) {
            Some(id) if access.policy(id).is_some() => Link { policy_id: id.to_owned(), precedence, inline: None },
            Some(id) if entry["reusable"] != false => return Err(invalid(format!("unknown policy {id}"))),
            id => {
                let id = id.map_or_else(|| call.ids.uuid(), str::to_owned);
                Link { inline: Some(Policy::parse(access, entry, id.clone(), call.now)?), policy_id: id, precedence }
            }
        });
    }
    let (mut precedences, mut ids) = (HashSet::new(), HashSet::new());
    if !links.iter().all(|link| precedences.insert(link.precedence) && ids.insert(link.policy_id.clone())) {
        return Err(invalid("a policy or a precedence is repeated"));
    }
    if links.iter().any(|link| link.inline.is_some()) && links.iter().any(|link| link.inline.is_none()) {
        return Err(invalid("inline and reusable policies cannot be mixed"));
    }
    if links.iter().map(|link| linked(access, link).rules().count()).sum::<usize>() > RULE_LIMIT {
        return Err(invalid(format!("an application may have {RULE_LIMIT} rules")));
    }
    links.sort_by_key(|link| link.precedence);
    Ok(links)
}

fn linked<'a>(access: &'a Access, link: &'a Link) -> &'a Policy {
    link.inline.as_ref().or_else(|| access.policy(&link.policy_id)).expect("a linked policy cannot be deleted")
}

fn tags(access: &Access, tags: BTreeSet<String>) -> Result<Vec<String>, ApiError> {
    if let Some(unknown) = tags.iter().find(|tag| !access.tags.contains_key(*tag)) {
        return Err(invalid(format!("unknown tag {unknown:?}")));
    }
    if tags.len() > TAG_LIMIT {
        return Err(invalid(format!("an application may have {TAG_LIMIT} tags")));
    }
    Ok(tags.into_iter().collect())
}

fn settings(body: &Value) -> Result<Fields, ApiError> {
    let mut settings = fields::take(body, SETTINGS)?;
    settings.entry("session_duration").or_insert("24h".into());
    if settings["auto_redirect_to_identity"] == true && settings["allowed_idps"].as_array().map(Vec::len) != Some(1) {
        return Err(invalid("auto_redirect_to_identity needs exactly one entry in allowed_idps"));
    }
    if settings["options_preflight_bypass"] == true && settings.contains_key("cors_headers") {
        return Err(invalid("options_preflight_bypass excludes cors_headers"));
    }
    if let Some(cors) = settings.get_mut("cors_headers") {
        *cors = fields::take(cors, CORS)?.into();
        check_cors(cors)?;
    }
    if body["custom_deny_message"].as_str().is_some_and(|message| message.chars().count() > DENY_MESSAGE_LIMIT) {
        return Err(invalid(format!("custom_deny_message has at most {DENY_MESSAGE_LIMIT} characters")));
    }
    Ok(settings)
}

fn check_cors(cors: &Value) -> Result<(), ApiError> {
    let listed = |what: &str| cors[format!("allowed_{what}")].as_array().map_or(&[][..], Vec::as_slice);
    let allows = |what: &str| cors[format!("allow_all_{what}")] == true || !listed(what).is_empty();
    let is_open = cors["allow_all_origins"] == true || listed("origins").contains(&json!("*"));
    match (allows("origins"), allows("methods")) {
        (true, false) => Err(refusal(400, 12057, "invalid_cors_methods")),
        (false, true) => Err(invalid("cors_headers allows methods but no origin")),
        _ if is_open && cors["allow_credentials"] == true => Err(invalid("credentials need named origins")),
        _ => Ok(()),
    }
}

fn render(access: &Access, app: &App, quirks: Quirks) -> Value {
    let expand = |link: &Link| {
        let mut policy = linked(access, link).render(access, link.inline.is_none(), quirks);
        json_patch::merge(&mut policy, &json!({"precedence": link.precedence, "app_count": null}));
        policy
    };
    let mut own = json!({
        "id": app.id,
        "aud": app.aud,
        "type": app.kind,
        "name": app.name,
        "domain": app.domain,
        "destinations": app.destinations,
        "self_hosted_domains": app.uris(),
        "policies": app.policies.iter().map(expand).collect::<Vec<_>>(),
        "tags": app.tags,
        "created_at": app.created_at,
        "updated_at": app.updated_at,
    });
    if !TYPES_WITH_DESTINATIONS.contains(&app.kind.as_str()) {
        json_patch::merge(&mut own, &json!({"destinations": null, "self_hosted_domains": null}));
        return fields::render(own, &Map::new(), quirks);
    }
    fields::render(own, &app.settings, quirks)
}
