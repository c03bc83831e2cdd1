//! The whole pod behind the mock edge: cloudflared alone, with the proxy, and with nginx in the proxy's place.
//!
//! Each has a network namespace, with the backend inside. cloudflared and its neighbour share the measured core.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use flaregate_shared::proxy::TRAFFIC_PORT;
use flaregate_shared::routing::Document;
use flaregate_tests::edge::BareConnector;
use flaregate_tests::sandbox::{Process, binary, eventually};
use serde_json::json;

use super::nginx::{self, SMALL};
use super::rig::{Rig, Target};
use super::sites::Sites;
use crate::scorecard::Scorecard;
use crate::usage::keep_on_core;

const CONNECTIONS: usize = 32;
const BACKEND_PORT: u16 = 9000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Direct,
    Proxy,
    Nginx,
    /// What `protocol: auto` gives a tunnel without the proxy. The others use HTTP/2.
    DirectOverQuic,
}

struct Pod {
    _connector: BareConnector,
    _servers: Vec<Process>,
}

pub async fn run(scorecard: &mut Scorecard) -> Result<()> {
    let rig = Rig::new()?;
    for (name, sites) in [("1 route", Sites::Hosts(1)), ("1,000 hostnames", Sites::Hosts(1000))] {
        println!(" {name}");
        measure(&rig, sites, scorecard).await.map_err(|error| rig.scope.explain(error))?;
    }
    Ok(())
}

async fn measure(rig: &Rig, sites: Sites, scorecard: &mut Scorecard) -> Result<()> {
    let (mut pods, mut targets) = (Vec::new(), Vec::new());
    for mode in [Mode::Direct, Mode::Proxy, Mode::Nginx, Mode::DirectOverQuic] {
        let (pod, target) = start(rig, sites, mode).await?;
        pods.push(pod);
        targets.push(target);
    }
    let [direct, proxy, nginx, quic] = [0, 1, 2, 3];

    let busy = rig.compare(&targets, CONNECTIONS)?;
    let against = |one: usize, other: usize| busy.median(|it| it[one].rate / it[other].rate);
    scorecard.note("cloudflared alone", busy.median(|it| it[direct].rate), "requests per CPU-second");
    scorecard.note("over QUIC, against that", against(quic, direct), "x");
    scorecard.note("with nginx, against that", against(nginx, direct), "x");
    scorecard.at_least("with the proxy, against that", against(proxy, direct), "x", 0.8);
    scorecard.at_least("with the proxy, against with nginx", against(proxy, nginx), "x", 1.0);

    let calm = rig.compare(&targets[..quic], 1)?;
    scorecard.note("one request at a time, cloudflared alone", calm.median(|it| it[direct].median_microseconds), "µs");
    for (what, mode) in [("the proxy adds", proxy), ("nginx adds", nginx)] {
        scorecard.note(what, calm.median(|it| it[mode].median_microseconds - it[direct].median_microseconds), "µs");
    }
    Ok(())
}

async fn start(rig: &Rig, sites: Sites, mode: Mode) -> Result<(Pod, Target)> {
    let protocol = if mode == Mode::DirectOverQuic { "quic" } else { "http2" };
    let connector = BareConnector::start(&[("TUNNEL_TRANSPORT_PROTOCOL", protocol), ("GOMAXPROCS", "1")]).await;
    keep_on_core(connector.pid(), rig.measured_core)?;
    keep_on_core(connector.edge.pid(), rig.load_core)?;

    let [backend, beside] = [BACKEND_PORT, TRAFFIC_PORT].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    let on_core = |core: usize, program: &Path| {
        let mut command = connector.command("taskset".as_ref())?;
        command.args(["--cpu-list", &core.to_string()]).arg(program);
        anyhow::Ok(command)
    };
    // nginx is root in the namespace, and so looks up the user whom it would become.
    connector.write("/etc/passwd", b"nobody:x:0:0:::\n")?;
    connector.write("/etc/group", b"nobody:x:0:\nnogroup:x:0:\n")?;
    let start_nginx = |role: &str, core, http: String| {
        let (name, mut command) = (format!("{mode:?}-{role}"), on_core(core, "nginx".as_ref())?);
        nginx::configure(&mut command, &rig.scope, &name, &http)?;
        rig.scope.spawn(&name, &mut command)
    };
    let origin = start_nginx("backend", rig.load_core, nginx::backend(&rig.scope, backend, sites)?)?;
    let neighbour = match mode {
        Mode::Direct | Mode::DirectOverQuic => None,
        Mode::Nginx => Some(start_nginx("nginx", rig.measured_core, nginx::reverse_proxy(beside, sites, backend))?),
        Mode::Proxy => {
            let mut command = on_core(rig.measured_core, &binary("flaregate-proxy")?)?;
            command.arg("--manifests").arg(rig.scope.write("routes.yaml", sites.manifests(backend))?);
            Some(rig.scope.spawn("flaregate-proxy", &mut command)?)
        }
    };
    let document = if neighbour.is_some() { Document::proxied([]) } else { sites.document(backend) };
    connector.offer(&json!(document).to_string()).await.map_err(|reason| anyhow!(reason))?;
    eventually("the pod to serve", async || {
        let status = connector.edge.visitor().status("https://app-0.example.com/api").await?;
        ensure!(status.is_success(), "it answers {status}");
        Ok(())
    })
    .await;

    let pids = neighbour.iter().map(Process::id).chain([connector.pid()]).collect();
    let target = Target { address: connector.edge.address(), script: sites.script(SMALL), pids };
    Ok((Pod { _connector: connector, _servers: neighbour.into_iter().chain([origin]).collect() }, target))
}
