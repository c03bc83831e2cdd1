//! Finds an object's zones and reads them: those in its spec, and those in which its status says it has records.
//!
//! A zone that Cloudflare refuses fails alone. A call that gets no answer ends the pass.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use flaregate_shared::Hostname;
use flaregate_shared::api::{CloudflareDnsStatus, given};
use flaregate_shared::dns::Zone;
use flaregate_shared::finding::quoted;
use tokio::time::Instant;

use super::desired::Desired;
use super::listing::Listing;
use super::memory::{Freshness, Memory, Read};
use super::plan::{Observed, Plan};
use crate::base::Failure;
use crate::cloudflare::{Api, Error, RemoteZone, SMALL_BATCH};
use crate::control::Pass;

const TRUST_ZONES_FOR: Duration = Duration::from_secs(30 * 60);

/// What a plan is made from, and what applying it needs to know.
#[derive(Default)]
pub struct Survey {
    pub observed: Observed,
    /// By zone id.
    pub zone_reads: BTreeMap<String, ZoneRead>,
    /// Some read began before the pass did.
    pub is_stale: bool,
}

#[derive(Clone, Copy)]
pub struct ZoneRead {
    /// None while the zone's plan is not known.
    pub batch_limit: Option<usize>,
    pub read_at: Instant,
}

pub struct Observer<'a> {
    pub memory: &'a Memory,
    pub pass: &'a Pass,
    pub api: Api,
    /// Empty if the credentials name none.
    pub account_id: &'a str,
    pub asked: Instant,
}

impl Observer<'_> {
    pub async fn survey(
        &self,
        desired: &Desired,
        status: &CloudflareDnsStatus,
        freshness: Freshness,
    ) -> Result<Survey, Failure> {
        let mut survey = Survey::default();
        survey.observed.may_lack_writes = self.memory.is_in_doubt(self.pass);
        for zone in &desired.zones {
            let id = self.read_configured(&mut survey, zone, desired, freshness).await?;
            survey.observed.zone_ids.insert(zone.name.clone(), id);
        }
        let recorded = status.records.iter().filter_map(|entry| given(&entry.zone_id));
        let recorded: BTreeSet<&str> =
            recorded.chain(status.pending_writes.iter().map(|write| &*write.zone_id)).collect();
        for id in recorded {
            self.read(&mut survey, id, None, freshness).await?;
        }
        Ok(survey)
    }

    /// Asks for the plan of a zone that is known by its id alone, if larger batches would save calls.
    pub async fn learn_batch_limits(&self, survey: &mut Survey, plan: &Plan) -> Result<(), Failure> {
        for (id, read) in survey.zone_reads.iter_mut().filter(|(_, known)| known.batch_limit.is_none()) {
            let edits: usize = plan.changes().filter(|item| item.zone_id == *id).map(|item| item.edits().len()).sum();
            if edits > SMALL_BATCH {
                read.batch_limit = self.describe(id).await?.map(|zone| zone.batch_limit());
            }
        }
        Ok(())
    }

    /// The zone's id, or why it cannot be used.
    async fn read_configured(
        &self,
        survey: &mut Survey,
        zone: &Zone,
        desired: &Desired,
        freshness: Freshness,
    ) -> Result<Result<String, String>, Failure> {
        let (id, batch_limit) = match &zone.id {
            Some(pinned) => (pinned.clone(), None),
            None => match self.look_up(&zone.name).await {
                Ok(found) => (found.id.clone(), Some(found.batch_limit())),
                Err(error) => {
                    return refusal(error, &format!("looking up the zone {}", zone.name), "Zone Read").map(Err);
                }
            },
        };
        self.read(survey, &id, batch_limit, freshness).await?;
        let listing = match survey.observed.listings.get(&id) {
            Some(Ok(listing)) => listing,
            unreadable => {
                // The zone may have been added again, under another id.
                self.memory.zones.forget(&self.question(&zone.name));
                let cause = unreadable.and_then(|listing| listing.as_ref().err()).map_or("", String::as_str);
                return Ok(Err(format!("zone {}: {cause}", zone.name)));
            }
        };
        // Cloudflare takes a name outside a zone as relative to it, so a wrong id would fill another zone with junk.
        if zone.id.is_some() && lacks_records(listing, zone, desired) {
            let other = match self.describe(&id).await? {
                Some(actual) => {
                    actual.name().filter(|name| zone.name.depth_in(name).is_none()).map(|name| name.to_string())
                }
                None => listing
                    .any_name()
                    .filter(|name| !may_share_zone(name, &zone.name))
                    .map(|name| format!("that holds {name}")),
            };
            if let Some(other) = other {
                let (id, name) = (quoted(&id), &zone.name);
                return Ok(Err(format!(
                    "the id {id} is that of the zone {other}, not of {name}. Fix: correct or remove it"
                )));
            }
        }
        Ok(Ok(id))
    }

    async fn read(
        &self,
        survey: &mut Survey,
        id: &str,
        batch_limit: Option<usize>,
        freshness: Freshness,
    ) -> Result<(), Failure> {
        if survey.observed.listings.contains_key(id) {
            return Ok(());
        }
        let listing = match self.memory.read(&self.api, id, self.asked, freshness).await {
            Ok((Read { listing, began, .. }, is_fresh)) => {
                survey.is_stale |= !is_fresh;
                survey.zone_reads.insert(id.to_owned(), ZoneRead { batch_limit, read_at: began });
                Ok(listing)
            }
            Err(error) => Err(refusal(error, "reading the zone's records", "DNS Edit")?),
        };
        survey.observed.listings.insert(id.to_owned(), listing);
        Ok(())
    }

    async fn look_up(&self, name: &Hostname) -> Result<RemoteZone, Error> {
        let fetch = async { choose(self.api.zones_named(name).await?, self.account_id).map(Some) };
        let found = self.memory.zones.get_or_fetch(self.question(name), TRUST_ZONES_FOR, fetch).await?;
        Ok(found.unwrap_or_default())
    }

    /// A pinned zone, unless the token may not read about zones.
    async fn describe(&self, id: &str) -> Result<Option<RemoteZone>, Error> {
        let fetch = async {
            match self.api.zone(id).await {
                Err(Error::Refused { .. }) => Ok(None),
                answer => answer.map(Some),
            }
        };
        self.memory.zones.get_or_fetch((self.api.fingerprint().clone(), id.to_owned()), TRUST_ZONES_FOR, fetch).await
    }

    fn question(&self, name: &Hostname) -> (std::sync::Arc<str>, String) {
        (self.api.fingerprint().clone(), format!("{name} in {}", self.account_id))
    }
}

/// Of the zones with one name, the one in our account, or else the active one.
pub fn choose(mut zones: Vec<RemoteZone>, account_id: &str) -> Result<RemoteZone, Error> {
    let rank = |zone: &RemoteZone| (zone.is_in(account_id), zone.is_active());
    zones.sort_by_key(rank);
    match (zones.pop(), zones.last()) {
        (Some(best), next) if next.is_none_or(|next| rank(next) < rank(&best)) => Ok(best),
        (Some(_), _) => Err(Error::NotSent("the token sees several of that name. Fix: set the zone's id".to_owned())),
        (None, _) => Err(Error::NotSent(
            "the token sees none of that name. Fix: correct the name, give the token Zone Read on it, or set its id"
                .to_owned(),
        )),
    }
}

/// The message for an error that asking again will not change. Any other is a failure of the pass.
fn refusal(error: Error, step: &str, permission: &str) -> Result<String, Failure> {
    match error {
        _ if error.is_denied() => Ok(format!("{step}: {error}. Fix: give the token {permission} on that zone")),
        Error::Refused { .. } | Error::NotSent(_) => Ok(format!("{step}: {error}")),
        Error::Unanswered { .. } | Error::Throttled { .. } => Err(Failure::from(error).during(step)),
    }
}

fn may_share_zone(a: &Hostname, b: &Hostname) -> bool {
    a.as_str().rsplit('.').take(2).eq(b.as_str().rsplit('.').take(2))
}

fn lacks_records(listing: &Listing, zone: &Zone, desired: &Desired) -> bool {
    desired.wanted.records.iter().any(|(hostname, record)| {
        record.as_ref().is_ok_and(|record| record.zone == zone.name)
            && listing.named(hostname.as_str()).next().is_none()
    })
}
