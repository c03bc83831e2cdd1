//! `remove-quickstart`, which `helm uninstall` runs while the operator can still clean up at Cloudflare.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use flaregate_shared::access::policy_references;
use flaregate_shared::credentials::Credentials;
use flaregate_shared::model::annotations::{DELETION_PROTECTION, orphans};
use flaregate_shared::model::login::generated_key;
use flaregate_shared::routing::Binding;
use flaregate_shared::watch::{self, Listing};
use flaregate_shared::{Key, Kind, Object, Settings, Snapshot};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::base::Fence;
use crate::cluster::{Cluster, Typed, Verb, optional};
use crate::control::conditions::READY;

/// Helm waits five minutes by default, and should get our message and not its own.
const PATIENCE: Duration = Duration::from_secs(240);
const SECRET_PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(500);
/// While a route is on the Gateway, the operator would generate its application again.
const ENTRANCES: [Kind; 3] = [Kind::IngressClass, Kind::Gateway, Kind::GatewayClass];
const AT_CLOUDFLARE: [Kind; 3] = [Kind::Dns, Kind::Tunnel, Kind::AccessPolicy];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The Helm release whose quickstart objects are deleted
    #[arg(long, value_name = "NAME")]
    release: String,
}

pub async fn remove(settings: Settings, args: &Args) -> anyhow::Result<()> {
    let namespace = std::env::var("POD_NAMESPACE").context("set POD_NAMESPACE to the release's namespace")?;
    let client = watch::client().await?;
    let cluster = Cluster::new(Arc::new(client.clone()), Fence::open());
    let read = async || anyhow::Ok(Listing::read(&client, settings.clone(), &namespace).await?.snapshot);
    let deadline = Instant::now() + PATIENCE;

    let snapshot = read().await?;
    let [entrances, owners] =
        [ENTRANCES, AT_CLOUDFLARE].map(|kinds| of_release(&snapshot, kinds, &args.release, &namespace));
    if let Some(object) = entrances.iter().chain(&owners).find(|it| DELETION_PROTECTION.holds_back(it.metadata())) {
        bail!("{} has {}: remove it, or uninstall with --no-hooks", name(object), DELETION_PROTECTION.key);
    }
    let secrets: BTreeSet<Key> = owners.iter().flat_map(Credentials::named_by).map(|it| it.secret).collect();
    delete(&cluster, &entrances).await?;
    loop {
        let snapshot = read().await?;
        let applications = stranded_applications(&snapshot, &secrets);
        let mut left = of_release(&snapshot, AT_CLOUDFLARE, &args.release, &namespace);
        left.retain(|object| !is_linked_by_others(object, &applications, &snapshot));
        left.extend(applications);
        delete(&cluster, &left).await?;
        if left.is_empty() {
            return report(&cluster, &snapshot, &secrets).await;
        }
        if Instant::now() > deadline {
            let mut reasons = Vec::new();
            for object in &left {
                reasons.push(format!("{}: {}", name(object), hindrance(&cluster, object).await?));
            }
            bail!("{}. Uninstall again when that is mended, or with --no-hooks to leave them", reasons.join("; "));
        }
        sleep(4 * POLL).await;
    }
}

fn of_release(snapshot: &Snapshot, kinds: [Kind; 3], release: &str, namespace: &str) -> Vec<Object> {
    let objects =
        kinds.into_iter().flat_map(|kind| snapshot.all_in(kind, if kind.is_namespaced() { namespace } else { "" }));
    let labelled = objects.filter(|object| {
        let label = |key: &str| Some(object.metadata().labels.as_ref()?.get(key)?.as_str());
        (label("app.kubernetes.io/instance"), label("app.kubernetes.io/component"))
            == (Some(release), Some("quickstart"))
    });
    labelled.cloned().collect()
}

/// The applications that were generated with no token but the quickstart's, for routes that no tunnel serves any more.
fn stranded_applications(snapshot: &Snapshot, secrets: &BTreeSet<Key>) -> Vec<Object> {
    let unserved = snapshot.all_routes().filter(|route| Binding::of(route, snapshot).tunnels().is_empty());
    let generated =
        unserved.filter_map(|route| snapshot.get(Kind::AccessApplication, &generated_key(route.kind, &route.key)));
    generated
        .filter(|it| Credentials::named_by(it).iter().all(|used| secrets.contains(&used.secret)))
        .cloned()
        .collect()
}

/// Such a policy could not be deleted, and asking for that would close the routes that still use it.
fn is_linked_by_others(object: &Object, leaving: &[Object], snapshot: &Snapshot) -> bool {
    let staying = snapshot.applications().filter(|(key, _)| leaving.iter().all(|it| it.key() != **key));
    let mut links = staying.flat_map(|(_, application)| policy_references(application));
    links.any(|(link, _)| (link.to, link.target) == (object.kind(), object.key()))
}

async fn delete(cluster: &Cluster, objects: &[Object]) -> anyhow::Result<()> {
    for object in objects.iter().filter(|object| object.metadata().deletion_timestamp.is_none()) {
        let verb = Verb::Delete { uid: object.metadata().uid.clone(), version: None };
        optional(cluster.call(&object.kind().resource(), &object.key(), verb).await)?;
        let remark = if orphans(object.metadata()) == Ok(true) { ", and left what it has at Cloudflare" } else { "" };
        println!("Deleted {}{remark}", name(object));
    }
    Ok(())
}

/// What its `Ready` condition says.
async fn hindrance(cluster: &Cluster, object: &Object) -> anyhow::Result<String> {
    let live = optional(cluster.call(&object.kind().resource(), &object.key(), Verb::Get).await)?.unwrap_or_default();
    let conditions = live.pointer("/status/conditions").and_then(Value::as_array).into_iter().flatten();
    let mut unready = conditions.filter(|it| it["type"] == READY && it["status"] == "False");
    Ok(unready.find_map(|it| it["message"].as_str()).unwrap_or("the operator has not begun to clean up").to_owned())
}

/// Names what stays, and gives the operator the moment that it needs to release the Secret.
async fn report(cluster: &Cluster, snapshot: &Snapshot, secrets: &BTreeSet<Key>) -> anyhow::Result<()> {
    let kinds = Kind::WATCHED.into_iter().filter(|kind| kind.finalizer().is_some());
    let others = Vec::from_iter(kinds.flat_map(|kind| snapshot.all(kind)).map(|(_, object)| name(object)));
    let deadline = Instant::now() + SECRET_PATIENCE;
    for secret in secrets {
        let is_held = async || {
            let found = optional(cluster.call(&Secret::resource(), secret, Verb::GetMetadata).await);
            found.is_ok_and(|found| found.is_some_and(|it| it.pointer("/metadata/finalizers/0").is_some()))
        };
        while Instant::now() < deadline && is_held().await {
            sleep(POLL).await;
        }
    }
    println!("The quickstart is removed. Helm may list its objects as kept, since it did not delete them itself.");
    println!(
        "If it had a login, the Access tag cfgate stays at Cloudflare, as every installation in the account shares it."
    );
    if !others.is_empty() {
        println!(
            "These are your own, or in use by your own. They stay, with what they have at Cloudflare: {}",
            others.join(", ")
        );
    }
    Ok(())
}

fn name(object: &Object) -> String {
    format!("{} {}", object.kind(), object.key())
}
