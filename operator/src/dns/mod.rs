//! CloudflareDNS: a record and an ownership record for each hostname.
//!
//! A pass works out what is [`desired`], reads each zone once ([`observe`]), makes a pure [`plan`], and writes it in
//! batches ([`apply`]). A publication is announced in the status before it is sent, so a pass may be cut off anywhere.

mod apply;
mod arrival;
mod cleanup;
mod desired;
mod listing;
mod memory;
mod observe;
mod ownership;
mod plan;
mod search;
mod status;
#[cfg(test)]
mod testing;
mod turns;

use flaregate_shared::Hostname;
use flaregate_shared::api::{CloudflareDns, CloudflareDnsStatus};
use flaregate_shared::dns::{Zone, adopts_from, deep_subdomain};
use tokio::time::Instant;

use self::desired::{Desired, INVALID_SPEC};
pub use self::desired::{TARGET_UNRESOLVED, credentials};
use self::memory::Freshness;
pub use self::memory::Memory;
use self::observe::{Observer, Survey};
use self::plan::Plan;
use self::turns::Turn;
use crate::base::Failure;
use crate::cloudflare::{self, DnsRecord, Priority, RemoteZone};
use crate::control::{CREDENTIALS_VALID, ConditionType, Managed, ManagedPass, Next, Pass, Session, Summary, stored_as};

const ZONES_RESOLVED: ConditionType = ConditionType::new("ZonesResolved", "ZoneResolutionFailed");
const RECORDS_SYNCED: ConditionType = ConditionType::new("RecordsSynced", "RecordSyncFailed");
/// Each event is a call to the API server, so 1,000 hostnames do not get one each.
const MOST_EVENTS_OF_A_KIND: usize = 10;

type DnsPass = ManagedPass<CloudflareDns>;

/// A plan, and what it was made from.
pub struct Planned {
    desired: Desired,
    session: Session,
    survey: Survey,
    plan: Plan,
    turn: Turn,
}

impl From<Planned> for Summary {
    fn from(planned: Planned) -> Self {
        planned.plan.summary()
    }
}

impl Managed for CloudflareDns {
    stored_as!(Dns, CloudflareDnsStatus);

    type Memory = Memory;
    type Plan = Planned;
    type Removal = Planned;

    async fn plan(pass: &mut DnsPass) -> Result<Planned, Failure> {
        let installation = pass.context.installation_uid()?;
        let desired = Desired::of(&pass.object, &pass.context.cache.read(), &installation)?;
        pass.status.owner_id = Some(desired.owner.id.clone());
        pass.status.ownership_prefix = Some(desired.owner.prefix.clone());
        pass.status.resolved_target = desired.target.as_ref().map(ToString::to_string);

        let session = connect(pass, &pass.object).await;
        let session = pass.record(CREDENTIALS_VALID, session)?;
        let used = desired::credentials(&pass.object, &pass.context.cache.read()).into_iter().next();
        (pass.status.credential_secret_ref, pass.status.credential_secret_keys) =
            used.map(|credentials| credentials.to_remember()).unwrap_or_default();
        // A removal needs its read as much as its write.
        let is_unwanted =
            |hostname: &str| hostname.parse().is_ok_and(|name| !desired.wanted.records.contains_key(&name));
        let withdraws = desired.permits.deletions && status::obligations(&pass.status).any(is_unwanted);
        let priority = if withdraws { Priority::Withdrawal } else { Priority::Routine };
        let planned = observe_and_plan(pass, desired, session, priority, pass.memory.recent_for(&pass.key)).await;
        planned.or_else(|failure| pass.record(RECORDS_SYNCED, Err(failure)))
    }

    async fn apply(
        pass: &mut DnsPass,
        Planned { desired, session, survey, mut plan, turn: _turn }: Planned,
    ) -> Result<Next, Failure> {
        let Survey { observed, zone_reads, .. } = survey;
        let resolved = pass.record(ZONES_RESOLVED, observed.zone_failure().map(Failure::new).map_or(Ok(()), Err));
        arrival::keep_looking(pass, !observed.unserved.is_empty());
        drop(observed);

        let applied = apply::apply(pass, &session.api, &zone_reads, &mut plan).await;
        let synced = pass.record(RECORDS_SYNCED, applied.and_then(|()| status::completion(&plan)));
        pass.set(status::ownership(&plan, desired.permits.txt_records, resolved.is_ok()));
        if synced.is_ok() && pass.status.last_sync_time.is_none() {
            pass.status.last_sync_time = Some(pass.time());
        }
        report_ceded(pass, &plan).await;
        report_deep_subdomains(pass, &desired).await;
        if let Some(warning) = desired.permits.adoption_of_unmarked.warning() {
            pass.warn("BroadAdoption", &warning.to_string()).await;
        }

        // A refused adoption explains the conflicts that it was meant to end, so it comes first.
        let adoption = adopts_from(&pass.object, &pass.context.cache.read());
        adoption.map_err(|refusal| Failure::from(refusal).with_reason(INVALID_SPEC))?;
        resolved.and(synced).map(|()| pass.context.until_beat().map_or(Next::OnChange, Next::Within))
    }

    fn project(pass: &mut DnsPass, planned: &Planned) {
        status::note_inventory(pass, &planned.plan);
    }

    async fn plan_removal(pass: &DnsPass) -> Result<Option<Planned>, Failure> {
        cleanup::plan(pass).await
    }

    async fn remove(pass: &mut DnsPass, planned: Planned) -> Result<(), Failure> {
        cleanup::run(pass, planned).await
    }

    fn forget(memory: &Memory, pass: &Pass) {
        memory.waiting_since.lock().remove(&pass.key);
    }

    fn distrust(memory: &Memory) {
        memory.distrust_all();
    }
}

/// Every record in one of the object's zones, whoever owns it.
pub async fn zone_records(pass: &Pass, object: &CloudflareDns, zone: &Zone) -> Result<Vec<DnsRecord>, Failure> {
    let session = connect(pass, object).await?;
    let id = match &zone.id {
        Some(pinned) => pinned.clone(),
        None => zone_named(&session, &zone.name).await?.id,
    };
    Ok(session.api.dns_records(&id).await?)
}

pub async fn zone_named(session: &Session, name: &Hostname) -> Result<RemoteZone, cloudflare::Error> {
    observe::choose(session.api.zones_named(name).await?, &session.account_id)
}

async fn connect(pass: &Pass, object: &CloudflareDns) -> Result<Session, Failure> {
    let credentials = desired::credentials(object, &pass.context.cache.read()).into_iter().next();
    pass.connect(&credentials.ok_or_else(|| Failure::new("the object has no credentials"))?).await
}

/// A recent read may confirm that all is as the status says. Whatever else it suggests is planned from a fresh one.
async fn observe_and_plan(
    pass: &DnsPass,
    desired: Desired,
    session: Session,
    priority: Priority,
    mut freshness: Freshness,
) -> Result<Planned, Failure> {
    let (api, account_id) = (session.api.with_priority(priority), &session.account_id);
    let observer = Observer { memory: &pass.memory, pass, api, account_id, asked: Instant::now() };
    let turn = pass.memory.turns.take(desired.wanted.records.len().max(pass.status.records.len())).await;
    loop {
        let mut survey = observer.survey(&desired, &pass.status, freshness).await?;
        let mut plan = plan::plan(&desired, &survey.observed, &pass.status);
        if !survey.is_stale || status::is_settled(&plan, &pass.status) {
            survey.observed.unserved = arrival::unserved(pass, &session, &desired, &plan).await;
            if !survey.observed.unserved.is_empty() {
                plan = plan::plan(&desired, &survey.observed, &pass.status);
            }
            observer.learn_batch_limits(&mut survey, &plan).await?;
            return Ok(Planned { desired, session, survey, plan, turn });
        }
        freshness = Freshness::Fresh;
    }
}

async fn report_ceded(pass: &DnsPass, plan: &Plan) {
    for hostname in plan.ceded.iter().take(MOST_EVENTS_OF_A_KIND) {
        pass.warn("RecordReplaced", &format!("someone else's record has replaced ours at {hostname}, and stays")).await;
    }
}

async fn report_deep_subdomains(pass: &DnsPass, desired: &Desired) {
    let records =
        desired.wanted.records.iter().filter_map(|(hostname, record)| Some((hostname, record.as_ref().ok()?)));
    let deep = records.filter_map(|(hostname, record)| deep_subdomain(&pass.object, hostname, record, "spec.source"));
    let notes: Vec<String> = deep.take(MOST_EVENTS_OF_A_KIND).map(|finding| finding.to_string()).collect();
    for note in notes {
        pass.warn("DeepSubdomain", &note).await;
    }
}
