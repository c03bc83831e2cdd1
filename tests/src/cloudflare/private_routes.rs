//! The routes that lead a private network or a private hostname to a tunnel.

use std::net::IpAddr;

use http::Method;
use ipnet::IpNet;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Account, ApiError, Tunnel,
    accounts::AccountState,
    reply::{Answer, Reply},
    request::{Context, Paging},
};

const PAGING: Paging = Paging { default: 1_000, allowed: 1..=1_000, reports_total_pages: false };
const LONGEST_COMMENT: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RouteKind {
    Cidr,
    Hostname,
}

pub(super) struct PrivateRoute {
    id: String,
    kind: RouteKind,
    destination: String,
    tunnel_id: String,
    /// Its position among the account's virtual networks.
    network: usize,
    comment: String,
    created_at: Timestamp,
    pub deleted_at: Option<Timestamp>,
}

impl PrivateRoute {
    pub fn leads_to(&self, tunnel_id: &str) -> bool {
        self.tunnel_id == tunnel_id && self.deleted_at.is_none()
    }
}

/// The ids and names of the account's virtual networks. The first is the default, which every account starts with.
fn networks(account: &AccountState) -> impl Iterator<Item = (String, &str)> {
    let names = std::iter::once("default").chain(account.virtual_networks.iter().map(String::as_str));
    names.enumerate().map(|(position, name)| (network_id(position), name))
}

fn network_id(position: usize) -> String {
    format!("00000000-0000-4000-8000-{:012}", position + 1)
}

pub(super) fn list_networks(account: &AccountState, call: &Context) -> Answer {
    Reply::ok(Vec::from_iter(networks(account).enumerate().map(|(position, (id, name))| {
        json!({"id": id, "name": name, "is_default_network": position == 0, "comment": "", "created_at": call.now})
    })))
}

pub(super) fn route(account: &mut AccountState, kind: RouteKind, call: &mut Context, path: &[&str]) -> Answer {
    match (call.method, path) {
        ("GET", []) => list(account, kind, call),
        ("POST", []) => create(account, kind, call),
        ("DELETE", [id]) => {
            let mut routes = account.private_routes.iter_mut().filter(|it| it.kind == kind && it.deleted_at.is_none());
            let route =
                routes.find(|route| route.id == *id).ok_or_else(|| ApiError::new(404, 1015, "Route not found"))?;
            route.deleted_at = Some(call.now);
            Reply::ok(render(route, None))
        }
        _ => Err(ApiError::no_route()),
    }
}

/// Deleted CIDR routes are listed unless `is_deleted` says otherwise, and deleted hostname routes only if it says so.
fn list(account: &AccountState, kind: RouteKind, call: &Context) -> Answer {
    let is_deleted = call.parsed_param("is_deleted")?.or((kind == RouteKind::Hostname).then_some(false));
    let found = account.private_routes.iter().filter(|route| {
        route.kind == kind
            && call.param("tunnel_id").is_none_or(|id| id == route.tunnel_id)
            && is_deleted.is_none_or(|wanted| wanted == route.deleted_at.is_some())
    });
    call.page(&PAGING, found.collect(), |route| {
        let tunnel = account.tunnels.iter().find(|tunnel| tunnel.id == route.tunnel_id);
        render(route, tunnel.zip(networks(account).nth(route.network).map(|(_, name)| name))).to_string()
    })
}

fn create(account: &mut AccountState, kind: RouteKind, call: &mut Context) -> Answer {
    let invalid = |reason: String| ApiError::new(400, 1030, format!("Invalid request: {reason}"));
    let body: Value = call.json(invalid)?;
    let text = |name: &str| body[name].as_str().ok_or_else(|| invalid(format!("{name} is required")));
    let (destination, taken) = match kind {
        RouteKind::Cidr => {
            (text("network")?.parse::<IpNet>().map_err(|it| invalid(it.to_string()))?.trunc().to_string(), 1014)
        }
        RouteKind::Hostname => (text("hostname")?.trim_start_matches("*.").trim_matches('.').to_lowercase(), 1108),
    };
    let tunnel_id = text("tunnel_id")?.to_owned();
    if !account.tunnels.iter().any(|tunnel| tunnel.id == tunnel_id && tunnel.deleted_at.is_none()) {
        return Err(ApiError::new(404, 1002, "Tunnel not found"));
    }
    let named = |id| networks(account).position(|(known, _)| known == id && kind == RouteKind::Cidr);
    let network = text("virtual_network_id").map_or(Some(0), named);
    let network = network.ok_or_else(|| invalid("no such virtual network".to_owned()))?;
    let mut living = account.private_routes.iter().filter(|route| route.deleted_at.is_none());
    if living.any(|route| route.destination == destination && route.network == network) {
        return Err(ApiError::new(409, taken, "The destination already has a route"));
    }
    let (id, comment) = (call.ids.uuid(), text("comment").unwrap_or_default().to_owned());
    if comment.chars().count() > LONGEST_COMMENT {
        return Err(invalid("the comment is too long".to_owned()));
    }
    let route =
        PrivateRoute { id, kind, destination, tunnel_id, network, comment, created_at: call.now, deleted_at: None };
    let rendered = render(&route, None);
    account.private_routes.push(route);
    Reply::ok(rendered)
}

/// Only a list says what the ids stand for, and it passes the route's tunnel and the name of its virtual network.
fn render(route: &PrivateRoute, listed: Option<(&Tunnel, &str)>) -> Value {
    let (tunnel, network) = listed.unzip();
    let mut rendered = json!({
        "id": route.id,
        "tunnel_id": route.tunnel_id,
        "comment": route.comment,
        "created_at": route.created_at,
        "deleted_at": route.deleted_at,
    });
    let destination = match route.kind {
        RouteKind::Cidr => json!({
            "network": route.destination,
            "virtual_network_id": network_id(route.network),
            "virtual_network_name": network,
        }),
        RouteKind::Hostname => json!({"hostname": route.destination}),
    };
    let names = json!({"tunnel_name": tunnel.map(|it| &it.name), "tun_type": tunnel.map(|_| "cfd_tunnel")});
    // A merge leaves out what is null.
    [destination, names].iter().for_each(|fields| json_patch::merge(&mut rendered, fields));
    rendered
}

impl Account {
    /// Routes `destination`, which is a CIDR or a hostname, to a tunnel. Returns the route's id.
    #[track_caller]
    pub fn add_private_route(&self, tunnel_id: &str, destination: &str) -> String {
        let (path, field) = collection(destination);
        self.cloudflare.create(&self.path(path), json!({field: destination, "tunnel_id": tunnel_id}))
    }

    #[track_caller]
    pub fn delete_private_route(&self, id: &str) {
        let path = self.with(|account| {
            account.private_routes.iter().find(|it| it.id == id).map(|it| collection(&it.destination).0)
        });
        self.cloudflare.arrange(
            Method::DELETE,
            &self.path(&format!("{}/{id}", path.expect("the route exists"))),
            Value::Null,
        );
    }

    pub fn add_virtual_network(&self, name: &str) {
        self.with(|account| account.virtual_networks.push(name.to_owned()));
    }

    /// The destinations that are routed to a tunnel, oldest first, as `CIDR@NAME` outside the default virtual network.
    pub fn private_routes(&self, tunnel_id: &str) -> Vec<String> {
        self.with(|account| {
            let routes = account.private_routes.iter().filter(|it| it.leads_to(tunnel_id));
            let describe = |route: &PrivateRoute| match networks(account).nth(route.network) {
                Some((_, name)) if route.network > 0 => format!("{}@{name}", route.destination),
                _ => route.destination.clone(),
            };
            routes.map(describe).collect()
        })
    }

    /// The tunnel of the narrowest route for an address in the default virtual network.
    pub fn tunnel_for_address(&self, address: IpAddr) -> Option<String> {
        self.with(|account| {
            let routes = account.private_routes.iter().filter(|it| it.deleted_at.is_none() && it.network == 0);
            let ranges = routes.filter_map(|route| Some((route.destination.parse::<IpNet>().ok()?, route)));
            let narrowest = ranges.filter(|(range, _)| range.contains(&address)).max_by_key(|it| it.0.prefix_len());
            narrowest.map(|(_, route)| route.tunnel_id.clone())
        })
    }
}

/// The path of the routes of a destination's kind, and the field that holds it.
fn collection(destination: &str) -> (&'static str, &'static str) {
    if destination.contains('/') { ("teamnet/routes", "network") } else { ("zerotrust/routes/hostname", "hostname") }
}
