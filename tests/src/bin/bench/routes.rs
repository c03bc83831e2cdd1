//! What one change of a route costs the built operator: in time until it is published, and in CPU.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flaregate_tests::sandbox::{Manifest, Sandbox, eventually, eventually_within, fixture};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::PostParams;
use serde_json::json;
use tokio::time::sleep;

use crate::scorecard::Scorecard;
use crate::usage::{cpu_seconds, mebibytes};

/// A debug build only shows that the benchmark works.
const SCALE: usize = if cfg!(debug_assertions) { 5 } else { 100 };
const TUNNELS: usize = 20;
const CHANGES: usize = 15;
/// Longer than the least time between two writes of a document, so that no change waits for the one before.
const PAUSE: Duration = Duration::from_millis(1200);

pub async fn latency(scorecard: &mut Scorecard) -> Result<()> {
    let sandbox = start(Sandbox::builder(), 1).await?;
    for routes in [0..SCALE, SCALE..9 * SCALE] {
        let among = routes.end;
        populate(&sandbox, routes.map(|index| route(0, index))).await?;
        let (seconds, _) = change_one_route(&sandbox).await?;
        scorecard.at_most(&format!("from apply to published, among {among} routes"), seconds * 1000.0, "ms", 1000.0);
    }
    Ok(())
}

pub async fn isolation(scorecard: &mut Scorecard) -> Result<()> {
    let each = 5 * SCALE;
    let sandbox = start(Sandbox::builder().without_webhook(), TUNNELS).await?;
    populate(&sandbox, (0..each).map(|index| route(0, index))).await?;
    let (_, alone) = change_one_route(&sandbox).await?;
    populate(&sandbox, (1..TUNNELS).flat_map(|tunnel| (0..each).map(move |index| route(tunnel, index)))).await?;
    let (_, crowded) = change_one_route(&sandbox).await?;

    let all = each * TUNNELS;
    scorecard.note(&format!("CPU for one change, {each} routes on one tunnel"), alone * 1000.0, "ms");
    scorecard.note(&format!("CPU for one change, {all} routes on {TUNNELS} tunnels"), crowded * 1000.0, "ms");
    // Twenty times the routes; the margin is for noise.
    scorecard.at_most("the second against the first", crowded / alone, "times", 1.25);
    scorecard.note(&format!("peak memory with {all} routes"), mebibytes(sandbox.operator().pid(), "VmHWM")?, "MiB");
    Ok(())
}

pub async fn start(builder: flaregate_tests::sandbox::Builder, tunnels: usize) -> Result<Sandbox> {
    let sandbox = builder.operator_flag("--resync-interval=0s").try_start().await?;
    sandbox.cloudflare.set_rate_limit(flaregate_tests::cloudflare::RateLimit::UNLIMITED);
    let mut platform = vec![fixture::secret(), fixture::class(), fixture::service()];
    for name in (0..tunnels).map(|tunnel| format!("t{tunnel}")) {
        platform.extend([
            fixture::tunnel_named(&name),
            fixture::gateway().name(&name).annotation("cfgate.io/tunnel-ref", &name),
        ]);
    }
    sandbox.apply(platform).await.into_result()?;
    Ok(sandbox)
}

fn route(tunnel: usize, index: usize) -> Manifest {
    let name = format!("r{index}-t{tunnel}");
    fixture::route_for(&name, &format!("{name}.example.com")).set("/spec/parentRefs/0/name", format!("t{tunnel}"))
}

/// Creates routes, and waits until the operator has dealt with them and is idle.
pub async fn populate(sandbox: &Sandbox, routes: impl Iterator<Item = Manifest>) -> Result<()> {
    let api = sandbox.api("HTTPRoute", "default");
    let create = async |route: Manifest| {
        anyhow::Ok(api.create(&PostParams::default(), &serde_json::from_value(route.0)?).await.map(drop)?)
    };
    stream::iter(routes).map(create).buffer_unordered(16).try_collect::<()>().await?;
    eventually_within(Duration::from_secs(900), "the operator to be idle", async || {
        let before = cpu_seconds(sandbox.operator().pid())?;
        sleep(2 * PAUSE).await;
        ensure!(cpu_seconds(sandbox.operator().pid())? - before < 0.02, "it is busy");
        Ok(())
    })
    .await;
    Ok(())
}

/// The medians, over several changes, of the seconds until Cloudflare has the new document and of the operator's CPU seconds.
async fn change_one_route(sandbox: &Sandbox) -> Result<(f64, f64)> {
    let (mut waits, mut costs) = (Vec::new(), Vec::new());
    for _ in 0..CHANGES {
        sandbox.cloudflare.clear_calls();
        let (began, cpu_before) = (sandbox.cloudflare.now(), cpu_seconds(sandbox.operator().pid())?);
        let hostname = format!("changed-{}.example.com", began.as_millisecond());
        sandbox.patch("HTTPRoute", "r0-t0", json!({"spec": {"hostnames": [hostname]}})).await;
        let write = eventually("the write", async || {
            sandbox.cloudflare.writes_to("configurations").pop().context("there is none")
        })
        .await;
        ensure!(write.json().to_string().contains(&hostname), "the write lacks the change");
        sleep(PAUSE).await;
        waits.push(write.at.duration_since(began).as_secs_f64());
        costs.push(cpu_seconds(sandbox.operator().pid())? - cpu_before);
    }
    Ok((median(waits), median(costs)))
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
