//! The `cfd_tunnel` endpoints.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Connector, Tunnel, Version};
use crate::cloudflare::{
    ApiError,
    accounts::AccountState,
    cloudflared::Ingress,
    ids::is_uuid,
    private_routes::PrivateRoute,
    reply::{Answer, Reply},
    request::{Context, Paging},
};

const TUNNEL_LIMIT: usize = 1_000;
const PAGING: Paging = Paging { default: 1_000, allowed: 1..=1_000, reports_total_pages: false };

#[derive(Deserialize)]
struct Input {
    name: Option<String>,
    config_src: Option<String>,
    tunnel_secret: Option<String>,
}

pub(in crate::cloudflare) fn route(account: &mut AccountState, call: &mut Context, path: &[&str]) -> Answer {
    let (id, rest) = match (call.method, path) {
        ("GET", []) => return list(&account.tunnels, call),
        ("POST", []) => return create(account, call),
        (_, []) => return Err(ApiError::no_route()),
        (_, [id, ..]) if !is_uuid(id) => return Err(ApiError::malformed_id(id)),
        (_, [id, rest @ ..]) => (*id, rest),
    };
    let index = account.tunnels.iter().position(|tunnel| tunnel.id == id).ok_or_else(no_such_tunnel)?;
    let tunnel = &mut account.tunnels[index];
    let deleted = tunnel.deleted_at.is_some();
    match (call.method, rest) {
        ("GET", []) => Reply::ok(render(tunnel)),
        ("DELETE", []) => delete(tunnel, &mut account.private_routes, call),
        (_, ["configurations"]) if deleted => Err(no_configuration()),
        _ if deleted => Err(no_such_tunnel()),
        ("PATCH", []) => patch(&mut account.tunnels, index, call),
        ("GET", ["token"]) => Reply::ok(tunnel.token()),
        ("GET", ["connections"]) => {
            let listed: Vec<_> = tunnel.listed(call.now).map(|it| render_connector(it, tunnel)).collect();
            Reply::ok(Some(listed).filter(|listed| !(listed.is_empty() && call.quirks.empty_lists_are_null)))
        }
        ("DELETE", ["connections"]) => {
            tunnel.close(call.param("client_id"), call.now, Duration::ZERO);
            Reply::ok(Value::Null)
        }
        ("GET", ["configurations"]) if tunnel.versions.is_empty() && call.quirks.unconfigured_tunnel_is_404 => {
            Err(no_configuration())
        }
        ("GET", ["configurations"]) => configuration(tunnel),
        ("PUT", ["configurations"]) => configure(tunnel, call),
        _ => Err(ApiError::no_route()),
    }
}

/// Deleted tunnels are listed unless `is_deleted` says otherwise.
fn list(tunnels: &[Tunnel], call: &Context) -> Answer {
    let is_deleted: Option<bool> = call.parsed_param("is_deleted")?;
    let existed_at: Option<Timestamp> = call.parsed_param("existed_at")?;
    let asked = |name: &str, value: &str| call.param(name).is_none_or(|wanted| wanted == value);
    let found = tunnels.iter().filter(|tunnel| {
        asked("name", &tunnel.name)
            && asked("uuid", &tunnel.id)
            && asked("status", status(tunnel))
            && is_deleted.is_none_or(|wanted| wanted == tunnel.deleted_at.is_some())
            && existed_at.is_none_or(|at| tunnel.created_at <= at && tunnel.deleted_at.is_none_or(|end| at < end))
            && call.param("include_prefix").is_none_or(|prefix| tunnel.name.starts_with(prefix))
            && call.param("exclude_prefix").is_none_or(|prefix| !tunnel.name.starts_with(prefix))
    });
    call.page(&PAGING, found.collect(), |tunnel| render(tunnel).to_string())
}

fn create(account: &mut AccountState, call: &mut Context) -> Answer {
    let input: Input = call.json(invalid)?;
    let name = free_name(input.name.unwrap_or_default(), &account.tunnels)?;
    let config_src = input.config_src.unwrap_or_else(|| "local".to_owned());
    if config_src != "local" && config_src != "cloudflare" {
        return Err(invalid("config_src is local or cloudflare".to_owned()));
    }
    if account.tunnels.iter().filter(|tunnel| tunnel.deleted_at.is_none()).count() >= TUNNEL_LIMIT {
        return Err(invalid(format!("an account may have {TUNNEL_LIMIT} tunnels")));
    }
    let secret = input.tunnel_secret.map(strong_secret).transpose()?;
    let tunnel = Tunnel {
        id: call.ids.uuid(),
        account_id: account.id.clone(),
        name,
        config_src,
        created_at: call.now,
        deleted_at: None,
        secret: secret.unwrap_or_else(|| BASE64_STANDARD.encode(call.ids.hex(32))),
        connectors: Vec::new(),
        conns_active_at: None,
        conns_inactive_at: None,
        versions: Vec::new(),
    };
    let mut result = render(&tunnel);
    result["token"] = tunnel.token().into();
    result["credentials_file"] = json!({
        "AccountTag": account.id, "TunnelID": tunnel.id, "TunnelName": tunnel.name, "TunnelSecret": tunnel.secret,
    });
    account.tunnels.push(tunnel);
    Reply::ok(result)
}

fn patch(tunnels: &mut [Tunnel], index: usize, call: &Context) -> Answer {
    let input: Input = call.json(invalid)?;
    let name = input.name.filter(|name| *name != tunnels[index].name).map(|it| free_name(it, tunnels)).transpose()?;
    let secret = input.tunnel_secret.map(strong_secret).transpose()?;
    let tunnel = &mut tunnels[index];
    if let Some(name) = name {
        tunnel.name = name;
    }
    if let Some(secret) = secret {
        tunnel.secret = secret;
    }
    Reply::ok(render(tunnel))
}

fn delete(tunnel: &mut Tunnel, routes: &mut [PrivateRoute], call: &Context) -> Answer {
    if tunnel.deleted_at.is_some() && call.quirks.repeated_tunnel_delete_is_404 {
        return Err(no_such_tunnel());
    }
    let cascades = call.parsed_param("cascade")? == Some(true);
    if !cascades && tunnel.listed(call.now).next().is_some() {
        return Err(ApiError::new(400, 1022, "The tunnel has active connections"));
    }
    for route in routes.iter_mut().filter(|route| route.leads_to(&tunnel.id)) {
        if !cascades {
            return Err(ApiError::new(400, 1023, "The tunnel has private network routes"));
        }
        route.deleted_at = Some(call.now);
    }
    tunnel.close(None, call.now, Duration::ZERO);
    tunnel.deleted_at.get_or_insert(call.now);
    Reply::ok(render(tunnel))
}

fn configure(tunnel: &mut Tunnel, call: &Context) -> Answer {
    let refuse = |reason| ApiError::new(400, 1056, format!("Bad Configuration: Validation failed: {reason}"));
    let mut body: Value = call.json(refuse)?;
    let mut document = body.get_mut("config").map(Value::take).unwrap_or_default();
    let ingress = Arc::new(Ingress::parse(&document).map_err(refuse)?);
    if document["warp-routing"].is_null() {
        document["warp-routing"] = json!({"enabled": false});
    }
    tunnel.versions.push(Arc::new(Version { document, ingress, created_at: call.now }));
    configuration(tunnel)
}

fn configuration(tunnel: &Tunnel) -> Answer {
    Reply::ok(json!({
        "tunnel_id": tunnel.id,
        "version": tunnel.version(),
        "config": tunnel.document(),
        "source": tunnel.config_src,
        "created_at": tunnel.versions.last().map_or(tunnel.created_at, |version| version.created_at),
    }))
}

fn free_name(name: String, tunnels: &[Tunnel]) -> Result<String, ApiError> {
    if name.is_empty() {
        return Err(invalid("name is required".to_owned()));
    }
    if tunnels.iter().any(|tunnel| tunnel.name == name && tunnel.deleted_at.is_none()) {
        return Err(ApiError::new(409, 1013, "A tunnel with this name already exists"));
    }
    Ok(name)
}

fn strong_secret(secret: String) -> Result<String, ApiError> {
    match BASE64_STANDARD.decode(&secret) {
        Ok(bytes) if bytes.len() >= 32 => Ok(secret),
        _ => Err(invalid("tunnel_secret is base64 of 32 bytes or more".to_owned())),
    }
}

fn status(tunnel: &Tunnel) -> &'static str {
    match (tunnel.conns_active_at, tunnel.conns_inactive_at) {
        (Some(_), _) => "healthy",
        (None, Some(_)) => "down",
        (None, None) => "inactive",
    }
}

fn render(tunnel: &Tunnel) -> Value {
    let mut rendered = json!({
        "id": tunnel.id,
        "account_tag": tunnel.account_id,
        "name": tunnel.name,
        "created_at": tunnel.created_at,
        "deleted_at": tunnel.deleted_at,
        "status": status(tunnel),
        "remote_config": tunnel.config_src == "cloudflare",
        "tun_type": "cfd_tunnel",
        "conns_active_at": tunnel.conns_active_at,
        "conns_inactive_at": tunnel.conns_inactive_at,
        "metadata": {},
    });
    if tunnel.deleted_at.is_none() {
        rendered["config_src"] = tunnel.config_src.as_str().into();
    }
    rendered
}

fn render_connector(connector: &Connector, tunnel: &Tunnel) -> Value {
    let conns = ["ams01", "ams08", "fra03", "fra11"].map(|colo| {
        json!({
            "id": format!("{}{}", &connector.id[..34], &colo[3..]),
            "client_id": connector.id,
            "colo_name": colo,
            "origin_ip": "192.0.2.1",
            "opened_at": connector.run_at,
            "is_pending_reconnect": connector.listed_until.is_some(),
        })
    });
    json!({
        "id": connector.id,
        "version": "2026.8.2",
        "arch": "linux_amd64",
        "run_at": connector.run_at,
        "features": ["allow_remote_config"],
        "config_version": connector.config_version(tunnel),
        "conns": conns,
    })
}

fn invalid(reason: String) -> ApiError {
    ApiError::new(400, 1001, format!("Invalid request: {reason}"))
}

fn no_such_tunnel() -> ApiError {
    ApiError::new(404, 1003, "Tunnel not found")
}

fn no_configuration() -> ApiError {
    ApiError::new(404, 1055, "Configuration for tunnel not found")
}
