//! The way of a call through authentication, the rate limit and permissions to its endpoint.

use bytes::Bytes;
use http::{Method, Request, Response};
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::{
    ApiError, BASE_PATH, Permission, Quirks, World, access,
    accounts::{self, AccountState, ZoneState},
    auth::{Caller, forbidden, invisible_zone},
    dns,
    ids::is_hex_id,
    private_routes::{self, RouteKind},
    rate_limit::{Allowance, too_many_requests},
    reply::{Answer, Reply, response},
    request::Context,
    tunnels,
};

impl World {
    pub(super) fn serve(&mut self, request: &Request<Bytes>, serial: usize) -> Response<Bytes> {
        let response = self.respond(request).unwrap_or_else(ApiError::into_response);
        self.validator.answer(request, &response, self.quirks);
        self.log.close(serial, response.status().as_u16());
        response
    }

    fn respond(&mut self, request: &Request<Bytes>) -> Result<Response<Bytes>, ApiError> {
        let path = request.uri().path().strip_prefix(BASE_PATH).ok_or_else(ApiError::no_route)?;
        let query = request.uri().query().unwrap_or_default();
        let caller = self.identify(request.headers())?;
        let standing = self.charge(&caller);
        let mut response = match standing.as_ref().and_then(|standing| standing.retry_after) {
            Some(seconds) => too_many_requests(Some(seconds)),
            None => match self.route(&caller, request.method(), path, query, request.body()) {
                Ok(reply) => reply.into_response(),
                Err(error) if error.code == 1010 && self.quirks.bare_access_denials => response(
                    error.status,
                    "application/json",
                    json!({"code": error.code, "error": error.message}).to_string(),
                ),
                Err(error) => respell(error, self.quirks).into_response(),
            },
        };
        if let Some(standing) = standing {
            standing.report(path, response.headers_mut());
        }
        Ok(response)
    }

    pub(super) fn charge(&mut self, caller: &Caller) -> Option<Allowance> {
        let Caller::Token(token) = caller else { return None };
        Some(self.limiter.charge(token.payer(), self.clock.now(), self.quirks.refused_calls_prolong_block))
    }

    pub(super) fn route(&mut self, caller: &Caller, method: &Method, path: &str, query: &str, body: &[u8]) -> Answer {
        let segments: Vec<_> = path.split('/').skip(1).map(|raw| percent_decode_str(raw).decode_utf8_lossy()).collect();
        let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
        let call = &mut Context {
            method: method.as_str(),
            query: url::form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            body,
            now: self.clock.now(),
            quirks: if matches!(caller, Caller::Dashboard) { Quirks::default() } else { self.quirks },
            ids: &mut self.ids,
        };
        match (call.method, segments.as_slice()) {
            ("GET", ["user", "tokens", "verify"]) => caller.verify(None),
            ("GET", ["accounts"]) => accounts::list_accounts(&self.accounts, caller, call),
            ("GET", ["zones"]) => accounts::list_zones(&self.zones, caller, call),
            (_, ["accounts" | "zones", id, ..]) if !is_hex_id(id) => Err(ApiError::malformed_id(id)),
            ("GET", ["accounts", id, "tokens", "verify"]) => caller.verify(Some(id)),
            (_, ["accounts", id, rest @ ..]) => {
                let account = self.accounts.iter_mut().find(|account| account.id == *id).ok_or_else(forbidden)?;
                route_account(account, &self.zones, caller, call, rest)
            }
            (_, ["zones", id, rest @ ..]) => route_zone(&mut self.zones, id, caller, call, rest),
            _ => Err(ApiError::no_route()),
        }
    }
}

fn route_account(
    account: &mut AccountState,
    zones: &[ZoneState],
    caller: &Caller,
    call: &mut Context,
    path: &[&str],
) -> Answer {
    match path {
        [] if call.is_read() => {
            caller.require(Permission::AccountSettingsRead, &account.id)?;
            Reply::ok(account.render())
        }
        ["cfd_tunnel", rest @ ..] => {
            let reads = call.is_read() && !matches!(rest, [_, "token"]);
            caller.require(if reads { Permission::TunnelRead } else { Permission::TunnelWrite }, &account.id)?;
            tunnels::route(account, call, rest)
        }
        ["teamnet", "routes", rest @ ..] | ["zerotrust", "routes", "hostname", rest @ ..] => {
            caller
                .require(if call.is_read() { Permission::TunnelRead } else { Permission::TunnelWrite }, &account.id)?;
            let kind = if path[0] == "teamnet" { RouteKind::Cidr } else { RouteKind::Hostname };
            private_routes::route(account, kind, call, rest)
        }
        ["teamnet", "virtual_networks"] if call.is_read() => {
            caller.require(Permission::TunnelRead, &account.id)?;
            private_routes::list_networks(account, call)
        }
        ["access", rest @ ..] => access::route(account, zones, caller, call, rest),
        _ => Err(ApiError::no_route()),
    }
}

fn route_zone(zones: &mut [ZoneState], id: &str, caller: &Caller, call: &mut Context, path: &[&str]) -> Answer {
    let index = zones.iter().position(|zone| zone.id == id && caller.sees(zone)).ok_or_else(invisible_zone)?;
    let zone = &zones[index];
    match path {
        [] if call.is_read() => Reply::ok(zone.render()),
        ["dns_records", rest @ ..] => {
            caller
                .require(if call.is_read() { Permission::DnsRead } else { Permission::DnsWrite }, &zone.account_id)?;
            let capacity = dns::capacity(zone, zones);
            dns::route(&mut zones[index], capacity, call, rest)
        }
        _ => Err(ApiError::no_route()),
    }
}

/// The other forms that some errors have been seen in.
fn respell(error: ApiError, quirks: Quirks) -> ApiError {
    match (error.status, error.code) {
        (400, 9000..=9999) if quirks.legacy_dns_errors => error.wrapped(1004, "DNS Validation Error"),
        (_, 81058) if quirks.legacy_dns_errors => ApiError { code: 81057, ..error },
        (_, 10000) if quirks.forbidden_is_401 => ApiError { status: 401, ..error },
        _ => error,
    }
}
