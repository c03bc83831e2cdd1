//! The `access/service_tokens` endpoints, and which secrets of a token work.

use std::{mem, time::Duration};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Access, Policy, check_room, fields, invalid, not_found, paging, refusal};
use crate::cloudflare::{
    ApiError,
    ids::is_uuid,
    reply::{Answer, Reply},
    request::{Context, contains_ignoring_case},
};

const TOKEN_LIMIT: usize = 50;
const YEAR: Duration = Duration::from_secs(8_760 * 3_600);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceToken {
    pub id: String,
    pub name: String,
    pub client_id: String,
    pub client_secret: String,
    /// Starts at 1 and rises with each rotation.
    pub client_secret_version: u64,
    /// The secret before the last rotation, and when it stops working.
    pub previous_secret: Option<(String, Timestamp)>,
    pub duration: String,
    /// `None` if the duration is `forever`.
    pub expires_at: Option<Timestamp>,
    pub enabled: bool,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Default, Deserialize)]
struct Input {
    name: Option<String>,
    duration: Option<String>,
    enabled: Option<bool>,
    client_secret_version: Option<u64>,
    previous_client_secret_expires_at: Option<Timestamp>,
}

impl ServiceToken {
    pub(super) fn accepts(&self, client_id: &str, secret: &str, now: Timestamp) -> bool {
        let in_overlap = self.previous_secret.as_ref().is_some_and(|(old, until)| old == secret && now < *until);
        self.enabled
            && self.expires_at.is_none_or(|at| now < at)
            && self.client_id == client_id
            && (self.client_secret == secret || in_overlap)
    }

    fn create(input: Input, call: &mut Context) -> Result<Self, ApiError> {
        let duration = input.duration.unwrap_or_else(|| "8760h".to_owned());
        Ok(Self {
            id: call.ids.uuid(),
            name: fields::name(input.name.unwrap_or_default())?,
            client_id: call.ids.hex(32) + ".access",
            client_secret: secret(call),
            client_secret_version: 1,
            previous_secret: None,
            expires_at: expiry(&duration, call.now)?,
            duration,
            enabled: input.enabled.unwrap_or(true),
            created_at: call.now,
            updated_at: call.now,
        })
    }

    fn updated(mut self, input: Input, call: &mut Context) -> Result<Self, ApiError> {
        if let Some(name) = input.name {
            self.name = fields::name(name)?;
        }
        if let Some(duration) = input.duration {
            (self.expires_at, self.duration) = (expiry(&duration, call.now)?, duration);
        }
        self.enabled = input.enabled.unwrap_or(self.enabled);
        let overlap_ends = input.previous_client_secret_expires_at;
        if let Some(version) = input.client_secret_version.filter(|version| *version > self.client_secret_version) {
            self.rotate(overlap_ends, call);
            self.client_secret_version = version;
        } else if let (Some((_, until)), Some(overlap_ends)) = (&mut self.previous_secret, overlap_ends) {
            *until = overlap_ends;
        }
        Ok(self)
    }

    fn rotate(&mut self, overlap_ends: Option<Timestamp>, call: &mut Context) {
        let old = mem::replace(&mut self.client_secret, secret(call));
        self.previous_secret = overlap_ends.map(|until| (old, until));
        self.client_secret_version += 1;
    }

    /// What a write returns. Neither the secret nor the expiry is in it.
    fn render(&self) -> Value {
        json!({
            "id": self.id,
            "name": self.name,
            "client_id": self.client_id,
            "duration": self.duration,
            "enabled": self.enabled,
            "created_at": self.created_at,
            "updated_at": self.updated_at,
        })
    }

    fn render_with_secret(&self) -> Value {
        let mut rendered = self.render();
        rendered["client_secret"] = self.client_secret.as_str().into();
        rendered
    }

    fn render_with_expiry(&self) -> Value {
        let mut rendered = self.render();
        if let Some(expires_at) = self.expires_at {
            rendered["expires_at"] = json!(expires_at);
        }
        rendered
    }
}

pub(super) fn route(access: &mut Access, call: &mut Context, path: &[&str]) -> Answer {
    let (id, rest) = match (call.method, path) {
        ("GET", []) => return list(&access.service_tokens, call),
        ("POST", []) => {
            check_room(access.service_tokens.len(), TOKEN_LIMIT, "service tokens")?;
            let token = ServiceToken::create(call.json(invalid)?, call)?;
            access.service_tokens.push(token.clone());
            return Reply::with_status(201, token.render_with_secret());
        }
        (_, []) => return Err(ApiError::no_route()),
        (_, [id, ..]) if !is_uuid(id) => return Err(ApiError::malformed_id(id)),
        (_, [id, rest @ ..]) => (*id, rest),
    };
    let index = access.service_tokens.iter().position(|token| token.id == id).ok_or_else(not_found)?;
    let mut token = access.service_tokens[index].clone();
    match (call.method, rest) {
        ("GET", []) => return Reply::ok(token.render_with_expiry()),
        ("DELETE", []) if is_named(access, id) => return Err(refusal(400, 12139, "service_token_in_use")),
        ("DELETE", []) => return Reply::ok(access.service_tokens.remove(index).render()),
        ("PUT", []) => token = token.updated(call.json(invalid)?, call)?,
        ("POST", ["refresh"]) => token.expires_at = token.expires_at.map(|at| at.max(call.now) + YEAR),
        ("POST", ["rotate"]) => {
            let input = if call.body.is_empty() { Input::default() } else { call.json(invalid)? };
            token.rotate(input.previous_client_secret_expires_at, call);
        }
        _ => return Err(ApiError::no_route()),
    }
    token.updated_at = call.now;
    let result = if rest == ["rotate"] { token.render_with_secret() } else { token.render() };
    access.service_tokens[index] = token;
    Reply::ok(result)
}

fn list(tokens: &[ServiceToken], call: &Context) -> Answer {
    let asked = |name: &str, value: &str| call.param(name).is_none_or(|wanted| contains_ignoring_case(value, wanted));
    let found = tokens.iter().filter(|token| asked("name", &token.name) && asked("search", &token.name));
    call.page(&paging(1_000), found.collect(), |token| token.render_with_expiry().to_string())
}

fn is_named(access: &Access, id: &str) -> bool {
    let inline = access.apps.iter().flat_map(|app| &app.policies).filter_map(|link| link.inline.as_ref());
    access.policies.iter().chain(inline).flat_map(Policy::rules).any(|rule| rule["service_token"]["token_id"] == id)
}

fn secret(call: &mut Context) -> String {
    format!("cfast_{}", call.ids.hex(48))
}

fn expiry(duration: &str, now: Timestamp) -> Result<Option<Timestamp>, ApiError> {
    match fields::duration(duration) {
        Some(life) => Ok(Some(now + life)),
        None if duration == "forever" => Ok(None),
        None => Err(invalid(format!("duration cannot be {duration:?}"))),
    }
}
