//! The benchmarks, a module for each. `bench NAME...` runs those named, and `bench` all of them.

mod admission;
mod check;
mod connector_memory;
mod dns;
mod ingress;
mod noisy_neighbour;
mod routes;
mod scorecard;
mod traffic;
mod usage;
mod webhook_memory;

use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use scorecard::Scorecard;

// The servers' allocator, so that the baselines in this process are as quick as they can be.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures flaregate against its targets. Exits with 1 if a release build misses one.
#[derive(Parser)]
struct Cli {
    /// All of them, if none is named
    benchmarks: Vec<Benchmark>,

    /// Be the gRPC backend of the proxy's benchmark
    #[arg(long, hide = true)]
    echo: Option<SocketAddr>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Benchmark {
    /// What a review costs, against an always-allow handler and as the cache grows
    Admission,
    /// The webhook's memory, idle and with many routes
    WebhookMemory,
    /// The real cloudflared's memory, against the estimate by which admission refuses routes
    ConnectorMemory,
    /// The time from applying a route to its tunnel's new document
    RouteLatency,
    /// The operator's CPU time for one route change, as other tunnels gain routes
    RouteIsolation,
    /// The operator's memory and CPU time for DNS, with 1,000 hostnames and with 10,000
    Dns,
    /// The operator's calls, CPU time and memory for 1,000 Ingresses, against 1,000 routes
    Ingress,
    /// What one tenant that passes every limit costs another, and the memory of the three programs meanwhile
    NoisyNeighbour,
    /// The time of `check` as a set of files grows
    Check,
    /// The proxy's requests per CPU-second beside nginx's, and its memory; needs wrk, nginx and two cores
    Proxy,
    /// The same for the whole pod, behind the mock edge and with the real cloudflared
    Pod,
    /// The proxy's memory when 1,000 visitors stop reading a download
    StalledDownloads,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let Cli { benchmarks: named, echo } = Cli::parse();
    if let Some(address) = echo {
        return Ok(traffic::serve_echo(address).await.map(|()| ExitCode::SUCCESS)?);
    }
    flaregate_shared::runtime::install_crypto_provider();
    let mut scorecard = Scorecard::default();
    for benchmark in if named.is_empty() { Benchmark::value_variants() } else { &named } {
        println!("\n{benchmark:?}");
        match benchmark {
            Benchmark::Admission => admission::run(&mut scorecard).await?,
            Benchmark::Proxy => traffic::proxy::run(&mut scorecard).await?,
            Benchmark::Pod => traffic::pod::run(&mut scorecard).await?,
            Benchmark::StalledDownloads => traffic::stalled::run(&mut scorecard).await?,
            Benchmark::WebhookMemory => webhook_memory::run(&mut scorecard).await?,
            Benchmark::ConnectorMemory => connector_memory::run(&mut scorecard).await?,
            Benchmark::RouteLatency => routes::latency(&mut scorecard).await?,
            Benchmark::RouteIsolation => routes::isolation(&mut scorecard).await?,
            Benchmark::NoisyNeighbour => noisy_neighbour::run(&mut scorecard).await?,
            Benchmark::Ingress => ingress::run(&mut scorecard).await?,
            Benchmark::Check => check::run(&mut scorecard)?,
            Benchmark::Dns => dns::run(&mut scorecard).await?,
        }
    }
    Ok(scorecard.finish())
}
