//! The routes that lead private networks and private hostnames to a tunnel.

use serde::Deserialize;

use super::{Api, Call, Error, Identified};

const TUNNEL_HAS_ROUTES: i64 = 1023;

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct PrivateRoute {
    pub id: String,
    /// A CIDR or a hostname.
    #[serde(default, rename = "network", alias = "hostname")]
    pub destination: String,
    /// Only a CIDR route has one.
    pub virtual_network_name: Option<String>,
    pub comment: Option<String>,
    tunnel_id: Option<String>,
    deleted_at: Option<String>,
}

impl Identified for PrivateRoute {
    fn id(&self) -> &str {
        &self.id
    }
}

impl Error {
    /// Cloudflare keeps a tunnel because private routes lead to it.
    pub fn is_tunnel_routed(&self) -> bool {
        self.has_code(TUNNEL_HAS_ROUTES)
    }
}

impl Api {
    /// The tunnel's CIDR routes, and then its hostname routes, each sorted. This takes two calls.
    /// A list that Cloudflare refuses, as it does to a token without the permission, counts as empty.
    pub async fn private_routes(&self, account: &str, tunnel_id: &str) -> Result<Vec<PrivateRoute>, Error> {
        let mut routes = Vec::new();
        for (resource, path) in [
            ("network_routes", ["accounts", account, "teamnet", "routes"].as_slice()),
            ("hostname_routes", &["accounts", account, "zerotrust", "routes", "hostname"]),
        ] {
            let call = Call::get(resource, path).query("tunnel_id", tunnel_id).query("is_deleted", false);
            let mut listed: Vec<PrivateRoute> = match self.list(call, 1000).await {
                Err(Error::Refused { .. }) => continue,
                listed => listed?,
            };
            listed.retain(|route| {
                route.deleted_at.is_none()
                    && route.tunnel_id.as_ref().is_some_and(|id| id.eq_ignore_ascii_case(tunnel_id))
            });
            listed.sort_by(|a, b| (&a.destination, &a.id).cmp(&(&b.destination, &b.id)));
            routes.extend(listed);
        }
        Ok(routes)
    }
}
