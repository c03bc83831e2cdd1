//! Whether Cloudflare has what the installation needs: working tokens, active zones, room in its quotas, connectors.
//!
//! Only reads are made, so a token that may read something and not edit it passes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flaregate_shared::access::application_credentials;
use flaregate_shared::credentials::Credentials;
use flaregate_shared::dns::zones;
use flaregate_shared::routing::PlaneId;
use flaregate_shared::routing::plane::configs_in_use;
use flaregate_shared::{Hostname, Key, Kind, Object, Snapshot};

use super::{Outcome, State};
use crate::access::quota::{APPLICATIONS, POLICIES, Quota, SERVICE_TOKENS};
use crate::base::Failure;
use crate::cloudflare::{AccessObject, Error, TunnelApi, ingress_rules};
use crate::control::{Context, Pass, Session, Wiring};
use crate::owners::Owners;
use crate::plane::Options;
use crate::{access, dns};

/// From this share of a quota on, in percent, there is a warning.
const NEARLY_FULL: usize = 80;
const TUNNEL_EDIT: &str = "Cloudflare Tunnel Edit";
const ACCESS_EDIT: &str = "Access: Apps and Policies Edit";
const TOKENS_EDIT: &str = "Access: Service Tokens Edit";

#[derive(Default)]
pub struct Examination {
    pub tokens: Vec<Outcome>,
    pub zones: Vec<Outcome>,
    pub quotas: Vec<Outcome>,
    pub connectors: Vec<Outcome>,
}

/// What an object needs its token for.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum TokenUse {
    Tunnels,
    PrivateRoutes,
    /// The name of a zone, and its id if that is given.
    Records(Hostname, Option<String>),
    Applications,
    Policies,
    ServiceTokens,
    TeamName,
}

/// One token in one account.
struct Use {
    /// The first object that uses it.
    user: (Kind, Key),
    credentials: Credentials,
    needs: BTreeSet<TokenUse>,
}

/// If the snapshot is not whole, grants may be out of sight, so a token in another namespace is left alone.
pub async fn examine(wiring: Wiring, options: &Options, is_whole: bool) -> Examination {
    let snapshot = wiring.cache.read().clone();
    let context = super::read_only(wiring, snapshot.clone(), Default::default());
    let mut found = Examination::default();
    for Use { user, credentials, needs } in uses(&snapshot, is_whole) {
        let subject = format!("Secret {}", credentials.secret);
        let session = match Pass::new(&context, user.0, &user.1).connect(&credentials).await {
            Ok(session) => session,
            Err(failure) => {
                let fix = format!("put a working API token into {subject}");
                let outcome = Outcome::from(failure);
                found.tokens.push(if outcome.state == State::Failed { outcome.or_fix(fix) } else { outcome });
                continue;
            }
        };
        let (mut readable, mut faults) = (Vec::new(), Vec::new());
        for need in &needs {
            match found.try_need(need, &session).await {
                Ok(()) => readable.push(need.noun()),
                Err(error) => faults.push(need.fault(error).about(&subject)),
            }
        }
        let reads = if readable.is_empty() { String::new() } else { format!(", and may read {}", readable.join(", ")) };
        found.tokens.push(Outcome::ok(format!("{subject}: the token is active{reads}")));
        found.tokens.append(&mut faults);
    }
    let owners = Owners::new(options.clone(), Arc::new(access::Memory::default()));
    for plane in planes(&snapshot, is_whole) {
        if let Some(outcome) = found.try_plane(&plane, &owners, &context).await.unwrap_or_else(|it| Some(it.into())) {
            found.connectors.push(outcome.about(&plane));
        }
    }
    for list in [&mut found.tokens, &mut found.zones, &mut found.quotas] {
        let mut seen = BTreeSet::new();
        list.retain(|outcome| seen.insert(outcome.found.clone()));
    }
    found
}

fn is_in_sight(credentials: &Credentials, user: &Key, is_whole: bool) -> bool {
    is_whole || credentials.secret.namespace == user.namespace
}

fn uses(snapshot: &Snapshot, is_whole: bool) -> Vec<Use> {
    let mut uses = BTreeMap::new();
    let kinds = [Kind::Tunnel, Kind::Dns, Kind::AccessPolicy, Kind::AccessApplication];
    for (key, object) in kinds.into_iter().flat_map(|kind| snapshot.all(kind)) {
        let Some((credentials, needs)) = needs_of(key, object, snapshot) else { continue };
        // A missing grant is that object's fault, which its conditions report, and not the token's.
        if is_in_sight(&credentials, key, is_whole) && credentials.authorize(snapshot).is_ok() {
            let id = (credentials.secret.clone(), credentials.token_key.clone(), format!("{:?}", credentials.account));
            let first = Use { user: (object.kind(), key.clone()), credentials, needs: BTreeSet::new() };
            uses.entry(id).or_insert(first).needs.extend(needs);
        }
    }
    uses.into_values().collect()
}

fn needs_of(key: &Key, object: &Object, snapshot: &Snapshot) -> Option<(Credentials, Vec<TokenUse>)> {
    Some(match object {
        Object::Tunnel(tunnel) => {
            let mut needs = vec![TokenUse::Tunnels];
            needs.extend((!tunnel.spec.private_networks.is_empty()).then_some(TokenUse::PrivateRoutes));
            if snapshot.routes_through(key).any(|route| route.options.access_required.is_some()) {
                needs.extend([TokenUse::Applications, TokenUse::TeamName]);
            }
            (Credentials::of_tunnel(tunnel), needs)
        }
        Object::Dns(object) => {
            let needs =
                zones(&object.spec, &mut Vec::new()).into_iter().map(|zone| TokenUse::Records(zone.name, zone.id));
            (dns::credentials(object, snapshot).into_iter().next()?, needs.collect())
        }
        Object::AccessPolicy(policy) => {
            let tokens = (!policy.spec.service_tokens.is_empty()).then_some(TokenUse::ServiceTokens);
            let credentials = Credentials::of_ref((Kind::AccessPolicy, key), &policy.spec.cloudflare_ref);
            (credentials, tokens.into_iter().chain([TokenUse::Policies]).collect())
        }
        Object::AccessApplication(it) => (application_credentials(it, snapshot).ok()?, vec![TokenUse::Applications]),
        _ => return None,
    })
}

fn planes(snapshot: &Snapshot, is_whole: bool) -> BTreeSet<PlaneId> {
    let own = snapshot.tunnels().filter(|(key, tunnel)| is_in_sight(&Credentials::of_tunnel(tunnel), key, is_whole));
    let shared = configs_in_use(snapshot).map(|(key, _)| PlaneId::Shared(key.clone()));
    let asked = snapshot.gateways().filter_map(|(_, gateway)| PlaneId::asked_by(gateway, snapshot));
    let existing = shared.chain(asked.filter(|plane| matches!(plane, PlaneId::Dedicated(_)))).filter(|_| is_whole);
    own.map(|(key, _)| PlaneId::Tunnel(key.clone())).chain(existing).collect()
}

impl TokenUse {
    fn noun(&self) -> String {
        match self {
            Self::Records(zone, _) => return format!("the records of {zone}"),
            Self::Tunnels => "tunnels",
            Self::PrivateRoutes => "private networks",
            Self::Applications => "Access applications",
            Self::Policies => "Access policies",
            Self::ServiceTokens => "service tokens",
            Self::TeamName => "the team name",
        }
        .to_owned()
    }

    fn fault(&self, error: Error) -> Outcome {
        if !error.is_denied() {
            return Outcome::from(Failure::from(error).during(format!("reading {}", self.noun())));
        }
        let permission = match self {
            Self::Tunnels | Self::PrivateRoutes => TUNNEL_EDIT.to_owned(),
            Self::Records(zone, _) => format!("Zone Read and DNS Edit on {zone}"),
            Self::Applications | Self::Policies => ACCESS_EDIT.to_owned(),
            Self::ServiceTokens => TOKENS_EDIT.to_owned(),
            Self::TeamName => {
                return Outcome::warning("the token may not read the team name, so only the edge checks logins")
                    .or_fix("give it Access: Organizations, Identity Providers, and Groups Read");
            }
        };
        Outcome::failed(format!("the token may not read {}", self.noun())).or_fix(format!("give it {permission}"))
    }
}

impl Examination {
    async fn try_need(&mut self, need: &TokenUse, session: &Session) -> Result<(), Error> {
        let Session { api, account_id, .. } = session;
        match need {
            // Any name serves to show whether the token may look.
            TokenUse::Tunnels => api.tunnel_named(account_id, "flaregate").await.map(drop),
            TokenUse::PrivateRoutes => api.virtual_networks(account_id).await.map(drop),
            TokenUse::TeamName => api.team_name(account_id).await.map(drop),
            TokenUse::Applications => self.count(APPLICATIONS, session).await,
            TokenUse::Policies => self.count(POLICIES, session).await,
            TokenUse::ServiceTokens => self.count(SERVICE_TOKENS, session).await,
            TokenUse::Records(name, id) => {
                let id = match id {
                    Some(id) => {
                        // With its id given, a zone needs no Zone Read.
                        let zone = api.zone(id).await.map(|zone| activity(name.as_str(), zone.is_active()));
                        let unread = |_| Outcome::ok(format!("{name} is named by its id; its status was not read"));
                        self.zones.push(zone.unwrap_or_else(unread));
                        id.clone()
                    }
                    None => {
                        let zone = dns::zone_named(session, name).await?;
                        self.zones.push(activity(name.as_str(), zone.is_active()));
                        zone.id
                    }
                };
                let (used, most) = api.record_usage(&id).await?;
                let fix = "delete records, or move the zone to a larger plan; a hostname takes two";
                self.quotas
                    .extend(most.map(|most| usage(used, most, "DNS records", fix).about(format!("zone {name}"))));
                Ok(())
            }
        }
    }

    async fn count<T: AccessObject>(&mut self, quota: Quota<T>, session: &Session) -> Result<(), Error> {
        let used = session.api.list_access::<T>(&session.account_id).await?.len();
        let outcome = usage(used, quota.most, quota.noun, "delete some, or ask Cloudflare to raise its default quota");
        // The account's real quota cannot be read, and may have been raised.
        let outcome = Outcome { state: outcome.state.min(State::Warning), ..outcome };
        self.quotas.push(outcome.about(format!("account {}", session.account_id)));
        Ok(())
    }

    /// None for an owner that is being deleted.
    async fn try_plane(
        &mut self,
        plane: &PlaneId,
        owners: &Owners,
        context: &Arc<Context>,
    ) -> Result<Option<Outcome>, Failure> {
        let Some(pass) = plane.owner().map(|(kind, key)| Pass::new(context, kind, key)) else { return Ok(None) };
        if pass.subject.as_ref().is_none_or(|owner| owner.metadata().deletion_timestamp.is_some()) {
            return Ok(None);
        }
        let Some(TunnelApi { api, account, id }) = owners.locate(&pass).await? else {
            return Ok(Some(Outcome::failed("it has no tunnel at Cloudflare yet").or_fix("see its conditions")));
        };
        if pass.kind != Kind::Tunnel {
            self.tokens.push(Outcome::ok(format!("{plane}: the token may read tunnel {id} and its connector token")));
        }
        if api.tunnel(&account, &id).await?.is_none() {
            return Err(Failure::new(format!("tunnel {id} is deleted at Cloudflare")));
        }
        let rules = ingress_rules(&api.tunnel_document(&account, &id).await?).count();
        let most = context.cache.read().settings().max_ingress_rules;
        let fix = "move routes to another tunnel, or raise the chart value controller.maxIngressRules";
        self.quotas.push(usage(rules, most, "ingress rules", fix).about(plane));
        Ok(Some(match api.connectors(&account, &id).await?.len() {
            0 => Outcome::failed("no connector is connected to Cloudflare, so visitors get error 1033")
                .or_fix("read the log of its cloudflared pods, which must reach Cloudflare on port 7844"),
            1 => Outcome::ok("1 connector is connected to Cloudflare"),
            count => Outcome::ok(format!("{count} connectors are connected to Cloudflare")),
        }))
    }
}

fn activity(zone: &str, is_active: bool) -> Outcome {
    match is_active {
        true => Outcome::ok(format!("{zone} is active")),
        false => Outcome::failed(format!("{zone} is not active, so Cloudflare serves none of its hostnames"))
            .or_fix("set Cloudflare's name servers at the domain's registrar"),
    }
}

fn usage(used: usize, most: usize, noun: &str, fix: &str) -> Outcome {
    let found = format!("{used} of {most} {noun}");
    match used {
        _ if used >= most => Outcome::failed(found).or_fix(fix),
        _ if used.saturating_mul(100) >= most.saturating_mul(NEARLY_FULL) => Outcome::warning(found).or_fix(fix),
        _ => Outcome::ok(found),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_warns_from_four_fifths_and_fails_when_it_is_full() {
        let states = [159, 160, 199, 200].map(|used| usage(used, 200, "records", "delete some").state);
        assert_eq!(states, [State::Ok, State::Warning, State::Warning, State::Failed]);
    }
}
