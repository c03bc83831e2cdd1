//! Which pods serve a Gateway, and which Gateways may have pods or a tunnel of their own.

use std::sync::LazyLock;

use super::{Reason, Rejection, tunnel_of};
use crate::api::{CloudflareTunnel, GatewayClassConfig, GatewayConfig};
use crate::finding::quoted;
use crate::model::gateway::{Gateway, GatewayClass};
use crate::model::object::{by_seniority, created};
use crate::{ApiGroup, Finding, Key, Kind, Reference, Rule, Snapshot};

const CLASS_PARAMETERS: &str = "spec.parametersRef";
pub const GATEWAY_PARAMETERS: &str = "spec.infrastructure.parametersRef";

#[derive(Clone, Copy, Debug)]
pub enum Plane<'a> {
    /// A CloudflareTunnel's connectors, with or without the proxy.
    Tunnel(&'a Key, &'a CloudflareTunnel),
    Shared(&'a Key, &'a GatewayClassConfig),
    Dedicated {
        gateway: &'a Gateway,
        config: &'a GatewayConfig,
        class_config: &'a GatewayClassConfig,
    },
    /// The one proxy that serves local files.
    Local,
}

/// A plane by the key of its CloudflareTunnel, GatewayClassConfig or Gateway.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, strum::Display)]
pub enum PlaneId {
    #[strum(to_string = "CloudflareTunnel {0}")]
    Tunnel(Key),
    #[strum(to_string = "GatewayClassConfig {0}")]
    Shared(Key),
    #[strum(to_string = "Gateway {0}")]
    Dedicated(Key),
    #[strum(to_string = "the local proxy")]
    Local,
}

impl<'a> Plane<'a> {
    pub fn of(gateway: &'a Gateway, snapshot: &'a Snapshot) -> Result<Self, Rejection> {
        if snapshot.settings().local {
            return Ok(Self::Local);
        }
        let Some(class) = parameterised_class(gateway, snapshot) else {
            return tunnel_of(gateway, snapshot).map(|(key, tunnel)| Self::Tunnel(key, tunnel));
        };
        let invalid = |finding| Reason::InvalidParameters.because(finding);
        let named = gateway.parameters.as_ref().map(|named| parameters(named, Kind::GatewayConfig, GATEWAY_PARAMETERS));
        let named = named.transpose().map_err(invalid)?;
        let (key, class_config) = class_config(class, snapshot).map_err(|fault| {
            let problem = format!("GatewayClass {} cannot be used ({}: {})", gateway.class, fault.field, fault.problem);
            invalid(Finding::new(Rule::MissingObject, "spec.gatewayClassName", problem, "repair the class"))
        })?;
        let Some(named) = named else { return Ok(Self::Shared(key, class_config)) };

        check_quota(gateway, class_config, snapshot).map_err(|fault| Reason::DataPlaneQuotaExceeded.because(fault))?;
        let reference = Reference::new(GATEWAY_PARAMETERS, (Kind::Gateway, &gateway.key), (Kind::GatewayConfig, named));
        let config = snapshot.gateway_config(named).ok_or_else(|| invalid(reference.not_found()))?;
        Ok(Self::Dedicated { gateway, config, class_config })
    }

    pub fn id(self) -> PlaneId {
        match self {
            Self::Tunnel(key, _) => PlaneId::Tunnel(key.clone()),
            Self::Shared(key, _) => PlaneId::Shared(key.clone()),
            Self::Dedicated { gateway, .. } => PlaneId::Dedicated(gateway.key.clone()),
            Self::Local => PlaneId::Local,
        }
    }

    pub fn tunnel(self) -> Option<&'a CloudflareTunnel> {
        match self {
            Self::Tunnel(_, tunnel) => Some(tunnel),
            _ => None,
        }
    }

    pub fn is_proxied(self) -> bool {
        self.tunnel().is_none_or(|tunnel| tunnel.spec.is_proxied())
    }

    pub(crate) fn route_kinds(self) -> &'static [Kind] {
        route_kinds(self.is_proxied())
    }
}

/// The kinds of route that pods with or without the proxy can serve.
pub fn route_kinds(is_proxied: bool) -> &'static [Kind] {
    static DIRECT: LazyLock<Vec<Kind>> = LazyLock::new(|| {
        Kind::ROUTES.into_iter().filter(|kind| kind.route_protocol().is_some_and(|it| !it.needs_proxy())).collect()
    });
    if is_proxied { &Kind::ROUTES } else { &DIRECT }
}

impl PlaneId {
    /// The plane that a Gateway of ours asks for, whether or not it gets it.
    pub fn asked_by(gateway: &Gateway, snapshot: &Snapshot) -> Option<Self> {
        if snapshot.settings().local {
            return Some(Self::Local);
        }
        match snapshot.api_of(gateway)? {
            ApiGroup::Cfgate => gateway.named_tunnel().cloned().map(Self::Tunnel),
            ApiGroup::TunnelGateway if gateway.parameters.is_some() => Some(Self::Dedicated(gateway.key.clone())),
            ApiGroup::TunnelGateway => snapshot.class(&gateway.class)?.parameters.clone()?.ok().map(Self::Shared),
        }
    }

    /// The object that it belongs to.
    pub fn owner(&self) -> Option<(Kind, &Key)> {
        match self {
            Self::Tunnel(key) => Some((Kind::Tunnel, key)),
            Self::Shared(key) => Some((Kind::ClassConfig, key)),
            Self::Dedicated(key) => Some((Kind::Gateway, key)),
            Self::Local => None,
        }
    }

    /// The Gateways that this plane serves.
    pub fn gateways<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Gateway> {
        let asking =
            snapshot.gateways().filter(|(_, gateway)| Self::asked_by(gateway, snapshot).as_ref() == Some(self));
        asking.map(|(_, gateway)| &**gateway).filter(|gateway| Plane::of(gateway, snapshot).is_ok()).collect()
    }
}

/// The Gateway's class, if it is one that takes a GatewayClassConfig.
fn parameterised_class<'a>(gateway: &Gateway, snapshot: &'a Snapshot) -> Option<&'a GatewayClass> {
    let class = snapshot.class(&gateway.class)?;
    (snapshot.settings().api_of(class) == Some(ApiGroup::TunnelGateway)).then_some(&**class)
}

fn parameters<'a>(named: &'a Result<Key, String>, kind: Kind, field: &str) -> Result<&'a Key, Finding> {
    named.as_ref().map_err(|other| {
        let fix = format!("name a {kind} of the group {}", kind.group());
        Finding::new(Rule::ParametersKind, field, format!("flaregate does not read the kind {}", quoted(other)), fix)
    })
}

/// The GatewayClassConfig of a class that needs one.
pub fn class_config<'a>(
    class: &'a GatewayClass,
    snapshot: &'a Snapshot,
) -> Result<(&'a Key, &'a GatewayClassConfig), Finding> {
    let named = class.parameters.as_ref().ok_or_else(|| {
        let problem = "it is missing, so the class has no tunnel and no credentials";
        Finding::new(Rule::ParametersKind, CLASS_PARAMETERS, problem, "name a GatewayClassConfig")
    })?;
    let key = parameters(named, Kind::ClassConfig, CLASS_PARAMETERS)?;
    let missing = || Reference::new(CLASS_PARAMETERS, (Kind::GatewayClass, key), (Kind::ClassConfig, key)).not_found();
    Ok((key, snapshot.class_config(key).ok_or_else(missing)?))
}

/// The GatewayClassConfigs that our classes name, each of which has a shared plane.
pub fn configs_in_use(snapshot: &Snapshot) -> impl Iterator<Item = (&Key, &GatewayClassConfig)> {
    let classes =
        snapshot.classes().filter(|(_, class)| snapshot.settings().api_of(class) == Some(ApiGroup::TunnelGateway));
    classes.filter_map(|(_, class)| class_config(class, snapshot).ok())
}

/// Whether some Gateway's class names no config that exists, and so may be meant for one that seems unused.
pub fn has_stranded_gateways(snapshot: &Snapshot) -> bool {
    let mut classes = snapshot.gateways().filter_map(|(_, gateway)| parameterised_class(gateway, snapshot));
    classes.any(|class| class_config(class, snapshot).is_err())
}

/// Every Gateway that asks for a plane counts, or breaking one's token would let another slip under the limit.
fn check_quota(gateway: &Gateway, config: &GatewayClassConfig, snapshot: &Snapshot) -> Result<(), Finding> {
    let Some(limit) = config.spec.max_data_planes_per_namespace else { return Ok(()) };
    let age = |gateway: &Gateway| (created(&gateway.metadata), gateway.metadata.uid.clone(), gateway.key.clone());
    let own = age(gateway);
    let older = snapshot.gateways_in(&gateway.key.namespace).filter(|other| {
        other.key != gateway.key
            && other.parameters.is_some()
            && parameterised_class(other, snapshot).is_some()
            && age(other) < own
    });
    if older.count() < usize::try_from(limit).unwrap_or(0) {
        return Ok(());
    }
    Err(Finding::new(
        Rule::DataPlaneQuota,
        GATEWAY_PARAMETERS,
        format!(
            "older Gateways hold every data plane that namespace {} may have (maxDataPlanesPerNamespace: {limit})",
            gateway.key.namespace
        ),
        "remove parametersRef to use the shared plane, delete another Gateway, or have the limit raised",
    ))
}

/// Passes unless a CloudflareTunnel manages the tunnel, in which case no other API may write it.
pub fn check_unmanaged(tunnel_id: &str, field: &str, snapshot: &Snapshot) -> Result<(), Finding> {
    if snapshot.tunnels().any(|(_, tunnel)| tunnel.tunnel_id() == Some(tunnel_id)) {
        return Err(already_managed(tunnel_id, field));
    }
    Ok(())
}

pub fn already_managed(tunnel_id: &str, field: &str) -> Finding {
    let problem = format!("a CloudflareTunnel manages tunnel {tunnel_id}");
    Finding::new(Rule::TunnelTaken, field, problem, "use another tunnel, or set spec.proxy on that CloudflareTunnel")
}

/// Whether a Gateway's dedicated plane may connect the tunnel that its token names. A Gateway that holds a tunnel is
/// never ousted by one that comes later; of two that took it at the same moment, the older keeps it.
pub fn check_sharing(
    gateway: &Gateway,
    own: &GatewayClassConfig,
    tunnel_id: &str,
    snapshot: &Snapshot,
) -> Result<(), Finding> {
    check_unmanaged(tunnel_id, GATEWAY_PARAMETERS, snapshot)?;
    let shareable =
        |other: &GatewayClassConfig| [own, other].iter().all(|config| config.spec.allow_shared_tunnels == Some(true));
    let outranks = |other: &Gateway| {
        let firmness = gateway.hold(tunnel_id).cmp(&other.hold(tunnel_id));
        firmness.then(by_seniority(&other.metadata, &gateway.metadata)).is_lt()
    };
    // The other party is not named: its namespace is no business of this one's.
    let user = if configs_in_use(snapshot).any(|(_, config)| config.spec.tunnel_id == tunnel_id && !shareable(config)) {
        "a GatewayClass"
    } else if holders(tunnel_id, snapshot)
        .any(|(other, config)| other.key.namespace != gateway.key.namespace && !shareable(config) && outranks(other))
    {
        "a Gateway in another namespace"
    } else {
        return Ok(());
    };
    Err(Finding::new(
        Rule::TunnelTaken,
        GATEWAY_PARAMETERS,
        format!("{user} already serves tunnel {tunnel_id}"),
        "use the token of another tunnel, or have an administrator set allowSharedTunnels",
    ))
}

fn holders<'a>(tunnel_id: &str, snapshot: &'a Snapshot) -> impl Iterator<Item = (&'a Gateway, &'a GatewayClassConfig)> {
    let holding = snapshot.gateways().filter(move |(_, gateway)| gateway.hold(tunnel_id).is_some());
    holding.filter_map(|(_, gateway)| {
        let (_, config) = class_config(parameterised_class(gateway, snapshot)?, snapshot).ok()?;
        Some((&**gateway, config))
    })
}

/// Whether a plane outside the Gateway's namespace is on the tunnel.
pub fn has_foreign_plane(gateway: &Gateway, tunnel_id: &str, snapshot: &Snapshot) -> bool {
    let is_own = |plane: &PlaneId| matches!(plane, PlaneId::Dedicated(key) if key.namespace == gateway.key.namespace);
    !planes_on(tunnel_id, snapshot).iter().all(is_own)
}

/// The planes that connect one tunnel. The edge spreads requests over them all, so each must serve the routes of all.
pub fn planes_on(tunnel_id: &str, snapshot: &Snapshot) -> Vec<PlaneId> {
    let shared = configs_in_use(snapshot).filter(|(_, config)| config.spec.tunnel_id == tunnel_id);
    let dedicated = holders(tunnel_id, snapshot)
        .filter(|(gateway, _)| gateway.confirmed_tunnel().is_some())
        .filter(|(gateway, config)| check_sharing(gateway, config, tunnel_id, snapshot).is_ok());
    let mut planes: Vec<PlaneId> = shared.map(|(key, _)| PlaneId::Shared(key.clone())).collect();
    planes.sort();
    planes.dedup();
    planes.extend(dedicated.map(|(gateway, _)| PlaneId::Dedicated(gateway.key.clone())));
    planes
}
