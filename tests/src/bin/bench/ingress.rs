//! What Ingresses cost the built operator, against as many HTTPRoutes with the same hosts.
//!
//! Each round has a new cluster that holds the objects already, so that the pace of their creation plays no part.

use std::time::Duration;

use anyhow::{Result, ensure};
use flaregate_tests::cloudflare::Plan;
use flaregate_tests::sandbox::{Manifest, Sandbox, eventually_within, fixture};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::PostParams;
use serde_json::json;

use crate::dns::cpu_when_idle;
use crate::routes::{median, start};
use crate::scorecard::Scorecard;
use crate::usage::{keep_on_one_core, mebibytes};

/// A debug build only shows that the benchmark works.
const OBJECTS: usize = if cfg!(debug_assertions) { 10 } else { 1000 };
const ROUNDS: usize = if cfg!(debug_assertions) { 1 } else { 3 };
const ZONE: &str = "example.net";
/// Each with its unit, and the ratio that is allowed. The margins are for noise.
const FIGURES: [(&str, &str, f64); 3] =
    [("calls to Cloudflare", "calls", 1.0), ("CPU", "ms", 1.1), ("peak memory", "MiB", 1.05)];

pub async fn run(scorecard: &mut Scorecard) -> Result<()> {
    let (mut routes, mut ingresses) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        routes.push(round("HTTPRoute", fixture::route_for).await?);
        ingresses.push(round("Ingress", fixture::ingress_for).await?);
    }
    for (index, (figure, unit, limit)) in FIGURES.into_iter().enumerate() {
        let [base, own] = [&routes, &ingresses].map(|rounds| median(rounds.iter().map(|it| it[index]).collect()));
        scorecard.note(&format!("{figure}, {OBJECTS} routes"), base, unit);
        scorecard.note(&format!("{figure}, {OBJECTS} Ingresses"), own, unit);
        scorecard.at_most("the second against the first", own / base, "times", limit);
    }
    Ok(())
}

/// The [`FIGURES`] from the operator's start until every object has its rule, its record and its status.
async fn round(kind: &str, make: fn(&str, &str) -> Manifest) -> Result<[f64; 3]> {
    let builder = Sandbox::builder().without_webhook().operator_flag("--leader-elect=false");
    let sandbox = start(builder.operator_flag("--max-ingress-rules=2000"), 0).await?;
    let zone = sandbox.account.add_zone(ZONE, Plan::Enterprise);
    let dns = fixture::dns().merge(json!({"spec": {"zones": [{"name": ZONE}]}}));
    sandbox.apply([fixture::tunnel(), fixture::gateway(), fixture::ingress_class(), dns]).await.into_result()?;
    sandbox.wait_until_ready("CloudflareDNS", "d").await;
    cpu_when_idle(&sandbox).await;
    sandbox.operator().stop().await;

    let api = sandbox.api(kind, "default");
    let create = async |index| {
        let object = serde_json::from_value(make(&format!("r{index}"), &format!("r{index}.{ZONE}")).0)?;
        anyhow::Ok(api.create(&PostParams::default(), &object).await.map(drop)?)
    };
    stream::iter(0..OBJECTS).map(create).buffer_unordered(16).try_collect::<()>().await?;
    sandbox.cloudflare.clear_calls();
    sandbox.operator().spawn();
    keep_on_one_core(sandbox.operator().pid())?;
    eventually_within(Duration::from_secs(600), "everything to be published", async || {
        ensure!(zone.record_count() == 2 * OBJECTS, "there are {} records", zone.record_count());
        let objects = sandbox.list(kind).await;
        let has_status = |at| objects.iter().all(|object| object.pointer(at).is_some());
        ensure!(has_status("/status/parents/0") || has_status("/status/loadBalancer/ingress/0"), "a status is missing");
        Ok(())
    })
    .await;
    let cpu = cpu_when_idle(&sandbox).await;
    let document = sandbox.account.tunnel_named("t").and_then(|tunnel| tunnel.ingress());
    let is_served = |index| document.as_ref().is_some_and(|it| it.route(&format!("r{index}.{ZONE}"), "/").forwards());
    ensure!((0..OBJECTS).all(is_served), "the document lacks a rule");
    Ok([sandbox.cloudflare.count_calls("") as f64, cpu * 1000.0, mebibytes(sandbox.operator().pid(), "VmHWM")?])
}
