//! Decides, for each Access-required route and hostname of a tunnel, whether it may be forwarded.
//!
//! The guard never fails: what it cannot check it denies, so that the rest of the tunnel's document goes ahead. A host
//! whose published rule checks the JWT is the exception. That rule refuses everyone whom its application has not
//! admitted, so the host is denied only for what the check does not make up for.

mod need;
mod remote;
mod room;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::api::{AccessDependency, given};
use flaregate_shared::model::origin::JwtCheck;
use flaregate_shared::routing::Gate;
use flaregate_shared::{Key, Kind, Object};
use futures::future::BoxFuture;

use self::need::{Expectation, Need, needs};
use self::remote::{Coverage, Inspection};
use super::Memory;
use super::inventory::Account;
use super::schedule::max_age;
use crate::cloudflare::{Error, RemoteApplication, TunnelApi};
use crate::cluster::Verb;
use crate::control::conditions::{READY, is_current};
use crate::control::{Context, Managed, Pass};
use crate::document::{AccessCheck, Clearance, OVERLAPPED, Protection, RouteHost, Routes, receipts};

const OLD_SETTINGS: &str = "ProtectedWithOldSettings";
const UNVERIFIED: &str = "ProtectedAsLastVerified";
/// The longest that the rest of a document waits for Cloudflare to answer the guard.
const PATIENCE: Duration = Duration::from_secs(10);
/// How old a list may be on which a host starts to be forwarded.
const FRESH: Duration = Duration::from_secs(1);
/// When to look again after a denial that no watched change will lift.
const RETRY: Duration = Duration::from_secs(5);

impl AccessCheck for Memory {
    /// Without Access-required routes, this reads nothing.
    fn check<'a>(&'a self, pass: &'a Pass, tunnel: &'a TunnelApi, routes: &'a Routes<'a>) -> BoxFuture<'a, Clearance> {
        Box::pin(async move {
            let (keeps_serving, stored) =
                (pass.context.cache.read().settings().keeps_serving(), routes.stored_receipts());
            let mut guard = Verification { memory: self, pass, keeps_serving, clearance: Clearance::default() };
            let mut candidates = Vec::new();
            for (host, need) in needs(&pass.key, routes.is_proxied, &pass.context.cache.read()) {
                match need.and_then(|need| Candidate::new(host.clone(), need, tunnel, stored, keeps_serving)) {
                    Ok(candidate) => candidates.push(candidate),
                    Err(why) => guard.clearance.deny(host, why),
                }
            }
            if pass.context.cache.read().settings().sheds() {
                guard.keep_within_limit(&mut candidates, stored);
            }
            let candidates = guard.keep_steady(candidates).await;
            if !candidates.is_empty() {
                guard.ask_cloudflare(tunnel, candidates).await;
            }
            guard.clearance
        })
    }

    fn forget(&self, pass: &Pass) {
        self.schedule.forget(pass);
    }
}

/// A host that the cached objects vouch for.
struct Candidate {
    host: RouteHost,
    need: Need,
    expectation: Expectation,
    /// No stored receipt covers it yet.
    is_new: bool,
    /// The team whose JWT its published rule checks, if that lets it serve on through changes.
    checked_team: Option<String>,
}

/// How a host is served: with this team's JWT check, for this audience, and with this caveat.
type Service<'a> = (Option<&'a str>, &'a str, Option<(&'static str, String)>);

impl Candidate {
    fn new(
        host: RouteHost,
        need: Need,
        tunnel: &TunnelApi,
        stored: &[AccessDependency],
        keeps_serving: bool,
    ) -> Result<Self, String> {
        let expectation = need.expectation(&host.hostname, tunnel)?;
        let checked_team =
            receipts::checked_team(stored, &expectation.receipt).filter(|_| keeps_serving).map(str::to_owned);
        let [policy, application] = expectation.unready.clone();
        if let Some(why) = policy.or(application.filter(|_| !keeps_serving)).filter(|_| checked_team.is_none()) {
            return Err(why);
        }
        let is_new = checked_team.is_none() && !receipts::covers(stored, &expectation.receipt);
        Ok(Self { host, need, expectation, is_new, checked_team })
    }

    /// `observed` is the account's applications and its team, or why they are not known.
    fn judge<'a>(
        &'a self,
        observed: &'a Result<(Coverage<'a>, Option<&str>), String>,
        keeps_serving: bool,
    ) -> Result<Service<'a>, String> {
        let Expectation { application_id, audience, receipt, public_paths, unready: [_, unready], failure } =
            &self.expectation;
        let checked_team = self.checked_team.as_deref();
        let (coverage, team) = match observed {
            Ok((coverage, team)) => (coverage, team.or(checked_team)),
            Err(why) if checked_team.is_none() => return Err(why.clone()),
            Err(why) => {
                return Ok((
                    checked_team,
                    audience,
                    Some((UNVERIFIED, format!("the last verified rule stays, as {why}"))),
                ));
            }
        };
        let policy_ids: Vec<&str> = receipt.policies.iter().filter_map(|policy| given(&policy.policy_id)).collect();
        let is_checked = keeps_serving && team.is_some();
        unready.clone().filter(|_| !is_checked).map_or(Ok(()), Err)?;
        // Any path leads to the whole of a TCP backend, so a bypass there is never intended.
        let public_paths = if self.host.route.0 == Kind::TcpRoute { &[][..] } else { public_paths };
        let Inspection { audience, drift, overlap, opaque } =
            coverage.inspect(self.host.hostname.as_str(), application_id, &policy_ids, public_paths)?;
        let unverified = drift.clone().or(opaque).filter(|_| checked_team.is_none());
        if let Some(why) = unverified.or(overlap.clone().filter(|_| !is_checked)) {
            return Err(why);
        }
        // While an edit is on its way, Cloudflare is expected to differ.
        let lasting = failure.clone().or(drift.filter(|_| self.expectation.unready == [None, None]));
        let old_settings = lasting.map(|why| (OLD_SETTINGS, format!("the old settings are in force: {why}")));
        let overlap = overlap.map(|why| (OVERLAPPED, format!("{why}. Requests that it takes get 403")));
        Ok((team, audience, old_settings.or(overlap)))
    }
}

struct Verification<'a> {
    memory: &'a Memory,
    pass: &'a Pass,
    keeps_serving: bool,
    clearance: Clearance,
}

impl Verification<'_> {
    /// Denies the hosts of the applications that the tunnel's status has no room for.
    fn keep_within_limit(&mut self, candidates: &mut Vec<Candidate>, stored: &[AccessDependency]) {
        let wanted = candidates.iter().map(|it| (&it.need.application.metadata, &it.expectation.receipt));
        let refusals = room::refusals(wanted.collect(), stored);
        candidates.retain(|Candidate { host, need, .. }| {
            let Some(refusal) = refusals.get(&(Key::of(&need.application.metadata), host.hostname.to_string())) else {
                return true;
            };
            self.clearance.look_again = self.clearance.look_again.or(refusal.is_wait.then_some(RETRY));
            self.clearance.deny(host.clone(), refusal.message.clone());
            false
        });
    }

    /// Locks what the candidates rely on, and denies those for which that is being changed.
    async fn keep_steady(&mut self, candidates: Vec<Candidate>) -> Vec<Candidate> {
        let objects: BTreeSet<(Kind, Key)> =
            candidates.iter().filter(|it| it.checked_team.is_none()).flat_map(|it| it.need.objects()).collect();
        let mut unsteady = BTreeMap::new();
        for (kind, key) in objects {
            match self.memory.locks.try_share(kind, &key) {
                Some(lock) => self.clearance.locks.push(lock),
                None => _ = unsteady.insert((kind, key), "is being changed"),
            }
        }
        // With no receipt to hold it back, a change may be under way that the cache has not heard of.
        let mut checked = BTreeSet::new();
        for Candidate { need, .. } in candidates.iter().filter(|candidate| candidate.is_new) {
            let policies = need.policies.iter().cloned().map(Object::AccessPolicy);
            for cached in policies.chain([Object::AccessApplication(need.application.clone())]) {
                let object = (cached.kind(), cached.key());
                if checked.insert(object.clone()) && !is_still_ready(&self.pass.context, &cached).await {
                    unsteady.insert(object, "could not be confirmed as Ready");
                }
            }
        }

        let mut steady = Vec::new();
        for candidate in candidates {
            let trouble = candidate.need.objects().find_map(|object| unsteady.get_key_value(&object));
            match trouble.filter(|_| candidate.checked_team.is_none()) {
                Some(((kind, key), why)) => {
                    self.clearance.deny(candidate.host, format!("{kind} {key} {why}"));
                    self.clearance.look_again = Some(RETRY);
                }
                None => steady.push(candidate),
            }
        }
        steady
    }

    async fn ask_cloudflare(&mut self, tunnel: &TunnelApi, candidates: Vec<Candidate>) {
        let (access, usual_age) = (self.memory, max_age(self.pass));
        let age = if candidates.iter().any(|candidate| candidate.is_new) { FRESH.min(usual_age) } else { usual_age };
        let account = access.inventory.open(&tunnel.api, &tunnel.account, age);
        let listed = observe(&account).await;
        let observed = listed.as_ref().map(|(all, team)| (Coverage::new(all), team.as_deref())).map_err(|error| {
            let fix =
                if error.is_denied() { ". Fix: give the tunnel's token Access: Apps and Policies Read" } else { "" };
            format!("its protection could not be checked: {error}{fix}")
        });
        let next = match &listed {
            Ok(_) => access.schedule.second_look(self.pass, &account),
            Err(Error::Throttled { wait }) => Some(RETRY.max(*wait)),
            Err(_) => Some(RETRY),
        };
        self.clearance.look_again = self.clearance.look_again.into_iter().chain(next).min();

        let mut receipts = Vec::new();
        for candidate @ Candidate { host, need, expectation, .. } in &candidates {
            match candidate.judge(&observed, self.keeps_serving) {
                Ok((team, audience, caveat)) => {
                    let jwt_check = team.map(|team| JwtCheck::new(team, audience));
                    let gate = Gate { jwt_check, public_paths: expectation.public_paths.clone() };
                    let protection = Protection::Protected { application: need.required.clone(), gate, caveat };
                    self.clearance.protections.0.insert(host.clone(), protection);
                    receipts
                        .push(AccessDependency { team_name: team.map(str::to_owned), ..expectation.receipt.clone() });
                }
                Err(why) => self.clearance.deny(host.clone(), why),
            }
        }
        self.clearance.receipts = receipts::merged(receipts, false);
    }
}

/// The account's applications, each with its policies spelt out, and the team name if the token may read it.
async fn observe(account: &Account) -> Result<(Vec<Arc<RemoteApplication>>, Option<String>), Error> {
    let both = async { Ok((account.list().await?, account.team_name().await?)) };
    let late = || Error::NotSent(format!("Cloudflare did not answer within {PATIENCE:?}"));
    tokio::time::timeout(PATIENCE, both).await.unwrap_or_else(|_| Err(late()))
}

/// Whether the API server has the object as the cache does, in all that the guard has read.
async fn is_still_ready(context: &Context, cached: &Object) -> bool {
    let live = context.cluster.call(&cached.kind().resource(), &cached.key(), Verb::Get).await;
    let live = live.ok().and_then(|json| Object::decode(cached.kind(), &json).ok());
    match (cached, live.filter(|live| live.has_intent_of(cached))) {
        (Object::AccessPolicy(cached), Some(Object::AccessPolicy(live))) => {
            is_ready(&*live)
                && live.status.as_ref().map(|it| &it.policy_id) == cached.status.as_ref().map(|it| &it.policy_id)
        }
        (Object::AccessApplication(cached), Some(Object::AccessApplication(live))) => {
            is_ready(&*live) == is_ready(&**cached) && live.held().eq(cached.held())
        }
        _ => false,
    }
}

fn is_ready<K: Managed>(object: &K) -> bool {
    object
        .stored_status()
        .cloned()
        .is_some_and(|mut it| is_current(K::conditions(&mut it), READY, object.meta().generation))
}
