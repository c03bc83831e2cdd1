//! Deletes all that an object owns. It is done only when a fresh read shows nothing left.

use flaregate_shared::dns::tunnel_reference;

use super::desired::{self, Desired};
use super::memory::Freshness;
use super::observe::Survey;
use super::{DnsPass, Planned, apply, observe_and_plan, report_ceded, status};
use crate::base::Failure;
use crate::cloudflare::Priority;
use crate::control::Session;

pub(super) async fn run(pass: &mut DnsPass, mut planned: Planned) -> Result<(), Failure> {
    let mut fallback = Some(desired::fallback_credentials(&pass.object, &pass.context.cache.read()));
    loop {
        let Planned { desired, session, survey: Survey { observed, zone_reads, .. }, mut plan, turn } = planned;
        let unreadable = observed.listings.values().find_map(|listing| listing.as_ref().err());
        // A token may be valid and still have lost its zone.
        let spare = match fallback.take_if(|_| unreadable.is_some() || observed.zone_failure().is_some()) {
            Some(spare) => pass.connect_any(spare, None).await.ok(),
            None => None,
        };
        let blocker = unreadable.filter(|_| spare.is_none() && has_obligations(pass)).map(Failure::new);
        drop(observed);
        if spare.is_some() || blocker.is_some() {
            // What can be deleted now is, since the spare may in turn lack a zone that this token has. What the status
            // never heard of waits until every zone is read.
            plan.items.retain(|item| item.is_recorded);
            apply::apply(pass, &session.api, &zone_reads, &mut plan).await?;
            blocker.map_or(Ok(()), Err)?;
        } else {
            report_ceded(pass, &plan).await;
            if plan.items.is_empty() {
                return Ok(());
            }
            apply::apply(pass, &session.api, &zone_reads, &mut plan).await?;
            status::completion(&plan)?;
        }
        drop((plan, turn));
        planned = survey_anew(pass, desired, spare.unwrap_or(session)).await?;
    }
}

/// None if there is nothing to do.
pub(super) async fn plan(pass: &DnsPass) -> Result<Option<Planned>, Failure> {
    if !desired::deletes_on_removal(&pass.object) {
        return Ok(None);
    }
    let prepared = async {
        let installation = pass.context.installation_uid()?;
        let desired = Desired::nothing(&pass.object, &pass.context.cache.read(), &installation)?;
        Ok((desired, connect(pass).await?))
    };
    match prepared.await {
        // Every write is announced in the status first. With none there, the look at the zones is only a precaution,
        // which is worth waiting out an outage for, but not someone's repair.
        Err(Failure { is_transient: false, .. }) if !has_obligations(pass) => Ok(None),
        Err(failure) => Err(failure),
        Ok((desired, session)) => survey_anew(pass, desired, session).await.map(Some),
    }
}

async fn connect(pass: &DnsPass) -> Result<Session, Failure> {
    let mut candidates = desired::cleanup_credentials(&pass.object, &pass.context.cache.read());
    candidates.extend(desired::fallback_credentials(&pass.object, &pass.context.cache.read()));
    if candidates.is_empty() {
        let tunnel = tunnel_reference(&pass.object).map(|reference| reference.target).unwrap_or_default();
        return Err(Failure::new(format!(
            "CloudflareTunnel {tunnel} is gone, and with it the credentials. Fix: set spec.fallbackCredentialsRef"
        )));
    }
    pass.connect_any(candidates, None).await
}

async fn survey_anew(pass: &DnsPass, desired: Desired, session: Session) -> Result<Planned, Failure> {
    observe_and_plan(pass, desired, session, Priority::Withdrawal, Freshness::Fresh).await
}

fn has_obligations(pass: &DnsPass) -> bool {
    status::obligations(&pass.status).next().is_some()
}
