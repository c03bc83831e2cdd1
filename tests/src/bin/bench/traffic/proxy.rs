//! The built proxy beside nginx as a keep-alive reverse proxy, and its memory as the table grows.

use anyhow::{Context, Result};
use flaregate_shared::proxy::{AuthToken, CONFIG_PATH, Table};
use flaregate_tests::sandbox::{Port, eventually};

use super::nginx::{MEBIBYTE, SMALL};
use super::rig::{Rig, Server, TOKEN};
use super::sites::Sites;
use crate::scorecard::Scorecard;
use crate::usage::mebibytes;

const CONNECTIONS: usize = 32;
/// A debug build only shows that the benchmark works.
const MOST_ROUTES: usize = if cfg!(debug_assertions) { 1200 } else { 10_000 };
const MOST_MIB: f64 = 32.0;
const PUSHES: u64 = 5;

pub async fn run(scorecard: &mut Scorecard) -> Result<()> {
    let rig = Rig::new()?;
    let measure = async {
        beside_nginx(&rig, scorecard).await?;
        with_many_routes(&rig, scorecard).await
    };
    measure.await.map_err(|error| rig.scope.explain(error))
}

async fn beside_nginx(rig: &Rig, scorecard: &mut Scorecard) -> Result<()> {
    for (name, sites, item, connections, least) in [
        ("1 route", Sites::Hosts(1), SMALL, CONNECTIONS, Some(1.0)),
        ("1,000 hostnames", Sites::Hosts(1000), SMALL, CONNECTIONS, Some(1.1)),
        ("1 MiB bodies", Sites::Hosts(1), MEBIBYTE, CONNECTIONS, None),
        // More than the proxy gives large buffers.
        ("1 MiB bodies on 128 connections", Sites::Hosts(1), MEBIBYTE, 128, None),
        ("gRPC", Sites::Grpc, "Echo", CONNECTIONS, None),
    ] {
        let backend = if let Sites::Grpc = sites { rig.echo().await? } else { rig.backend(sites).await? };
        let (proxy, nginx) = (rig.proxy(sites, &backend).await?, rig.nginx(sites, &backend).await?);
        let rounds = rig.compare(&[proxy.target(sites, item), nginx.target(sites, item)], connections)?;
        println!(" {name}");
        scorecard.note("nginx", rounds.median(|it| it[1].rate), "requests per CPU-second");
        let ratio = rounds.median(|it| it[0].rate / it[1].rate);
        match least {
            Some(least) => scorecard.at_least("the proxy against that", ratio, "x", least),
            None => scorecard.note("the proxy against that", ratio, "x"),
        }
        scorecard.note("nginx's 99th percentile", rounds.median(|it| it[1].p99_microseconds), "µs");
        scorecard.note(
            "the proxy's against that",
            rounds.median(|it| it[0].p99_microseconds / it[1].p99_microseconds),
            "x",
        );
        scorecard.at_most(
            "the proxy's peak memory",
            peak(&proxy)?,
            "MiB",
            if item == MEBIBYTE { MOST_MIB } else { 24.0 },
        );
    }
    Ok(())
}

async fn with_many_routes(rig: &Rig, scorecard: &mut Scorecard) -> Result<()> {
    let one = Sites::Hosts(1);
    let backend = rig.backend(one).await?;
    let smallest = rig.proxy(one, &backend).await?;
    for (kind, sites) in [("hostnames", Sites::Hosts(MOST_ROUTES)), ("prefixes", Sites::Paths(MOST_ROUTES))] {
        let proxy = rig.proxy(sites, &backend).await?;
        let rounds = rig.compare(&[proxy.target(sites, SMALL), smallest.target(one, SMALL)], CONNECTIONS)?;
        println!(" {MOST_ROUTES} {kind}");
        scorecard.at_least("against 1 route", rounds.median(|it| it[0].rate / it[1].rate), "x", 0.85);
        scorecard.at_most("peak memory, from YAML", peak(&proxy)?, "MiB", MOST_MIB);
        scorecard.at_most(
            "peak memory, as tables are pushed",
            peak_in_a_pod(rig, sites, &backend).await?,
            "MiB",
            MOST_MIB,
        );
    }
    Ok(())
}

/// Each table replaces one that has served all its routes.
async fn peak_in_a_pod(rig: &Rig, sites: Sites, backend: &Server) -> Result<f64> {
    let (admin, token) = (Port::reserve()?, AuthToken::new(TOKEN).context("the token is empty")?);
    let proxy = rig.proxy_with(&[&format!("--admin-bind-address={}", admin.address())]).await?;
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let table = sites.table(backend.port.address())?;
    for version in 1..=PUSHES {
        let packed = Table { version, ..table.clone() }.encode(&token)?;
        eventually("the proxy to take a table", async || {
            let push = client.put(format!("http://{}{CONFIG_PATH}", admin.address())).bearer_auth(token.bearer());
            Ok(push.body(packed.clone()).send().await?.error_for_status()?)
        })
        .await;
        rig.load(&proxy.target(sites, SMALL), CONNECTIONS, 1)?;
    }
    peak(&proxy)
}

fn peak(server: &Server) -> Result<f64> {
    mebibytes(server.process.id(), "VmHWM")
}
