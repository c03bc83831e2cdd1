//! Whether the operator runs, and one of its replicas leads.

use std::time::Duration;

use flaregate_operator::control::leader::LEASE_NAME;
use flaregate_operator::inspect::{Outcome, State};
use flaregate_shared::Key;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::ResourceExt;

use crate::cluster::Cluster;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A leader renews its Lease every two seconds, so within this many looks it is seen to, whatever its clock says.
const LOOKS: usize = 10;
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

pub async fn check(cluster: &Cluster) -> Vec<Outcome> {
    let installation = &cluster.installation;
    let leadership = match installation.deployment.is_some() && !installation.flags.leader_elect {
        true => Outcome::ok("it runs without leader election"),
        false => leader(cluster).await,
    };
    let mut outcomes = vec![match (&installation.deployment, installation.is_visible) {
        (Some(deployment), _) => replicas(deployment),
        (None, true) if leadership.state == State::Ok => Outcome::warning("the operator runs, but not in a Deployment"),
        (None, true) => Outcome::failed("no Deployment runs the operator").or_fix("install the chart"),
        (None, false) => Outcome::unknown("you may not list the operator's Deployment"),
    }];
    outcomes.extend(other_version(cluster).map(|version| {
        Outcome::warning(format!(
            "the operator is version {version} and this plugin {VERSION}, so their verdicts may differ"
        ))
        .or_fix("install the plugin of the operator's release")
    }));
    outcomes.push(leadership);
    outcomes
}

/// The operator's version, unless it is this plugin's.
pub fn other_version(cluster: &Cluster) -> Option<&String> {
    cluster.installation.deployment.as_ref()?.labels().get("app.kubernetes.io/version").filter(|it| *it != VERSION)
}

pub fn replicas(deployment: &Deployment) -> Outcome {
    let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
    let ready = deployment.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0);
    let key = Key::of(&deployment.metadata);
    let found = format!("Deployment {key} has {ready} of {wanted} replicas ready");
    let fix = format!("see why: kubectl -n {} describe pods", key.namespace);
    match (ready, wanted) {
        (0, 0) => Outcome::failed(found).or_fix("scale it up"),
        (0, _) => Outcome::failed(found).or_fix(fix),
        _ if ready < wanted => Outcome::warning(found).or_fix(fix),
        _ => Outcome::ok(found),
    }
}

async fn leader(cluster: &Cluster) -> Outcome {
    let key = Key::new(&cluster.installation.namespace, LEASE_NAME);
    let (mut first, mut last) = (None, LeaseSpec::default());
    for _ in 0..LOOKS {
        last = match cluster.reader().get::<Lease>(&key).await {
            Ok(lease) => lease.and_then(|lease| lease.spec).unwrap_or_default(),
            Err(error) => return Outcome::unknown(error),
        };
        let first = first.get_or_insert_with(|| last.renew_time.clone());
        if let Some(holder) = holder(&last).filter(|_| *first != last.renew_time || is_fresh(&last, Timestamp::now())) {
            return Outcome::ok(format!("{holder} leads"));
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
    let why = match holder(&last) {
        Some(holder) => format!("{holder} has stopped renewing Lease {key}"),
        None => format!("nobody holds Lease {key}"),
    };
    Outcome::failed(format!("no operator leads, so no change reaches Cloudflare: {why}"))
        .or_fix(format!("read its log: kubectl -n {} logs -l app.kubernetes.io/component=operator", key.namespace))
}

/// The pod, without the random part of its identity.
fn holder(lease: &LeaseSpec) -> Option<&str> {
    lease.holder_identity.as_deref()?.split('_').next().filter(|pod| !pod.is_empty())
}

fn is_fresh(lease: &LeaseSpec, now: Timestamp) -> bool {
    let age = lease.renew_time.as_ref().map(|time| now.duration_since(time.0).as_secs().abs());
    age.zip(lease.lease_duration_seconds).is_some_and(|(age, term)| age < term.into())
}
