//! Decides, for each Access-required route and hostname of a tunnel, whether it may be forwarded.
//!
//! The guard never fails: what it cannot check it denies, so that the rest of the tunnel's document goes ahead.

mod need;
mod remote;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::api::given;
use flaregate_shared::model::origin::JwtCheck;
use flaregate_shared::{Key, Kind, Object};
use futures::future::BoxFuture;

use self::need::{Expectation, Need, needs};
use self::remote::Coverage;
use super::Memory;
use super::inventory::Account;
use super::schedule::max_age;
use crate::cloudflare::{Error, RemoteApplication, TunnelApi};
use crate::cluster::Verb;
use crate::control::conditions::{READY, is_current};
use crate::control::{Context, Managed, Pass};
use crate::document::{AccessCheck, Clearance, Protection, RouteHost, Routes, receipts};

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
            let mut guard = Guard { memory: self, pass, clearance: Clearance::default() };
            let mut candidates = Vec::new();
            for (host, need) in needs(&pass.key, routes.is_proxied, &pass.context.cache.read()) {
                match need.and_then(|need| Ok((need.expectation(&host.hostname, tunnel)?, need))) {
                    Ok((expectation, need)) => {
                        let is_new = !receipts::covers(routes.stored_receipts(), &expectation.receipt);
                        candidates.push(Candidate { host, need, expectation, is_new });
                    }
                    Err(why) => guard.clearance.deny(host, why),
                }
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
}

struct Guard<'a> {
    memory: &'a Memory,
    pass: &'a Pass,
    clearance: Clearance,
}

impl Guard<'_> {
    /// Locks what the candidates rely on, and denies those for which that is being changed.
    async fn keep_steady(&mut self, candidates: Vec<Candidate>) -> Vec<Candidate> {
        let objects: BTreeSet<(Kind, Key)> = candidates.iter().flat_map(|it| it.need.objects()).collect();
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
            match trouble {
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
        let (applications, team) = match observe(&account).await {
            Ok(observed) => observed,
            Err(error) => {
                let fix = if error.is_denied() {
                    ". Fix: give the tunnel's token Access: Apps and Policies Read"
                } else {
                    ""
                };
                let why = format!("its protection could not be checked: {error}{fix}");
                candidates.into_iter().for_each(|candidate| self.clearance.deny(candidate.host, why.clone()));
                self.clearance.look_again =
                    Some(if let Error::Throttled { wait } = error { wait.max(RETRY) } else { RETRY });
                return;
            }
        };
        let second_look = access.schedule.second_look(self.pass, &account);
        self.clearance.look_again = self.clearance.look_again.into_iter().chain(second_look).min();

        let coverage = Coverage::new(&applications);
        let mut receipts = Vec::new();
        for Candidate { host, need, expectation: Expectation { application_id, receipt }, .. } in candidates {
            let policy_ids: Vec<&str> = receipt.policies.iter().filter_map(|policy| given(&policy.policy_id)).collect();
            match coverage.audience(host.hostname.as_str(), &application_id, &policy_ids) {
                Ok(audience) => {
                    let application = Key::of(&need.application.metadata);
                    let jwt_check = team.as_deref().map(|team| JwtCheck::new(team, audience));
                    self.clearance.protections.0.insert(host, Protection::Protected { application, jwt_check });
                    receipts.push(receipt);
                }
                Err(why) => self.clearance.deny(host, why),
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
            let [live_ids, cached_ids] = [&live, cached].map(|it| it.status.as_ref().map(|it| &it.applications));
            is_ready(&*live) && live_ids == cached_ids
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
