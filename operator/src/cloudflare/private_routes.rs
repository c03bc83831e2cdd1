//! The routes that lead private networks and private hostnames to a tunnel.

use flaregate_shared::api::PrivateRouteType;
use flaregate_shared::model::private_network::Network;
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Api, Call, Error, Identified, OptionalResult};
use crate::base::json::drop_nulls;

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct PrivateRoute {
    pub id: String,
    /// A CIDR or a hostname.
    #[serde(default, rename = "network", alias = "hostname")]
    pub destination: String,
    /// Only a CIDR route has one.
    pub virtual_network_id: Option<String>,
    pub comment: Option<String>,
    pub tunnel_id: Option<String>,
    deleted_at: Option<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct VirtualNetwork {
    pub id: String,
    pub name: String,
    #[serde(default, rename = "is_default_network")]
    pub is_default: bool,
}

impl PrivateRoute {
    pub fn leads_to(&self, tunnel_id: &str) -> bool {
        self.tunnel_id.as_ref().is_some_and(|id| id.eq_ignore_ascii_case(tunnel_id))
    }

    /// No hostname holds a slash or a colon, or ends in a number.
    pub fn route_type(&self) -> PrivateRouteType {
        let is_range = self.destination.contains('/') || self.destination.parse::<std::net::IpAddr>().is_ok();
        if is_range { PrivateRouteType::Cidr } else { PrivateRouteType::Hostname }
    }
}

impl Identified for PrivateRoute {
    fn id(&self) -> &str {
        &self.id
    }
}

impl Api {
    /// The tunnel's CIDR routes, and then its hostname routes, each sorted. This takes two calls.
    /// A list that Cloudflare refuses, as it does to a token without the permission, counts as empty.
    pub async fn private_routes(&self, account: &str, tunnel_id: &str) -> Result<Vec<PrivateRoute>, Error> {
        let mut routes = Vec::new();
        for route_type in [PrivateRouteType::Cidr, PrivateRouteType::Hostname] {
            let call = route_call(Method::GET, account, route_type, None).query("tunnel_id", tunnel_id);
            match self.living_routes(call).await {
                Err(Error::Refused { .. }) => {}
                listed => routes.extend(listed?.into_iter().filter(|route| route.leads_to(tunnel_id))),
            }
        }
        Ok(routes)
    }

    /// The routes of one type to all the account's tunnels, sorted. An account has at most a page of them.
    pub async fn all_private_routes(
        &self,
        account: &str,
        route_type: PrivateRouteType,
    ) -> Result<Vec<PrivateRoute>, Error> {
        self.living_routes(route_call(Method::GET, account, route_type, None)).await
    }

    async fn living_routes(&self, call: Call) -> Result<Vec<PrivateRoute>, Error> {
        let mut listed: Vec<PrivateRoute> = self.list(call.query("is_deleted", false), 1000).await?;
        listed.retain(|route| route.deleted_at.is_none());
        listed.sort_by(|a, b| (&a.destination, &a.id).cmp(&(&b.destination, &b.id)));
        Ok(listed)
    }

    /// This list has no pages.
    pub async fn virtual_networks(&self, account: &str) -> Result<Vec<VirtualNetwork>, Error> {
        let call = Call::get("virtual_networks", &["accounts", account, "teamnet", "virtual_networks"]);
        Ok(self.call::<Option<_>>(call.query("is_deleted", false)).await?.unwrap_or_default())
    }

    pub async fn create_private_route(
        &self,
        account: &str,
        tunnel_id: &str,
        (network, virtual_network_id): (&Network, Option<&str>),
        comment: &str,
    ) -> Result<(), Error> {
        let route_type = network.destination.route_type();
        let field = if route_type == PrivateRouteType::Cidr { "network" } else { "hostname" };
        let mut body = json!({
            field: network.text,
            "tunnel_id": tunnel_id,
            "virtual_network_id": virtual_network_id,
            "comment": comment,
        });
        drop_nulls(&mut body);
        self.call::<IgnoredAny>(route_call(Method::POST, account, route_type, None).json(&body)).await.map(drop)
    }

    /// One that is gone already counts as deleted.
    pub async fn delete_private_route(&self, account: &str, route: &PrivateRoute) -> Result<(), Error> {
        let call = route_call(Method::DELETE, account, route.route_type(), Some(&route.id));
        self.call::<IgnoredAny>(call).await.optional().map(drop)
    }
}

fn route_call(method: Method, account: &str, route_type: PrivateRouteType, id: Option<&str>) -> Call {
    let (resource, path) = match route_type {
        PrivateRouteType::Cidr => ("network_routes", ["teamnet", "routes"].as_slice()),
        PrivateRouteType::Hostname => ("hostname_routes", ["zerotrust", "routes", "hostname"].as_slice()),
    };
    Call::new(method, resource, &[&["accounts", account], path, id.as_slice()].concat())
}
