//! Compiles a plane's table, pushes it to the pods that lack it, and keeps the copy from which a new pod starts.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use bytes::Bytes;
use flaregate_shared::api::CloudflareTunnel;
use flaregate_shared::model::gateway::CONFIG_STORED;
use flaregate_shared::proxy::{self, AuthToken, ClientCertificate, STORED_TABLE_KEY};
use flaregate_shared::routing::plane::{configs_in_use, planes_on};
use flaregate_shared::routing::{Plane, PlaneId, client_certificate};
use flaregate_shared::{Key, Kind, Snapshot};
use futures::future::join_all;
use k8s_openapi::api::core::v1::{Pod, Secret};
use secrecy::ExposeSecret;
use tokio::time::Instant;

use super::push::{Answer, Recipient};
use super::secrets::key_pair;
use super::site::Site;
use super::table::{self, Compiled, Inputs};
use super::{Reader, objects};
use crate::cluster::EventType;
use crate::control::conditions::Verdict;
use crate::control::{Context, Failure, Next};
use crate::sha256_hex;
use crate::tunnel::connector::all_mount_ca_pool;

pub const PUSHED: &str = "cf.k8s.lex.la/ProxyConfigPushed";
pub const STORED: &str = CONFIG_STORED;
/// A Secret holds 1 MiB.
const LARGEST_COPY: usize = 1024 * 1024;
const ROUTES_IN_MESSAGE: usize = 5;
const RETRY: Duration = Duration::from_secs(1);
/// A pod that has just started may miss a push or two.
const PATIENCE: u32 = 3;

/// What a plane's pods were last sent.
#[derive(Clone, Default)]
pub(super) struct Record {
    digest: String,
    version: u64,
    holders: HashSet<Recipient>,
    /// By digest: the Secret's token, and then earlier ones that pods still run with.
    tokens: Vec<(String, AuthToken)>,
    access_hosts: HashSet<String>,
    failures: u32,
    verdicts: Vec<Verdict>,
}

/// The conditions that say how a plane's table is faring. There are none before its first delivery.
pub fn verdicts(context: &Context, plane: &PlaneId) -> Vec<Verdict> {
    context.planes.deliveries.lock().get(plane).map(|record| record.verdicts.clone()).unwrap_or_default()
}

pub async fn reconcile(context: &Context, kind: Kind, key: &Key) -> Result<Next, Failure> {
    let plane = match kind {
        Kind::Tunnel => PlaneId::Tunnel(key.clone()),
        Kind::ClassConfig => PlaneId::Shared(key.clone()),
        _ => PlaneId::Dedicated(key.clone()),
    };
    let reader = Reader { context, owner: (kind, key) };
    let Some((site, planes)) = locate(&plane, context, &context.cache.read()) else {
        context.planes.deliveries.lock().remove(&plane);
        context.metrics.cftunnel().plane_removed(&plane);
        return Ok(Next::OnChange);
    };
    let started = Instant::now();
    let namespace = Key::new(&site.deployment().namespace, "");
    context.note_read("Pod", &namespace, (kind, key.clone()));
    let (label, value) = site.plane_label();
    let pods: Vec<Pod> = context.cluster.list(&namespace.namespace, &format!("{label}={value}")).await?;

    let mut record = context.planes.deliveries.lock().get(&plane).cloned().unwrap_or_default();
    record.learn_token(reader, &site, &pods).await?;
    // The owner's status says why there is no token, and the Secret's arrival brings a pass.
    if record.tokens.is_empty() && pods.is_empty() {
        return Ok(Next::OnChange);
    }
    let (certificates, has_ca_pool) = (certificates(reader, &planes).await?, all_mount_ca_pool(&pods));
    let inputs = Inputs {
        plane: &plane,
        planes: &planes,
        certificates: &certificates,
        served: &record.access_hosts,
        has_ca_pool,
    };
    let Compiled { table, shed, tally } = table::compile(&inputs, &context.cache.read());
    record.access_hosts = table.access_hosts.iter().cloned().collect();
    let (pushed, stored) = deliver(reader, &site, table, &pods, &mut record).await;
    if kind != Kind::Tunnel {
        context.metrics.cftunnel().plane_synced(&plane, tally, pushed.is_ok(), started.elapsed());
    }

    record.failures = if pushed.is_ok() { 0 } else { record.failures.saturating_add(1) };
    let left_out: Vec<String> =
        shed.iter().take(ROUTES_IN_MESSAGE).map(|(kind, key)| format!("{kind} {key}")).collect();
    let verdicts = vec![
        match pushed.as_ref().err().filter(|_| record.failures >= PATIENCE) {
            Some(failure) => Verdict::fails(PUSHED, "ProxyConfigPushFailed", &failure.message),
            None if shed.is_empty() => Verdict::holds(PUSHED, "ProxyConfigPushed"),
            None => Verdict::fails(
                PUSHED,
                "RoutesLeftOut",
                format!(
                    "the table has no room for {} of its routes, such as {}. Fix: give them fewer hostnames or matches",
                    shed.len(),
                    left_out.join(", ")
                ),
            ),
        },
        stored.clone().unwrap_or_else(|failure| Verdict::fails(STORED, "ProxyConfigStoreFailed", failure.message)),
    ];
    let is_news = std::mem::replace(&mut record.verdicts, verdicts.clone()) != verdicts;
    context.planes.deliveries.lock().insert(plane.clone(), record);
    if is_news {
        plane
            .gateways(&context.cache.read())
            .iter()
            .for_each(|gateway| context.queues.wake(Kind::Gateway, &gateway.key));
        for verdict in verdicts.iter().filter(|verdict| !verdict.holds) {
            context.events.emit((kind, &site.owner.1), EventType::Warning, verdict.reason, &verdict.message).await;
        }
    }
    pushed.and(stored).map(|_| Next::Resync)
}

impl Record {
    /// Pods read the token when they start, so they keep theirs while its Secret is changed or gone.
    async fn learn_token(&mut self, reader: Reader<'_>, site: &Site, pods: &[Pod]) -> Result<(), Failure> {
        let current = match site.auth().read(reader).await {
            Err(failure) if failure.reason.is_some() => None,
            token => {
                let token = token?.value;
                AuthToken::new(token.expose_secret()).map(|parsed| (sha256_hex(token.expose_secret()), parsed))
            }
        };
        self.tokens.retain(|(digest, _)| {
            current.as_ref().is_none_or(|(own, _)| own != digest)
                && pods.iter().any(|pod| objects::auth_digest(pod) == Some(digest))
        });
        self.tokens.splice(..0, current);
        Ok(())
    }
}

/// The outcomes of the push and of storing the copy.
async fn deliver(
    reader: Reader<'_>,
    site: &Site,
    table: proxy::Table,
    pods: &[Pod],
    record: &mut Record,
) -> (Result<(), Failure>, Result<Verdict, Failure>) {
    let lost = || Failure::new(format!("the pods' token is lost. Fix: restore Secret {}", site.auth().secret));
    let copy =
        match record.tokens.first().ok_or_else(lost).and_then(|(_, token)| encode(&table.without_endpoints(), token)) {
            Ok(copy) => copy,
            Err(failure) => return (Err(failure.clone()), Err(failure)),
        };
    let digest = sha256_hex(format!("{} {:?}", sha256_hex(&copy), table.endpoints));
    if digest != record.digest {
        record.digest = digest;
        record.holders.clear();
    }
    tokio::join!(push(reader, site, table, pods, record), store(reader, site, &copy))
}

/// Where the plane's pods are, and the planes whose routes they serve. None if it has no proxy, or is being deleted.
fn locate(plane: &PlaneId, context: &Context, snapshot: &Snapshot) -> Option<(Site, Vec<PlaneId>)> {
    let (site, tunnel_id) = match plane {
        PlaneId::Tunnel(key) => {
            let in_use = |tunnel: &CloudflareTunnel| {
                tunnel.status.as_ref().is_some_and(|status| status.proxy_in_use == Some(true))
            };
            (Site::beside(snapshot.tunnel(key).filter(|tunnel| tunnel.spec.is_proxied() || in_use(tunnel))?), None)
        }
        PlaneId::Shared(key) => {
            let (_, config) = configs_in_use(snapshot).find(|(used, _)| *used == key)?;
            let namespace = context.planes.options.namespace(snapshot.settings());
            (Site::shared(&config.metadata, &namespace), Some(config.spec.tunnel_id.as_str()))
        }
        PlaneId::Dedicated(key) => match Plane::of(snapshot.gateway(key)?, snapshot).ok()? {
            Plane::Dedicated { gateway, config, .. } => {
                (Site::dedicated(gateway, Some(&config.spec)), Some(gateway.held_tunnel()?))
            }
            _ => return None,
        },
        PlaneId::Local => return None,
    };
    let together = tunnel_id.map(|id| planes_on(id, snapshot)).filter(|planes| planes.contains(plane));
    site.owner.1.deletion_timestamp.is_none().then(|| (site, together.unwrap_or_else(|| vec![plane.clone()])))
}

/// The client certificate of each Gateway that names a usable one.
async fn certificates(reader: Reader<'_>, planes: &[PlaneId]) -> Result<BTreeMap<Key, ClientCertificate>, Failure> {
    let named: Vec<(Key, Key)> = {
        let snapshot = reader.context.cache.read();
        let gateways = planes.iter().flat_map(|plane| plane.gateways(&snapshot));
        gateways
            .filter_map(|gateway| Some((gateway.key.clone(), client_certificate(gateway, &snapshot)?.ok()?)))
            .collect()
    };
    let mut certificates = BTreeMap::new();
    for (gateway, secret) in named {
        certificates.extend(key_pair(reader, &secret).await?.map(|pair| (gateway, pair)));
    }
    Ok(certificates)
}

fn encode(table: &proxy::Table, token: &AuthToken) -> Result<Bytes, Failure> {
    table.encode(token).map(Bytes::from).map_err(|error| Failure::new(error.to_string()))
}

async fn push(
    reader: Reader<'_>,
    site: &Site,
    mut table: proxy::Table,
    pods: &[Pod],
    record: &mut Record,
) -> Result<(), Failure> {
    let context = reader.context;
    let mut recipients: Vec<Recipient> = pods.iter().filter_map(Recipient::of).collect();
    record.holders.retain(|holder| recipients.contains(holder));
    recipients.retain(|recipient| !record.holders.contains(recipient));
    if recipients.is_empty() {
        return Ok(());
    }
    record.version = record.version.saturating_add(1).max(context.now().as_millisecond().unsigned_abs());
    table.version = record.version;
    let offers = record.tokens.iter().map(|(_, token)| Ok((token.clone(), encode(&table, token)?)));
    let offers = offers.collect::<Result<Vec<_>, Failure>>()?;
    let answers = join_all(recipients.iter().map(|recipient| context.planes.pusher.push(recipient, &offers))).await;

    let mut failures = Vec::new();
    for (recipient, answer) in recipients.into_iter().zip(answers) {
        match answer {
            Ok(Answer::Taken(status)) => {
                if let Some(fault) = status.faults.first() {
                    context.events.emit((site.owner.0, &site.owner.1), EventType::Warning, "ProxyFault", fault).await;
                }
                record.holders.insert(recipient);
            }
            Ok(Answer::Behind(version)) => {
                record.version = record.version.max(version);
                failures.push(format!("pod {} has a later table", recipient.pod));
            }
            Err(_) if recipient.is_leaving => {}
            Err(why) => failures.push(format!("pod {} {why}", recipient.pod)),
        }
    }
    let retry_after = (record.failures < PATIENCE).then_some(RETRY);
    if failures.is_empty() { Ok(()) } else { Err(Failure { retry_after, ..Failure::new(failures.join("; ")) }) }
}

/// A copy that does not fit is removed, since an earlier one would bring back routes that have been withdrawn.
async fn store(reader: Reader<'_>, site: &Site, copy: &[u8]) -> Result<Verdict, Failure> {
    let (key, fits) = (site.stored_table(), copy.len() <= LARGEST_COPY);
    site.ensure::<Secret>(reader, &key, objects::secret(site, &key, STORED_TABLE_KEY, fits.then_some(copy))).await?;
    let too_large =
        "the compressed table is over the 1 MiB that a Secret holds, so a pod cannot start while the operator is down";
    Ok(if fits {
        Verdict::holds(STORED, "ProxyConfigStored")
    } else {
        Verdict::fails(STORED, "ProxyConfigTooLarge", too_large)
    })
}
