//! Which controller takes which kind, and what each gets of another.

use std::sync::Arc;

use flaregate_shared::api::{CloudflareAccessApplication, CloudflareAccessPolicy, CloudflareDns, CloudflareTunnel};
use flaregate_shared::model::login::target_kind;
use flaregate_shared::watch::Change;
use flaregate_shared::{Kind, Snapshot};
use futures::future::BoxFuture;

use super::{dns_triggers, plane_triggers, triggers};
use crate::base::Failure;
use crate::control::{Controller, Controllers, Lifecycle, Managed, Next, Pass, Registration, Summary};
use crate::delivery::Deliveries;
use crate::gateway::Statuses;
use crate::owners::{ClassConfigs, Owners};
use crate::plane::Options;
use crate::retention::Retention;
use crate::{access, dns};

const DELIVERY: &str = "delivery";
/// Only passes that are under way together share a read of their zone, and most of their time goes on waiting for it.
const DNS_WORKERS: usize = 32;

/// A plan may depend on those of the controllers before its own.
pub fn controllers(options: &Options) -> Arc<Controllers> {
    let access = Arc::new(access::Memory::default());
    let owners = Arc::new(Owners::new(options.clone(), access.clone()));
    let deliveries = Arc::new(Deliveries::new(options.clone()));
    let statuses = Arc::new(Statuses {
        published: owners.documents.published.clone(),
        omissions: owners.documents.omissions.clone(),
        deliveries: deliveries.clone(),
    });
    let records = Arc::new(dns::Memory::new(deliveries.clone()));

    let publishing = [
        managed::<CloudflareTunnel>(owners.clone()),
        Registration::new(Kind::ClassConfig, Arc::new(ClassConfigs(owners.clone()))),
        Registration::new(Kind::Gateway, Arc::new(Gateways { owners, statuses: statuses.clone() })),
        Registration { workers: DNS_WORKERS, waits_out_bursts: true, ..managed::<CloudflareDns>(records) },
    ];
    let logins = Kind::ROUTES.into_iter().filter(|kind| target_kind(*kind).is_some()).map(logins);
    let protecting = [
        managed::<CloudflareAccessPolicy>(access.clone()),
        managed::<CloudflareAccessApplication>(access),
        Registration::new(Kind::Secret, Arc::new(Retention)),
    ];
    let reported = [Kind::GatewayClass, Kind::ListenerSet, Kind::BackendTlsPolicy].into_iter().chain(Kind::ROUTES);
    let delivered = [Kind::Tunnel, Kind::ClassConfig, Kind::Gateway]
        .map(|kind| Registration { name: DELIVERY.to_owned(), ..Registration::new(kind, deliveries.clone()) });
    let reported = reported.map(|kind| Registration::new(kind, statuses.clone()));
    Arc::new(Controllers::new(publishing.into_iter().chain(logins).chain(protecting).chain(reported).chain(delivered)))
}

fn logins(kind: Kind) -> Registration {
    Registration { name: "login".to_owned(), ..Registration::new(kind, Arc::new(access::Generator)) }
}

fn managed<K: Managed>(memory: Arc<K::Memory>) -> Registration {
    Registration::new(K::KIND, Arc::new(Lifecycle::<K>(memory)))
}

/// Wakes what a change affects. `snapshot` already holds the change.
pub fn notice(controllers: &Controllers, change: &Change, snapshot: &Snapshot) {
    controllers.pruned.notice(change);
    // The first passes cover all earlier changes, but for objects that the snapshot could not take.
    if !controllers.is_active() && change.undecodable.is_none() {
        return;
    }
    let mut woken = triggers::affected_by(change, snapshot, controllers);
    woken.extend(dns_triggers::affected_by(change, snapshot));
    woken.iter().for_each(|(kind, key)| controllers.wake(*kind, key));
    for (kind, key) in plane_triggers::affected_by(change, &woken, snapshot) {
        controllers.of(kind).filter(|it| it.name == DELIVERY).for_each(|delivery| delivery.wake(&key));
    }
}

/// A Gateway may own a plane, and its status says how that fares.
struct Gateways {
    owners: Arc<Owners>,
    statuses: Arc<Statuses>,
}

impl Controller for Gateways {
    fn reconcile(&self, pass: Pass) -> BoxFuture<'_, Result<Next, Failure>> {
        Box::pin(async move { self.statuses.write(&pass, self.owners.sync_gateway(&pass).await?).await })
    }

    fn summarize(&self, pass: Pass) -> BoxFuture<'_, Result<Summary, Failure>> {
        Box::pin(async move { self.owners.summarize(&pass).await })
    }
}
