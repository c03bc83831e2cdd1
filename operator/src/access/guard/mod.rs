//! Decides, for each Access-required route and hostname of a tunnel, whether it may be forwarded.
//!
//! The guard never fails: what it cannot check it denies, so that the rest of the tunnel's document goes ahead.

mod need;
mod remote;
mod verdicts;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::api::{AccessDependency, CloudflareTunnel, given};
use flaregate_shared::model::origin::JwtCheck;
use flaregate_shared::{Key, Kind, Object};

use self::need::{Expectation, Need, needs};
use self::remote::Coverage;
pub use self::verdicts::{Place, Protection, Published, Verdicts};
use super::inventory::Account;
use super::locks::Shared;
use super::receipts;
use super::schedule::max_age;
use crate::cloudflare::{Error, RemoteApplication};
use crate::cluster::Verb;
use crate::control::conditions::{READY, is_current};
use crate::control::{Context, Managed, Pass};
use crate::planes::sidecar;
use crate::tunnel::Remote;

/// The reason of a denied route's condition, and of the event.
pub const UNAVAILABLE: &str = "AccessRequiredUnavailable";
/// The longest that the rest of a document waits for Cloudflare to answer the guard.
const PATIENCE: Duration = Duration::from_secs(10);
/// How old a list may be on which a host starts to be forwarded.
const FRESH: Duration = Duration::from_secs(1);
/// When to look again after a denial that no watched change will lift.
const RETRY: Duration = Duration::from_secs(5);

type TunnelPass<'a> = Pass<'a, CloudflareTunnel>;

/// The guard's answer. Nothing that it vouches for is changed while it lives, so it is kept until the document that
/// was built from it has been read back and its receipts are saved.
#[derive(Default)]
pub struct Clearance {
    pub verdicts: Verdicts,
    /// One for each application behind a protected host.
    pub receipts: Vec<AccessDependency>,
    look_again: Option<Duration>,
    locks: Vec<Shared>,
}

/// Judges the Access-required routes of a tunnel. This writes nothing, and without such routes it reads nothing.
pub async fn check(pass: &TunnelPass<'_>, tunnel: &Remote) -> Clearance {
    let needs = needs(&pass.key, sidecar::is_routing(pass, tunnel), &pass.context.cache.read());
    let mut clearance = Clearance::default();
    let mut candidates = Vec::new();
    for (place, need) in needs {
        match need.and_then(|need| Ok((need.expectation(&place.1, tunnel)?, need))) {
            Ok((expectation, need)) => candidates.push(Candidate { place, need, expectation }),
            Err(why) => clearance.deny(place, why),
        }
    }
    let candidates = clearance.keep_steady(pass, candidates).await;
    if !candidates.is_empty() {
        clearance.ask_cloudflare(pass, tunnel, candidates).await;
    }
    clearance
}

/// A host that the cached objects vouch for.
struct Candidate {
    place: Place,
    need: Need,
    expectation: Expectation,
}

impl Candidate {
    fn is_new(&self, pass: &TunnelPass<'_>) -> bool {
        !receipts::covers(&pass.status.access_dependencies, &self.expectation.receipt)
    }
}

impl Clearance {
    fn deny(&mut self, place: Place, why: String) {
        self.verdicts.0.insert(place, Protection::Denied(why));
    }

    /// Locks what the candidates rely on, and denies those for which that is being changed.
    async fn keep_steady(&mut self, pass: &TunnelPass<'_>, candidates: Vec<Candidate>) -> Vec<Candidate> {
        let objects: BTreeSet<(Kind, Key)> = candidates.iter().flat_map(|it| it.need.objects()).collect();
        let mut unsteady = BTreeMap::new();
        for (kind, key) in objects {
            match pass.context.access.locks.try_share(kind, &key) {
                Some(lock) => self.locks.push(lock),
                None => _ = unsteady.insert((kind, key), "is being changed"),
            }
        }
        // With no receipt to hold it back, a change may be under way that the cache has not heard of.
        let mut checked = BTreeSet::new();
        for Candidate { need, .. } in candidates.iter().filter(|candidate| candidate.is_new(pass)) {
            let policies = need.policies.iter().cloned().map(Object::AccessPolicy);
            for cached in policies.chain([Object::AccessApplication(need.application.clone())]) {
                let object = (cached.kind(), cached.key());
                if checked.insert(object.clone()) && !is_still_ready(pass.context, &cached).await {
                    unsteady.insert(object, "could not be confirmed as Ready");
                }
            }
        }

        let mut steady = Vec::new();
        for candidate in candidates {
            let trouble = candidate.need.objects().find_map(|object| unsteady.get_key_value(&object));
            match trouble {
                Some(((kind, key), why)) => {
                    self.deny(candidate.place, format!("{kind} {key} {why}"));
                    self.look_again = Some(RETRY);
                }
                None => steady.push(candidate),
            }
        }
        steady
    }

    async fn ask_cloudflare(&mut self, pass: &TunnelPass<'_>, tunnel: &Remote, candidates: Vec<Candidate>) {
        let (access, usual_age) = (&pass.context.access, max_age(pass.context.intervals.resync));
        let age =
            if candidates.iter().any(|candidate| candidate.is_new(pass)) { FRESH.min(usual_age) } else { usual_age };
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
                candidates.into_iter().for_each(|candidate| self.deny(candidate.place, why.clone()));
                self.look_again = Some(if let Error::Throttled { wait } = error { wait.max(RETRY) } else { RETRY });
                return;
            }
        };
        let second_look = access.schedule.second_look((Kind::Tunnel, &pass.key), &account, usual_age);
        self.look_again = self.look_again.into_iter().chain(second_look).min();

        let coverage = Coverage::new(&applications);
        let mut receipts = Vec::new();
        for Candidate { place, need, expectation: Expectation { application_id, receipt } } in candidates {
            let policy_ids: Vec<&str> = receipt.policies.iter().filter_map(|policy| given(&policy.policy_id)).collect();
            match coverage.audience(place.1.as_str(), &application_id, &policy_ids) {
                Ok(audience) => {
                    let application = Key::of(&need.application.metadata);
                    let jwt_check = team.as_deref().map(|team| JwtCheck::new(team, audience));
                    self.verdicts.0.insert(place, Protection::Protected { application, jwt_check });
                    receipts.push(receipt);
                }
                Err(why) => self.deny(place, why),
            }
        }
        self.receipts = receipts::merged(receipts, false);
    }

    /// Releases the locks, tells the routes what is now published, and asks for another pass if that may not last.
    pub async fn announce(self, pass: &TunnelPass<'_>) {
        let Self { verdicts, locks, look_again, .. } = self;
        drop(locks);
        if let Some((queue, delay)) = pass.context.queues.of(Kind::Tunnel).zip(look_again) {
            queue.schedule(&pass.key, delay);
        }
        let note = verdicts.denials().next().map(|((route, host), why)| {
            let others =
                if verdicts.denials().nth(1).is_some() { ". Other routes do too; see their status" } else { "" };
            format!("HTTPRoute {route} answers 503 on {host}: {why}{others}")
        });
        for route in pass.context.access.verdicts.replace(&pass.key, verdicts) {
            Kind::ROUTES.into_iter().for_each(|kind| pass.context.queues.wake(kind, &route));
        }
        if let Some(note) = note {
            pass.warn(UNAVAILABLE, &note).await;
        }
    }
}

/// Drops what is remembered about a tunnel that is gone.
pub fn forget(context: &Context, tunnel: &Key) {
    context.access.verdicts.remove(tunnel);
    context.access.schedule.forget(Kind::Tunnel, tunnel);
}

/// The account's applications, each with its policies spelt out, and the team name if the token may read it.
async fn observe(account: &Account<'_>) -> Result<(Vec<Arc<RemoteApplication>>, Option<String>), Error> {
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
