//! Deletes all that an object owns. It is done only when a fresh read shows nothing left.

use flaregate_shared::credentials::Credentials;
use flaregate_shared::dns::tunnel_reference;
use tokio::time::Instant;

use super::desired::{self, Desired};
use super::memory::Freshness;
use super::observe::{Observer, Survey};
use super::plan::{Plan, plan};
use super::{DnsPass, apply, report_ceded, status};
use crate::control::{Failure, Session};

pub(super) async fn run(pass: &mut DnsPass<'_>) -> Result<(), Failure> {
    let Some((desired, mut session)) = prepare(pass).await? else { return Ok(()) };
    let mut fallback = Credentials::dns_fallback(&pass.object);
    loop {
        let (survey, mut plan) = survey(pass, &desired, &session).await?;
        let unreadable = survey.observed.listings.values().find_map(|listing| listing.as_ref().err());
        // A token may be valid and still have lost its zone.
        if (unreadable.is_some() || survey.observed.zone_failure().is_some())
            && let Some(spare) = fallback.take()
            && let Ok(spare) = pass.connect_any(vec![spare], None).await
        {
            // The spare may in turn lack a zone that this one has, so what can be deleted now is.
            plan.items.retain(|item| item.is_recorded);
            apply::apply(pass, &session.api, &survey.destinations, &mut plan).await?;
            session = spare;
            continue;
        }
        if let Some(cause) = unreadable.filter(|_| has_obligations(pass)) {
            // The other zones are cleaned up, but what the status never heard of waits until every zone is read.
            plan.items.retain(|item| item.is_recorded);
            apply::apply(pass, &session.api, &survey.destinations, &mut plan).await?;
            return Err(Failure::new(cause));
        }
        report_ceded(pass, &plan).await;
        if plan.items.is_empty() {
            return Ok(());
        }
        apply::apply(pass, &session.api, &survey.destinations, &mut plan).await?;
        status::completion(&plan)?;
    }
}

pub(super) async fn preview(pass: &DnsPass<'_>) -> Result<Plan, Failure> {
    match prepare(pass).await? {
        Some((desired, session)) => survey(pass, &desired, &session).await.map(|(_, plan)| plan),
        None => Ok(Plan::default()),
    }
}

/// None if there is nothing to do.
async fn prepare(pass: &DnsPass<'_>) -> Result<Option<(Desired, Session)>, Failure> {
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
        prepared => prepared.map(Some),
    }
}

async fn connect(pass: &DnsPass<'_>) -> Result<Session, Failure> {
    let mut candidates = desired::credentials(&pass.object, &pass.context.cache.read());
    candidates.extend(Credentials::dns_fallback(&pass.object));
    if candidates.is_empty() {
        let tunnel = tunnel_reference(&pass.object).map(|reference| reference.target).unwrap_or_default();
        return Err(Failure::new(format!(
            "CloudflareTunnel {tunnel} is gone, and with it the credentials. Fix: set spec.fallbackCredentialsRef"
        )));
    }
    pass.connect_any(candidates, None).await
}

async fn survey(pass: &DnsPass<'_>, desired: &Desired, session: &Session) -> Result<(Survey, Plan), Failure> {
    let (memory, account_id) = (&pass.context.dns, &session.account_id);
    let observer = Observer { memory, object: &pass.key, api: session.api.clone(), account_id, asked: Instant::now() };
    let mut survey = observer.survey(desired, &pass.status, Freshness::Fresh).await?;
    let plan = plan(desired, &survey.observed, &pass.status);
    observer.learn_batch_limits(&mut survey, &plan).await?;
    Ok((survey, plan))
}

fn has_obligations(pass: &DnsPass<'_>) -> bool {
    status::obligations(&pass.status).next().is_some()
}
