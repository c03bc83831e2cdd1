//! Compiles a plane's table, pushes it to the pods that lack it, and keeps the copy from which a new pod starts.
//!
//! This has passes of its own and never calls Cloudflare, so endpoints stay current while Cloudflare is slow or a
//! token is broken.

mod push;
mod table;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flaregate_shared::model::annotations::orphans;
use flaregate_shared::model::gateway::CONFIG_STORED;
use flaregate_shared::proxy::{self, AuthToken, ClientCertificate, STORED_TABLE_KEY};
use flaregate_shared::routing::plane::{configs_in_use, planes_on};
use flaregate_shared::routing::{Plane, PlaneId, client_certificate};
use flaregate_shared::{Key, Kind, Snapshot};
use futures::future::{BoxFuture, join_all};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::time::Instant;

use self::push::{Answer, Pusher, Recipient};
use self::table::{Compiled, Inputs};
use crate::base::{Failure, sha256_hex};
use crate::control::conditions::Verdict;
use crate::control::pause::is_paused;
use crate::control::secrets::key_pair;
use crate::control::{Controller, Next, Pass};
use crate::plane::{AUTH_DIGEST, Layout, Omissions, Options, ROUTES_LEFT_OUT, all_mount_ca_pool, describe_left_out};

pub const PUSHED: &str = "cf.k8s.lex.la/ProxyConfigPushed";
pub const STORED: &str = CONFIG_STORED;
/// A Secret holds 1 MiB.
const LARGEST_COPY: usize = 1024 * 1024;
const RETRY: Duration = Duration::from_secs(1);
/// A pod that has just started may miss a push or two.
const PATIENCE: u32 = 3;

pub struct Deliveries {
    options: Options,
    sent: Mutex<HashMap<PlaneId, Sent>>,
    pusher: Pusher,
    pub omissions: Omissions,
}

/// What a plane's pods were last sent.
#[derive(Clone, Default)]
struct Sent {
    digest: String,
    version: u64,
    /// Those that have it.
    recipients: HashSet<Recipient>,
    /// By digest: the Secret's token, and then earlier ones that pods still run with.
    tokens: Vec<(String, AuthToken)>,
    access_hosts: HashSet<String>,
    is_bulky: bool,
    /// The hostnames of a tunnel's table, while every pod has that.
    pushed_hosts: Arc<HashSet<String>>,
    failures: u32,
    verdicts: Vec<Verdict>,
}

impl Deliveries {
    pub fn new(options: Options) -> Self {
        Self { options, sent: Mutex::default(), pusher: Pusher::default(), omissions: Omissions::new("table") }
    }

    /// Whether every pod of a tunnel has a table with this hostname, and serves it behind its login if it needs one.
    pub fn serves(&self, tunnel: &Key, hostname: &str, needs_login: bool) -> bool {
        self.sent.lock().get(&PlaneId::Tunnel(tunnel.clone())).is_some_and(|sent| {
            sent.pushed_hosts.contains(hostname) && (!needs_login || sent.access_hosts.contains(hostname))
        })
    }

    /// The conditions that say how a plane's table is faring. There are none before its first delivery.
    pub fn verdicts(&self, plane: &PlaneId) -> Vec<Verdict> {
        self.sent.lock().get(plane).map(|sent| sent.verdicts.clone()).unwrap_or_default()
    }
}

impl Controller for Deliveries {
    fn reconcile(&self, pass: Pass) -> BoxFuture<'_, Result<Next, Failure>> {
        Box::pin(async move { reconcile(self, &pass).await })
    }
}

async fn reconcile(deliveries: &Deliveries, pass: &Pass) -> Result<Next, Failure> {
    let (context, started) = (&pass.context, Instant::now());
    let plane = match pass.kind {
        Kind::Tunnel => PlaneId::Tunnel(pass.key.clone()),
        Kind::ClassConfig => PlaneId::Shared(pass.key.clone()),
        _ => PlaneId::Dedicated(pass.key.clone()),
    };
    let Some((layout, planes)) = locate(&plane, &deliveries.options, &context.cache.read()) else {
        deliveries.sent.lock().remove(&plane);
        deliveries.omissions.forget(pass, &plane);
        context.metrics.cftunnel().plane_removed(&plane);
        return Ok(Next::OnChange);
    };
    let (label, value) = layout.plane_label();
    let pods: Vec<Pod> = pass.read_all(&layout.deployment.namespace, &format!("{label}={value}")).await?;

    let mut sent = deliveries.sent.lock().get(&plane).cloned().unwrap_or_default();
    sent.learn_token(pass, &layout, &pods).await?;
    // The owner's status says why there is no token, and the Secret's arrival brings a pass.
    if sent.tokens.is_empty() && pods.is_empty() {
        return Ok(Next::OnChange);
    }
    let (certificates, has_ca_pool) = (certificates(pass, &planes).await?, all_mount_ca_pool(&pods));
    let inputs =
        Inputs { plane: &plane, planes: &planes, certificates: &certificates, served: &sent.access_hosts, has_ca_pool };
    // The lock holds up every watch. A copy does not, but makes each change meanwhile cost more.
    let copy = sent.is_bulky.then(|| context.cache.read().clone());
    let Compiled { table, left_out, is_bulky, tally } = match copy {
        Some(snapshot) => table::compile(&inputs, &snapshot),
        None => table::compile(&inputs, &context.cache.read()),
    };
    sent.is_bulky = is_bulky || !left_out.is_empty();
    sent.access_hosts = table.access_hosts.iter().cloned().collect();
    let hosts = table.hosts.iter().filter(|_| pass.kind == Kind::Tunnel).filter_map(|host| host.hostname.clone());
    let hosts = Arc::new(hosts.collect());
    let (pushed, stored) = match sent.copy(&table, &layout) {
        Ok(copy) => tokio::join!(push(pass, &deliveries.pusher, table, &pods, &mut sent), store(pass, &layout, &copy)),
        Err(failure) => (Err(failure.clone()), Err(failure)),
    };
    if pass.kind != Kind::Tunnel {
        context.metrics.cftunnel().plane_synced(&plane, tally, pushed.is_ok(), started.elapsed());
    }

    sent.pushed_hosts = if pushed.is_ok() { hosts } else { Arc::default() };
    sent.failures = if pushed.is_ok() { 0 } else { sent.failures.saturating_add(1) };
    deliveries.omissions.record(pass, &plane, &left_out);
    let verdicts = vec![
        match (pushed.as_ref().err().filter(|_| sent.failures >= PATIENCE), describe_left_out(&left_out)) {
            (Some(failure), _) => Verdict::fails(PUSHED, "ProxyConfigPushFailed", &failure.message),
            (None, Some(no_room)) => Verdict::fails(PUSHED, ROUTES_LEFT_OUT, no_room),
            (None, None) => Verdict::holds(PUSHED, "ProxyConfigPushed"),
        },
        stored.clone().unwrap_or_else(|failure| Verdict::fails(STORED, "ProxyConfigStoreFailed", failure.message)),
    ];
    let is_news = std::mem::replace(&mut sent.verdicts, verdicts.clone()) != verdicts;
    deliveries.sent.lock().insert(plane.clone(), sent);
    if is_news {
        plane.gateways(&context.cache.read()).iter().for_each(|it| context.controllers.wake(Kind::Gateway, &it.key));
        for verdict in verdicts.iter().filter(|verdict| !verdict.holds) {
            pass.warn(&verdict.reason, &verdict.message).await;
        }
    }
    pushed.and(stored).map(|_| Next::Resync)
}

impl Sent {
    /// Pods read the token when they start, so they keep theirs while its Secret is changed or gone.
    async fn learn_token(&mut self, pass: &Pass, layout: &Layout, pods: &[Pod]) -> Result<(), Failure> {
        let current = match layout.auth().read(pass).await {
            Err(failure) if failure.reason.is_some() => None,
            token => {
                let (token, _) = token?;
                AuthToken::new(token.expose_secret()).map(|parsed| (sha256_hex(token.expose_secret()), parsed))
            }
        };
        self.tokens.retain(|(digest, _)| {
            current.as_ref().is_none_or(|(own, _)| own != digest)
                && pods.iter().any(|pod| pod.annotations().get(AUTH_DIGEST) == Some(digest))
        });
        self.tokens.splice(..0, current);
        Ok(())
    }

    /// The table as it is stored. If it is a new one, no pod counts as having it.
    fn copy(&mut self, table: &proxy::Table, layout: &Layout) -> Result<Bytes, Failure> {
        let lost = || Failure::new(format!("the pods' token is lost. Fix: restore Secret {}", layout.auth().secret));
        let copy = encode(&table.without_endpoints(), &self.tokens.first().ok_or_else(lost)?.1)?;
        let digest = sha256_hex(format!("{} {:?}", sha256_hex(&copy), table.endpoints));
        if std::mem::replace(&mut self.digest, digest) != self.digest {
            self.recipients.clear();
        }
        Ok(copy)
    }
}

/// Where the plane's pods are, and the planes whose routes they serve. None if it has no proxy, or its pods are given up.
fn locate(plane: &PlaneId, options: &Options, snapshot: &Snapshot) -> Option<(Layout, Vec<PlaneId>)> {
    let (layout, tunnel_id) = match plane {
        PlaneId::Tunnel(key) => {
            let tunnel = snapshot.tunnel(key).filter(|tunnel| tunnel.spec.is_proxied() || tunnel.is_proxy_in_use())?;
            (Layout::of_tunnel(&tunnel.metadata), None)
        }
        PlaneId::Shared(key) => {
            let (_, config) = configs_in_use(snapshot).find(|(used, _)| *used == key)?;
            let namespace = options.namespace(snapshot.settings());
            (Layout::shared(&config.metadata, &namespace), Some(config.spec.tunnel_id.as_str()))
        }
        PlaneId::Dedicated(key) => match Plane::of(snapshot.gateway(key)?, snapshot).ok()? {
            Plane::Dedicated { gateway, config, .. } => {
                (Layout::dedicated(gateway, Some(&config.spec)), Some(gateway.held_tunnel()?))
            }
            _ => return None,
        },
        PlaneId::Local => return None,
    };
    let together = tunnel_id.map(|id| planes_on(id, snapshot)).filter(|planes| planes.contains(plane));
    // The pods go on serving while a pause holds a deletion up, or a tunnel's cleanup cannot get to them.
    let owner = &layout.owner.1;
    let is_cleaning_up = layout.is_cfgate() && orphans(owner) != Ok(true);
    let is_running = owner.deletion_timestamp.is_none() || is_paused(owner) || is_cleaning_up;
    is_running.then(|| (layout, together.unwrap_or_else(|| vec![plane.clone()])))
}

/// The client certificate of each Gateway that names a usable one.
async fn certificates(pass: &Pass, planes: &[PlaneId]) -> Result<BTreeMap<Key, ClientCertificate>, Failure> {
    let named: Vec<(Key, Key)> = {
        let snapshot = pass.context.cache.read();
        let gateways = planes.iter().flat_map(|plane| plane.gateways(&snapshot));
        gateways
            .filter_map(|gateway| Some((gateway.key.clone(), client_certificate(gateway, &snapshot)?.ok()?)))
            .collect()
    };
    let mut certificates = BTreeMap::new();
    for (gateway, secret) in named {
        certificates.extend(key_pair(pass, &secret).await?.map(|pair| (gateway, pair)));
    }
    Ok(certificates)
}

fn encode(table: &proxy::Table, token: &AuthToken) -> Result<Bytes, Failure> {
    table.encode(token).map(Bytes::from).map_err(|error| Failure::new(error.to_string()))
}

async fn push(
    pass: &Pass,
    pusher: &Pusher,
    mut table: proxy::Table,
    pods: &[Pod],
    sent: &mut Sent,
) -> Result<(), Failure> {
    let mut recipients: Vec<Recipient> = pods.iter().filter_map(Recipient::of).collect();
    sent.recipients.retain(|served| recipients.contains(served));
    recipients.retain(|recipient| !sent.recipients.contains(recipient));
    if recipients.is_empty() {
        return Ok(());
    }
    sent.version = sent.version.saturating_add(1).max(pass.context.now().as_millisecond().unsigned_abs());
    table.version = sent.version;
    let offers = sent.tokens.iter().map(|(_, token)| Ok((token.clone(), encode(&table, token)?)));
    let offers = offers.collect::<Result<Vec<_>, Failure>>()?;
    if !pass.context.cluster.is_leader() {
        return Err(Failure::new("this process is not the leader"));
    }
    let answers = join_all(recipients.iter().map(|recipient| pusher.push(recipient, &offers))).await;

    let mut failures = Vec::new();
    for (recipient, answer) in recipients.into_iter().zip(answers) {
        match answer {
            Ok(Answer::Taken(status)) => {
                if let Some(fault) = status.faults.first() {
                    pass.warn("ProxyFault", fault).await;
                }
                sent.recipients.insert(recipient);
            }
            Ok(Answer::Behind(version)) => {
                sent.version = sent.version.max(version);
                failures.push(format!("pod {} has a later table", recipient.pod));
            }
            Err(_) if recipient.is_leaving => {}
            Err(why) => failures.push(format!("pod {} {why}", recipient.pod)),
        }
    }
    let retry_after = (sent.failures < PATIENCE).then_some(RETRY);
    if failures.is_empty() { Ok(()) } else { Err(Failure { retry_after, ..Failure::new(failures.join("; ")) }) }
}

/// A copy that does not fit is removed, since an earlier one would bring back routes that have been withdrawn.
async fn store(pass: &Pass, layout: &Layout, copy: &[u8]) -> Result<Verdict, Failure> {
    let (key, fits) = (layout.stored_table(), copy.len() <= LARGEST_COPY);
    let live: Option<Secret> = pass.read(&key).await?;
    // A deletion in the foreground would wait for a Secret that keeps coming back.
    if live.is_some() || layout.owner.1.deletion_timestamp.is_none() {
        pass.update(&key, live, layout.secret(&key, STORED_TABLE_KEY, fits.then_some(copy))).await?;
    }
    let too_large =
        "the compressed table is over the 1 MiB that a Secret holds, so a pod cannot start while the operator is down";
    Ok(if fits {
        Verdict::holds(STORED, "ProxyConfigStored")
    } else {
        Verdict::fails(STORED, "ProxyConfigTooLarge", too_large)
    })
}
