//! The routes that lead a private network or a private hostname to a tunnel. The API lists them; a test adds them.

use jiff::Timestamp;
use serde_json::json;

use super::{
    Account,
    accounts::AccountState,
    reply::Answer,
    request::{Context, Paging},
};

const PAGING: Paging = Paging { default: 1_000, allowed: 1..=1_000, reports_total_pages: false };
const DEFAULT_NETWORK_ID: &str = "00000000-0000-4000-8000-000000000001";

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
    created_at: Timestamp,
    pub deleted_at: Option<Timestamp>,
}

impl PrivateRoute {
    pub fn leads_to(&self, tunnel_id: &str) -> bool {
        self.tunnel_id == tunnel_id && self.deleted_at.is_none()
    }
}

/// Deleted CIDR routes are listed unless `is_deleted` says otherwise, and deleted hostname routes only if it says so.
pub(super) fn list(account: &AccountState, kind: RouteKind, call: &Context) -> Answer {
    let is_deleted = call.parsed_param("is_deleted")?.or((kind == RouteKind::Hostname).then_some(false));
    let found = account.private_routes.iter().filter(|route| {
        route.kind == kind
            && call.param("tunnel_id").is_none_or(|id| id == route.tunnel_id)
            && is_deleted.is_none_or(|wanted| wanted == route.deleted_at.is_some())
    });
    call.page(&PAGING, found.collect(), |route| {
        let tunnel = account.tunnels.iter().find(|tunnel| tunnel.id == route.tunnel_id).expect("tunnels are kept");
        let mut rendered = json!({
            "id": route.id,
            "tunnel_id": tunnel.id,
            "tunnel_name": tunnel.name,
            "tun_type": "cfd_tunnel",
            "comment": "",
            "created_at": route.created_at,
            "deleted_at": route.deleted_at,
        });
        if kind == RouteKind::Cidr {
            rendered["network"] = route.destination.as_str().into();
            rendered["virtual_network_id"] = DEFAULT_NETWORK_ID.into();
            rendered["virtual_network_name"] = "default".into();
        } else {
            rendered["hostname"] = route.destination.as_str().into();
        }
        rendered.to_string()
    })
}

impl Account {
    /// Routes `destination`, which is a CIDR or a hostname, to a tunnel. Returns the route's id.
    pub fn add_private_route(&self, tunnel_id: &str, destination: &str) -> String {
        assert!(self.tunnel(tunnel_id).is_some_and(|tunnel| tunnel.deleted_at.is_none()), "the tunnel exists");
        let created_at = self.cloudflare.now();
        let id = self.cloudflare.world().ids.uuid();
        let kind = if destination.parse::<ipnet::IpNet>().is_ok() { RouteKind::Cidr } else { RouteKind::Hostname };
        let (destination, tunnel_id) = (destination.to_owned(), tunnel_id.to_owned());
        let route = PrivateRoute { id: id.clone(), kind, destination, tunnel_id, created_at, deleted_at: None };
        self.with(|account| account.private_routes.push(route));
        id
    }

    pub fn delete_private_route(&self, id: &str) {
        let now = self.cloudflare.now();
        self.with(|account| {
            account.private_routes.iter_mut().find(|it| it.id == id).expect("the route exists").deleted_at = Some(now);
        });
    }

    /// The destinations that are routed to a tunnel, oldest first.
    pub fn private_routes(&self, tunnel_id: &str) -> Vec<String> {
        self.with(|account| {
            account.private_routes.iter().filter(|it| it.leads_to(tunnel_id)).map(|it| it.destination.clone()).collect()
        })
    }
}
