//! What DNS costs the built operator in memory and CPU, with one CloudflareDNS and with ten.
//!
//! Each object has a tunnel of its own and a route for each hostname. Each round starts a new operator process.

use std::time::Duration;

use anyhow::{Result, ensure};
use flaregate_tests::cloudflare::{Plan, Zone};
use flaregate_tests::sandbox::{Manifest, Sandbox, eventually_within, fixture};
use serde_json::json;
use tokio::time::sleep;

use crate::routes::{median, populate, start};
use crate::scorecard::Scorecard;
use crate::usage::{cpu_seconds, keep_on_one_core, mebibytes};

/// For each object. A debug build only shows that the benchmark works.
const HOSTNAMES: usize = if cfg!(debug_assertions) { 10 } else { 1000 };
const OBJECTS: usize = 10;
/// What ten times the hostnames may cost. The margin is for noise.
const LINEAR: f64 = OBJECTS as f64 * 1.25;
const ROUNDS: usize = if cfg!(debug_assertions) { 1 } else { 3 };
/// The zone that holds all the others' names.
const PARENT: &str = "example.net";

struct Cost {
    /// Seconds to publish, to find nothing changed, and to remove.
    cpu: f64,
    peak: f64,
}

pub async fn run(scorecard: &mut Scorecard) -> Result<()> {
    let builder = Sandbox::builder()
        .without_webhook()
        .operator_flag("--leader-elect=false")
        .operator_flag("--max-ingress-rules=2000");
    let sandbox = start(builder, OBJECTS).await?;
    let parent = sandbox.account.add_zone(PARENT, Plan::Enterprise);
    let add_zone = |object| sandbox.account.add_zone(&format!("z{object}.{PARENT}"), Plan::Enterprise);
    let zones: Vec<Zone> = (0..OBJECTS).map(add_zone).collect();

    populate(&sandbox, routes(0)).await?;
    let one = measure(&sandbox, scorecard, "one object", &[&parent]).await?;
    scorecard.at_most("peak memory", one.peak, "MiB", 32.0);

    populate(&sandbox, (1..OBJECTS).flat_map(routes)).await?;
    for (case, zones) in
        [("ten objects in ten zones", zones.iter().collect()), ("ten objects in one zone", vec![&parent; OBJECTS])]
    {
        let ten = measure(&sandbox, scorecard, case, &zones).await?;
        scorecard.at_most("peak memory", ten.peak, "MiB", 80.0);
        scorecard.at_most("CPU against one object", ten.cpu / one.cpu, "times", LINEAR);
    }
    Ok(())
}

fn routes(object: usize) -> impl Iterator<Item = Manifest> {
    (0..HOSTNAMES).map(move |index| {
        let route = fixture::route_for(&format!("r{index}-t{object}"), &format!("r{index}.z{object}.{PARENT}"));
        route.set("/spec/parentRefs/0/name", format!("t{object}"))
    })
}

/// The medians over several rounds.
async fn measure(sandbox: &Sandbox, scorecard: &Scorecard, case: &str, zones: &[&Zone]) -> Result<Cost> {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push(round(sandbox, scorecard, case, zones).await?);
    }
    let of = |figure: fn(&Cost) -> f64| median(rounds.iter().map(figure).collect());
    Ok(Cost { cpu: of(|cost| cost.cpu), peak: of(|cost| cost.peak) })
}

/// Takes an object for each of `zones` through its life.
async fn round(sandbox: &Sandbox, scorecard: &Scorecard, case: &str, zones: &[&Zone]) -> Result<Cost> {
    let objects = zones.iter().enumerate().map(|(index, zone)| {
        let spec = json!({"tunnelRef": {"name": format!("t{index}")}, "zones": [{"name": zone.name}]});
        let dns = fixture::dns().name(&format!("d{index}")).merge(json!({"spec": spec}));
        dns.annotation("cfgate.io/allow-deep-subdomains", "true")
    });
    let objects: Vec<Manifest> = objects.collect();
    let (operator, wanted) = (sandbox.operator(), 2 * HOSTNAMES * zones.len());
    operator.restart().await;
    keep_on_one_core(operator.pid())?;
    let mut spent = cpu_when_idle(sandbox).await;
    println!(" {case}, {} hostnames", HOSTNAMES * zones.len());

    let mut cpu = [0.0; 3];
    let steps = [
        ("publish", &["apply", "--validate=false", "-f", "-"][..], wanted),
        ("find nothing changed", &["annotate", "-f", "-", "example.com/touched=true"], wanted),
        ("remove", &["delete", "-f", "-"], 0),
    ];
    for ((step, arguments, records), cpu) in steps.into_iter().zip(&mut cpu) {
        sandbox.cloudflare.clear_calls();
        sandbox.kubectl_with(arguments, &objects).await.into_result()?;
        eventually_within(Duration::from_secs(600), step, async || {
            let is_shared = zones.iter().all(|zone| zone.name == PARENT);
            let counted = zones.iter().take(if is_shared { 1 } else { zones.len() });
            let found: usize = counted.map(|zone| zone.record_count()).sum();
            ensure!(found == records, "there are {found} records");
            ensure!(sandbox.cloudflare.count_calls("dns_records") > 0, "no zone was read");
            Ok(())
        })
        .await;
        let now = cpu_when_idle(sandbox).await;
        (*cpu, spent) = (now - spent, now);
        let calls = sandbox.cloudflare.count_calls("dns_records");
        scorecard.note(&format!("CPU to {step}, in {calls} calls"), *cpu * 1000.0, "ms");
    }
    Ok(Cost { cpu: cpu.iter().sum(), peak: mebibytes(operator.pid(), "VmHWM")? })
}

/// The operator's CPU seconds, once it has been idle for longer than a zone rests between two reads.
pub async fn cpu_when_idle(sandbox: &Sandbox) -> f64 {
    let pause = Duration::from_secs(if cfg!(debug_assertions) { 1 } else { 6 });
    eventually_within(Duration::from_secs(600), "the operator to be idle", async || {
        let before = cpu_seconds(sandbox.operator().pid())?;
        sleep(pause).await;
        let now = cpu_seconds(sandbox.operator().pid())?;
        ensure!(now - before < 0.02, "it is busy");
        Ok(now)
    })
    .await
}
